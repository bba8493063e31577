"""Cut a pretrained model's MLPs into CMS levels, without changing what it computes."""

import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from lpcsm.errors import InputError

# A matrix of a block's MLP, by the names that `transformers` gives them.
MLP_MATRIX = re.compile(r"(?P<block>.*\.\d+)\.((mlp|feed_forward|ffn)\.\w+|fc[12])")


class CutLinear(nn.Module):
    """A matrix of an MLP, of which each level holds the part that serves its own hidden units."""

    def __init__(self, linear: Any, hidden: int, is_down: bool, count: int) -> None:
        super().__init__()
        self.is_down, self.bias = is_down, linear.bias
        weight = _matrix(linear).detach()
        self.stacked = 1 if is_down else len(weight) // hidden  # Some stack the gate on the other.
        if is_down:
            parts = list(weight.tensor_split(count, 1))
        else:
            units = weight.unflatten(0, (self.stacked, hidden)).tensor_split(count, 1)
            parts = [part.flatten(0, 1) for part in units]
        self.levels = nn.ParameterList(nn.Parameter(part.contiguous()) for part in parts)

    def forward(self, x: Tensor) -> Tensor:
        # In test-time training, each row of the batch has matrices of its own.
        rows = max((len(part) for part in self.levels if part.ndim == 3), default=1)
        parts = [part.expand(rows, -1, -1) for part in self.levels]
        if self.is_down:
            weight = torch.cat(parts, 2)
        else:
            weight = torch.cat([p.unflatten(1, (self.stacked, -1)) for p in parts], 2).flatten(1, 2)
        output = (x.reshape(rows, -1, x.shape[-1]) @ weight.mT).view(*x.shape[:-1], -1)
        return output if self.bias is None else output + self.bias.to(output.dtype)


def cut_mlps(network: nn.Module, count: int, top_blocks: int | None) -> None:
    """In the last `top_blocks` blocks; by default, in the last third."""
    by_block = defaultdict(list)
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear | Conv1D) and (found := MLP_MATRIX.fullmatch(name)):
            by_block[found["block"]].append((name, module))
    mlps = [matrices for matrices in by_block.values() if len(matrices) > 1]
    if not mlps:
        raise InputError(f"{type(network).__name__} has no plain MLPs to cut into levels")
    for matrices in mlps[-(top_blocks or max(1, len(mlps) // 3)) :]:
        hidden = max(_matrix(linear).shape[1] for _, linear in matrices)
        down = next(x for _, x in reversed(matrices) if _matrix(x).shape[1] == hidden)
        for name, linear in matrices:
            if linear is down or len(_matrix(linear)) % hidden == 0:
                network.set_submodule(name, CutLinear(linear, hidden, linear is down, count))


def _matrix(linear: Any) -> Tensor:
    """[outputs, inputs]. GPT-2 stores the transpose."""
    return linear.weight.T if isinstance(linear, Conv1D) else linear.weight
