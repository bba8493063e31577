"""Manifold-constrained hyper-connections: several residual streams in place of one."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.ops.mixing import small_matmul
from lpcsm.ops.norm import inverse_rms
from lpcsm.ops.sinkhorn import sinkhorn


class Router(nn.Module):
    """How one block reads the streams, and how they are mixed and written after it."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        n, inputs = config.streams, config.streams * config.width
        self.sizes = (n, n, n * n)
        self.weight = nn.Parameter(torch.randn(sum(self.sizes), inputs) * inputs**-0.5)
        self.gains = nn.Parameter(torch.full((3,), 0.01))
        self.pre_bias = nn.Parameter(torch.full((n,), -math.log(n - 1)))  # A share of 1/n each.
        self.post_bias = nn.Parameter(torch.zeros(n))
        # Near the identity (0.87 on the diagonal of 4), where Sinkhorn still passes gradient.
        self.transport_bias = nn.Parameter(3 * torch.eye(n))

    def forward(self, streams: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The block's input `pre X`, and the `mixing` and `post` that `mix_streams` takes."""
        # Normalising after the product gives the same, on far fewer numbers.
        routes = F.linear(streams.flatten(-2), self.weight) * inverse_rms(streams.flatten(-2))
        pre, post, logits = routes.split(self.sizes, -1)
        pre = (self.gains[0] * pre + self.pre_bias).sigmoid()
        post = 2 * (self.gains[1] * post + self.post_bias).sigmoid()
        logits = self.gains[2] * logits.unflatten(-1, self.transport_bias.shape)
        merged = small_matmul(pre[..., None, :], streams)[..., 0, :]
        return merged, sinkhorn(logits + self.transport_bias), post


class StreamEnds(nn.Module):
    """Scales of each stream's own: with equal ones, the first and last transport would cancel."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.entry = nn.Parameter(1 + 0.1 * torch.randn(config.streams, config.width))
        self.exit = nn.Parameter(1 + 0.1 * torch.randn(config.streams, config.width))

    def lift(self, x: Tensor) -> Tensor:
        return x[..., None, :] * self.entry.to(x.dtype)

    def merge(self, streams: Tensor) -> Tensor:
        return (streams * self.exit.to(streams.dtype)).sum(-2)
