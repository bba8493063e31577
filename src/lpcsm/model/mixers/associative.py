"""Our slow memory: for each head, a matrix that maps what came before a token to that token.

It is written by the delta rule, as in DeltaNet (Schlag, Irie and Schmidhuber, arXiv 2102.11174).
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from lpcsm.config.base import Count, Section
from lpcsm.config.model import ModelConfig
from lpcsm.model.mixers.base import SlowMemory
from lpcsm.model.parts import Carried, Signals, matrix
from lpcsm.model.state import Place
from lpcsm.ops.convolution import convolve
from lpcsm.ops.delta import delta_rule
from lpcsm.ops.precision import widen

INPUT_SHARE = 0.3  # The weight of `h` in the memory's input, where the token's signature has 1.
READ_EPSILON = 1e-3  # Large, so that a read that finds nothing stays near zero.
# At the full learning rate, the gate shuts on some kinds of token before they are of use, and
# the model never learns to recall those.
GATE_LR_SCALE = 0.03
PRIME = 2**31 - 1


def signatures(tokens: Tensor, width: int) -> Tensor:
    """A fixed pattern of signs for each token, [..., width].

    Training makes the embeddings of tokens that it cannot tell apart, such as digits, nearly
    equal. A memory that saw only those could not tell them apart either, and never starts to learn.
    """
    mixed = (
        tokens[..., None] * 48_271 + torch.arange(width, device=tokens.device) * 7_919_993
    ) % PRIME
    for constant in (1_103_515_245, 12_345):
        mixed = (mixed * mixed + constant) % PRIME
    return 2 * (mixed % 2) - 1


class AssociativeMemory(SlowMemory):
    class Settings(Section):
        signature: bool = True  # If false, the input is `h` alone.
        taps: Annotated[Count, Field(le=64)] = 8  # Tokens that an address is made from.

    def __init__(self, config: ModelConfig, settings: Settings) -> None:
        super().__init__(config, settings)
        width, self.heads, self.chunk = config.width, config.memory_heads, config.chunk
        self.size, self.reads_tokens, taps = width // self.heads, settings.signature, settings.taps
        self.taps = nn.Parameter(0.3 * torch.randn(taps, width) + torch.eye(taps)[:, -1:])
        self.address = matrix(width, width)
        self.value = matrix(width, width)
        self.strength_weight = nn.Parameter(torch.zeros(self.heads, 2 * width))
        self.strength_bias = nn.Parameter(torch.full((self.heads,), -1.0))
        # From a time constant of 400 chunks to next to no decay.
        self.decay = nn.Parameter(torch.linspace(6, 14, self.heads))
        # Small at first, when reads are noise that would cost held-out loss.
        self.read_gain = nn.Parameter(torch.full((self.size,), 0.25))

    def forward(
        self, h: Tensor, fast: Tensor, carried: Carried | None, place: Place
    ) -> tuple[Tensor, Carried, Signals]:
        h = widen(h)
        batch, _, width = h.shape
        memory, recent, open_chunk = carried or (
            h.new_zeros(batch, self.heads, self.size, self.size),
            h.new_zeros(batch, len(self.taps), width),
            h.new_zeros(batch, self.heads, self.chunk, 2 * self.size + 1),
        )
        x = INPUT_SHARE * h + signatures(place.tokens, width) if self.reads_tokens else h
        recent = torch.cat([recent, x], 1)
        # [batch, 1 + length, width]: the last few tokens, from before the first one on.
        context = convolve(recent, self.taps)

        # A token is stored under the address before it, so a query finds what came next.
        address = F.normalize(self._by_head(self.address(context)), dim=-1)
        strength = self._strength(torch.cat([h, context[:, :-1]], -1))
        writes = torch.cat([address[:, :, :-1], self._by_head(self.value(x)), strength], -1)
        writes = torch.cat([open_chunk[:, :, : place.offset], writes], 2)
        queries = F.pad(address[:, :, 1:], (0, 0, place.offset, 0))

        reads, memory = self._read_and_write(queries, writes, memory)
        reads = F.rms_norm(widen(reads[:, :, place.offset :]), [self.size], eps=READ_EPSILON)
        rest = writes.shape[2] % self.chunk
        open_chunk = F.pad(writes[:, :, writes.shape[2] - rest :], (0, 0, 0, self.chunk - rest))
        return (
            (self.read_gain * reads).transpose(1, 2).flatten(2),
            (memory, recent[:, -len(self.taps) :].clone(), open_chunk),
            {"write_gate": strength.mean((1, 3))},
        )

    def flops(self, length: int) -> float:
        per_channel = 4 * self.size + self.size**2 / self.chunk + self.chunk + 1
        return super().flops(length) + 2 * self.heads * self.size * per_channel

    def _by_head(self, x: Tensor) -> Tensor:
        return widen(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _strength(self, features: Tensor) -> Tensor:
        """[batch, heads, length, 1]. It can be exactly zero, so that text need erase nothing."""
        logits = F.linear(features, GATE_LR_SCALE * self.strength_weight, self.strength_bias)
        opening = self._by_head(logits).sigmoid()
        # The gradient is the sigmoid's, or a gate that had shut could never open again.
        return F.relu(1.1 * opening - 0.1).detach() + (opening - opening.detach())

    def _read_and_write(
        self, queries: Tensor, writes: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Both inputs are [batch, heads, tokens, ...], from the start of a chunk."""
        batch, _, tokens, _ = writes.shape
        closed, spare = tokens // self.chunk, -tokens % self.chunk
        query, chunks = (
            F.pad(x, (0, 0, 0, spare)).flatten(0, 1).unflatten(1, (-1, self.chunk))
            for x in (queries, writes)
        )
        key, value, strength = chunks.split([self.size, self.size, 1], -1)

        states = memory.flatten(0, 1)[:, None]
        if closed:
            decay = widen(self.decay).sigmoid().repeat(batch)
            written = delta_rule(
                key[:, :closed], value[:, :closed], strength[:, :closed], decay, states[:, 0]
            )
            states = torch.cat([states, written], 1)

        # The matrix is a chunk behind, so a token also reads what its chunk has yet to write.
        before = states[:, : query.shape[1]]
        reads = query @ before + (query @ (strength * key).mT).tril() @ (value - key @ before)
        reads = reads.reshape(batch, self.heads, -1, self.size)[:, :, :tokens]
        return reads, states[:, -1].reshape(memory.shape).clone()
