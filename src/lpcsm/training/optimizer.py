"""Muon on the hidden matrices and AdamW on the rest.

These are not `torch.optim` classes: its Muon takes one matrix at a time, and building any of its
optimizers imports the compiler, which doubles the start-up of a small run.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from lpcsm.config.train import OptimizerConfig
from lpcsm.model.feed_forward import Level
from lpcsm.runtime import fast_paths

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients, for five iterations.
BETAS = (0.9, 0.95)


def lr_share(step: int, steps: int, config: OptimizerConfig) -> float:
    """The share of the peak learning rate: linear warm-up, constant, then linear decay."""
    rising = (step + 1) / max(1.0, config.warmup_share * steps)
    falling = (steps - step) / max(1.0, config.decay_share * steps)
    return min(1.0, rising, falling)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of each of `matrices`, [count, rows, columns], towards 1."""
    x = matrices.bfloat16() if fast_paths.active.bfloat16 else matrices
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_min(1e-7)
    is_tall, (a, b, c) = x.shape[1] > x.shape[2], NEWTON_SCHULZ
    for _ in range(5):
        gram = x.mT @ x if is_tall else x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, *((x, polynomial) if is_tall else (polynomial, x)), beta=a)
    return x


class Optimizer(Protocol):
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
        momentum.lerp_(gradient, ~halted * momentum.new_full((), 1 - self.config.momentum))
        update = orthogonalise(gradient.lerp_(momentum, self.config.momentum))
        # A halted step's gradient may be NaN, which a learning rate of zero would not undo.
        update, lr = update.nan_to_num_().to(gradient.dtype), torch.where(halted, 0, lr)
        update *= lr * max(1.0, update.shape[1] / update.shape[2]) ** 0.5
        if self.config.weight_decay:
            torch._foreach_mul_(self.parameters, 1 - lr * self.config.weight_decay)
        torch._foreach_sub_(self.parameters, update.unbind())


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


class Periodic:
    """Accumulates the gradient of CMS levels, and steps them once their period is over.

    A step takes the mean gradient and learning rate, so a schedule treats all periods alike.
    Whether it is due is decided on the device, so every step replays as the same CUDA graph.
    """

    def __init__(
        self, levels: list[Level], period: int, batch_tokens: int, optimizers: list[Optimizer]
    ):
        self.period, self.batch_tokens, self.optimizers = period, batch_tokens, optimizers
        self.parameters: list[Tensor] = [p for level in levels for p in level.parameters()]
        self.sums: dict[Tensor, Tensor] = {}
        for level in levels:
            parts = level.gathered.split([p.numel() for p in level.parameters()])
            self.sums |= {p: x.view_as(p) for p, x in zip(level.parameters(), parts, strict=True)}
        self.tokens: list[Tensor] = [level.gathered_tokens for level in levels]
        self.lrs: list[Tensor] = [level.gathered_rate for level in levels]
        self.accumulators = [*(level.gathered for level in levels), *self.tokens, *self.lrs]
        self.state = self.accumulators + [x for optimizer in optimizers for x in optimizer.state]

    def step(self, gradients: list[Tensor], lr: Tensor, halted: Tensor) -> None:
        torch._foreach_add_(list(self.sums.values()), gradients, alpha=self.batch_tokens)
        torch._foreach_add_(self.lrs, [self.batch_tokens * lr] * len(self.lrs))
        torch._foreach_add_(self.tokens, self.batch_tokens)
        tokens = self.tokens[0]
        waiting = tokens < self.period
        if tokens.is_cpu and waiting:  # Only a GPU would stall on the question.
            return
        for optimizer in self.optimizers:
            means = [self.sums[parameter] / tokens for parameter in optimizer.parameters]
            optimizer.step(means, self.lrs[0] / tokens, halted | waiting)
        for x in self.accumulators:
            x.mul_(waiting)


def build_optimizers(
    model: nn.Module, config: OptimizerConfig, batch_tokens: int
) -> list[Optimizer]:
    by_period = defaultdict(list)
    for module in model.modules():
        if isinstance(module, Level) and module.period is not None:
            by_period[module.period].append(module)
    optimizers: list[Optimizer] = [
        Periodic(levels, period, batch_tokens, _plain_optimizers(nn.ModuleList(levels), config))
        for period, levels in by_period.items()
    ]
    return optimizers + _plain_optimizers(
        model, config, (p for optimizer in optimizers for p in optimizer.parameters)
    )


def _plain_optimizers(
    model: nn.Module, config: OptimizerConfig, taken: Iterable[Tensor] = ()
) -> list[Optimizer]:
    """Weight decay applies to the hidden matrices alone."""
    hidden, taken = {m.weight for m in model.modules() if isinstance(m, nn.Linear)}, set(taken)
    groups: dict[tuple[bool, torch.Size | None], list[Tensor]] = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad and parameter not in taken:
            for_muon = parameter in hidden and config.matrices == "muon"
            groups[parameter in hidden, parameter.shape if for_muon else None].append(parameter)
    return [
        Muon(group, config) if shape else AdamW(group, config, is_hidden * config.weight_decay)
        for (is_hidden, shape), group in groups.items()
    ]
