"""The paper's slow memory: one vector, written through ONT when a chunk closes."""

import torch
from torch import Tensor, nn

from lpcsm.config.base import Section
from lpcsm.config.model import ModelConfig
from lpcsm.model.mixers.base import SlowMemory
from lpcsm.model.parts import Carried, Signals, matrix
from lpcsm.model.state import Place
from lpcsm.ops.ont import EMPTY, novelty, ont_recurrence
from lpcsm.ops.padding import pad_tokens
from lpcsm.ops.precision import widen
from lpcsm.ops.scan import gated_scan


class VectorMemory(SlowMemory):
    reads_tokens = False

    def __init__(self, config: ModelConfig, settings: Section) -> None:
        super().__init__(config, settings)
        self.chunk, self.novelty = config.chunk, config.novelty
        self.alpha = 0.0 if config.novelty == "none" else config.novelty_gain
        self.project = matrix(config.width, 2 * config.width)
        # Time constants from about two chunks to about 50.
        self.gate_bias = nn.Parameter(torch.linspace(0, 4, config.width))

    def forward(
        self, h: Tensor, fast: Tensor, carried: Carried | None, place: Place
    ) -> tuple[Tensor, Carried, Signals]:
        """What each token reads: the state that the chunk before its own left."""
        length, offset = fast.shape[1], place.offset
        fast = widen(fast)
        slow, open_sum = carried or (torch.zeros_like(fast[:, 0]),) * 2
        closed, rest = divmod(offset + length, self.chunk)

        chunks = pad_tokens(fast, offset, -rest % self.chunk).unflatten(1, (-1, self.chunk))
        sums = chunks.sum(2) + pad_tokens(open_sum[:, None], 0, chunks.shape[1] - 1)
        states = slow[:, None]
        signals: Signals = {}
        if closed:
            states, signals = self._write(sums[:, :closed] / self.chunk, slow)
        read = states[:, : chunks.shape[1], None].to(h.dtype).expand_as(chunks).flatten(1, 2)
        open_sum = sums[:, -1].clone() if rest else torch.zeros_like(open_sum)
        return read[:, offset : offset + length], (states[:, -1].clone(), open_sum), signals

    def flops(self, length: int) -> float:
        return super().flops(length) / self.chunk

    def _write(self, means: Tensor, slow: Tensor) -> tuple[Tensor, Signals]:
        """The state before each chunk and after the last, [batch, chunks + 1, width]."""
        summaries, gates = widen(self.project(means)).chunk(2, -1)
        gates = gates + self.gate_bias
        if self.novelty == "ont":
            written = ont_recurrence(summaries, gates, slow, self.alpha)
        else:
            written = gated_scan(gates, (1 + self.alpha) * summaries, slow)
        states = torch.cat([slow[:, None], written], 1)
        with torch.no_grad():
            new = novelty(summaries, states[:, :-1]).square().sum(-1)
            share = new / summaries.square().sum(-1).clamp_min(EMPTY)
            return states, {"write_gate": (-gates).sigmoid().mean(-1), "novelty_share": share}
