"""Muon on the hidden matrices and AdamW on the rest.

These are not `torch.optim` classes: its Muon takes one matrix at a time, and building any of its
optimizers imports the compiler, which doubles the start-up of a small run.
"""

from collections import defaultdict
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from lpcsm.config.train import OptimizerConfig
from lpcsm.ops.dispatch import is_modern_gpu

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients, for five iterations.
BETAS = (0.9, 0.95)


def rate_at(step: int, steps: int, config: OptimizerConfig) -> float:
    """The share of the peak rate: a warm-up, a flat stretch, then a straight fall."""
    rising = (step + 1) / max(1.0, config.warmup_share * steps)
    falling = (steps - step) / max(1.0, config.decay_share * steps)
    return min(1.0, rising, falling)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of each of `matrices`, [count, rows, columns], towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-7)
    x = x.bfloat16() if is_modern_gpu(x.device) else x
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Rule(Protocol):
    """A way to update some parameters. `halted` is a flag on the device that vetoes the step."""

    parameters: list[Tensor]
    state: list[Tensor]

    def step(self, gradients: list[Tensor], lr: Tensor, halted: Tensor) -> None: ...


class Muon:
    """Orthogonalised Nesterov momentum, for matrices of one shape at once."""

    def __init__(self, parameters: list[Tensor], config: OptimizerConfig) -> None:
        self.parameters, self.config = parameters, config
        self.state = [torch.zeros_like(torch.stack(parameters))]

    def step(self, gradients: list[Tensor], lr: Tensor, halted: Tensor) -> None:
        (momentum,), gradient = self.state, torch.stack(gradients)
        momentum.lerp_(gradient, 1 - self.config.momentum)
        update = orthogonalise(gradient.lerp_(momentum, self.config.momentum))
        update *= max(1.0, update.shape[1] / update.shape[2]) ** 0.5
        if self.config.weight_decay:
            update.add_(torch.stack(self.parameters), alpha=self.config.weight_decay)
        torch._foreach_sub_(self.parameters, torch.where(halted, 0, lr * update).unbind())


class AdamW:
    def __init__(self, parameters: list[Tensor], config: OptimizerConfig, decay: float) -> None:
        self.parameters, self.scale, self.decay = parameters, config.adamw_lr_scale, decay
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.counts = [torch.zeros((), device=parameter.device) for parameter in parameters]
        self.state = self.means + self.squares + self.counts

    def step(self, gradients: list[Tensor], lr: Tensor, halted: Tensor) -> None:
        adamw(
            *(self.parameters, gradients, self.means, self.squares, [], self.counts),
            lr=lr * self.scale,
            beta1=BETAS[0],
            beta2=BETAS[1],
            eps=1e-8,
            weight_decay=self.decay,
            found_inf=halted.float(),
            fused=True,
            amsgrad=False,
            maximize=False,
        )


def build_rules(model: nn.Module, config: OptimizerConfig) -> list[Rule]:
    """Weight decay applies to the hidden matrices alone."""
    matrices: list[Tensor] = [m.weight for m in model.modules() if isinstance(m, nn.Linear)]
    hidden = set(matrices)
    others: list[Tensor] = [p for p in model.parameters() if p.requires_grad and p not in hidden]
    rules: list[Rule] = [AdamW(others, config, 0.0)]
    if config.matrices == "adamw" and matrices:
        return [*rules, AdamW(matrices, config, config.weight_decay)]
    by_shape = defaultdict(list)
    for weight in matrices:
        by_shape[weight.shape].append(weight)
    return rules + [Muon(weights, config) for weights in by_shape.values()]
