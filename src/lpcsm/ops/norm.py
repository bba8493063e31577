"""RMS normalisation, without a gain."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lpcsm.ops.precision import widen

NORM_EPSILON = 1e-6


def rms_norm(x: Tensor, epsilon: float = NORM_EPSILON) -> Tensor:
    if x.is_cpu and torch.is_grad_enabled():
        return x * inverse_rms(x, epsilon).to(x.dtype)
    return F.rms_norm(x, x.shape[-1:], eps=epsilon)


def inverse_rms(x: Tensor, epsilon: float = NORM_EPSILON) -> Tensor:
    """[..., 1]: the factor by which `rms_norm` scales `x`."""
    return _InverseRms.apply(x, epsilon)


class _InverseRms(torch.autograd.Function):
    """Autograd would differentiate each step, with several times the passes over memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, epsilon: float) -> Tensor:
        norm = torch.linalg.vector_norm(widen(x), dim=-1, keepdim=True)
        scale = (norm * norm / x.shape[-1] + epsilon).rsqrt()
        ctx.save_for_backward(x, scale)
        return scale

    @staticmethod
    def backward(ctx: Any, d_scale: Tensor) -> tuple[Tensor, None]:
        x, scale = ctx.saved_tensors
        return x * (d_scale * scale**3 / -x.shape[-1]).to(x.dtype), None
