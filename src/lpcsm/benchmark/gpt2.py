"""Hugging Face's GPT-2, dressed so that our step can train it."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, GPT2Config, GPT2Model

from lpcsm.config.model import ModelConfig
from lpcsm.data.tokenizer import END
from lpcsm.model.output import Output
from lpcsm.ops.attention import attend
from lpcsm.runtime.compiler import Compile, uncompiled


def _attention(_: Any, query: Tensor, key: Tensor, value: Tensor, *__: Any, **___: Any) -> Any:
    """Ours, as torch's own is several times slower on a CPU in bfloat16."""
    return attend(query, key, value, None).transpose(1, 2), None


AttentionInterface.register("lpcsm", _attention)


class Gpt2(nn.Module):
    has_bounded_state, table, end = False, None, END

    def __init__(self, like: ModelConfig, vocabulary: int, positions: int) -> None:
        """The layers of `like`, a Transformer, plus a learned embedding for each position."""
        super().__init__()
        config = GPT2Config(
            vocab_size=vocabulary,
            n_positions=positions,
            n_embd=like.width,
            n_layer=like.blocks,
            n_head=like.heads,
            n_inner=like.feed_forward,
            activation_function="gelu_pytorch_tanh",
            resid_pdrop=0.0,
            embd_pdrop=0.0,
            attn_pdrop=0.0,
            bos_token_id=None,
            eos_token_id=None,
        )
        config._attn_implementation = "lpcsm"
        self.network, self.config = GPT2Model(config), like

    @property
    def device(self) -> torch.device:
        return self.network.device

    def forward(
        self,
        tokens: Tensor,
        state: Any = None,
        keep_state: bool = True,
        compile: Compile = uncompiled,
    ) -> Output:
        out = compile(self.network)(tokens, cache=state, use_cache=keep_state)
        return Output(out.last_hidden_state, self.network.wte.weight, None, {}, out.get("cache"))
