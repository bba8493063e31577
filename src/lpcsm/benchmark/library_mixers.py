"""`transformers`' own Gated DeltaNet and Mamba-2, with the sizes and weights of ours."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import Mamba2Config, Qwen3NextConfig
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet

from lpcsm.model.language_model import LanguageModel
from lpcsm.model.mixers.gated_deltanet import READ_EPSILON, GatedDeltaNet
from lpcsm.model.mixers.mamba2 import Mamba2
from lpcsm.ops.norm import NORM_EPSILON


class LibraryMixer(nn.Module):
    """It keeps no state, so it serves only for whole rows."""

    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.theirs, weights = (_mamba2 if isinstance(ours, Mamba2) else _gated_deltanet)(ours)
        self.theirs.out_proj = nn.Identity()  # The block's `fuse` is that projection.
        weights |= {
            "conv1d.weight": ours.convolution.weight.T[:, None],
            "dt_bias": ours.decay.step_bias,
            "A_log": ours.decay.log_rate,
            "norm.weight": ours.gain,
        }
        self.theirs.load_state_dict(weights)
        vars(self.theirs.out_proj).update(weight=None, bias=None)  # Mamba-2 looks them up.

    def forward(self, h: Tensor, *_: object) -> tuple[Tensor, tuple]:
        return self.theirs(h), ()


def with_library_mixers(model: LanguageModel) -> LanguageModel:
    for block in model.blocks:
        setattr(block, str(block.mixer_key), LibraryMixer(block.mixer))
    return model


def _gated_deltanet(ours: GatedDeltaNet) -> tuple[nn.Module, dict[str, Tensor]]:
    config = Qwen3NextConfig(
        hidden_size=ours.width,
        linear_num_key_heads=ours.heads,
        linear_num_value_heads=ours.heads,
        linear_key_head_dim=ours.size,
        linear_value_head_dim=ours.size,
        linear_conv_kernel_dim=len(ours.convolution.weight),
        rms_norm_eps=READ_EPSILON,
    )

    def by_head(layer: nn.Linear, parts: int) -> Tensor:
        return layer.weight.unflatten(0, (parts, ours.heads, -1)).transpose(0, 1).flatten(0, 2)

    weights = {
        "in_proj_qkvz.weight": by_head(ours.project, 4),
        "in_proj_ba.weight": by_head(ours.project_gates, 2),
    }
    return Qwen3NextGatedDeltaNet(config, 0), weights


def _mamba2(ours: Any) -> tuple[nn.Module, dict[str, Tensor]]:
    width = ours.project.in_features
    config = Mamba2Config(
        hidden_size=width,
        expand=ours.width // width,
        num_heads=ours.heads,
        head_dim=ours.width // ours.heads,
        state_size=ours.state,
        n_groups=1,
        conv_kernel=len(ours.convolution.weight),
        chunk_size=ours.chunk,
        layer_norm_epsilon=NORM_EPSILON,
    )
    weights = {
        "in_proj.weight": torch.cat([ours.project.weight, ours.project_steps.weight]),
        "conv1d.bias": ours.convolution.bias,
        "D": ours.skip[:, 0],
    }
    return Mamba2Mixer(config, 0), weights
