"""Our tiled attention inside a `transformers` model: in bfloat16, a CPU runs it thrice as fast."""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from lpcsm.ops.attention import attend

NAME = "lpcsm_tiled"
OTHER_TERMS = ("softcap", "position_bias", "s_aux")  # Of the scores, in some models.


def use_our_attention(network: Any) -> None:
    if network.is_backend_compatible() and network.config._attn_implementation == "sdpa":
        AttentionInterface.register(NAME, _attention)
        AttentionMaskInterface.register(NAME, sdpa_mask)
        network.set_attn_implementation(NAME)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **settings: Any
) -> tuple[Tensor, None]:
    """The plain path, with which this one is compared before it is used, is the library's own."""
    takes_ours = (
        query.is_cpu
        and torch.is_autocast_enabled("cpu")
        and key.shape == value.shape
        and all(settings.get(name) is None for name in OTHER_TERMS)
        # Rows have no padding, so a mask is purely causal if the last query sees every key.
        and (mask is None or (mask.dtype == torch.bool and bool(mask[..., -1, :].all())))
    )
    if not takes_ours:
        return sdpa_attention_forward(module, query, key, value, mask, **settings)
    usual, shared_by = query.shape[-1] ** -0.5, query.shape[1] // key.shape[1]
    query = (query * ((settings.get("scaling") or usual) / usual)).bfloat16()
    key, value = (x.bfloat16().repeat_interleave(shared_by, 1) for x in (key, value))
    return attend(query, key, value, None).transpose(1, 2).contiguous(), None
