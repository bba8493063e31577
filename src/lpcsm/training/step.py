"""One training step, from a batch to updated weights."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.runtime import Runtime
from lpcsm.config.train import LossWeights, OptimizerConfig
from lpcsm.data.batches import Batch
from lpcsm.model.language_model import LanguageModel
from lpcsm.ops.dispatch import has_kernels
from lpcsm.training.distributed import rank, world_size
from lpcsm.training.graph import Replayed, Run
from lpcsm.training.objective import Objective
from lpcsm.training.optimizer import build_rules

ADAPTING_COST = 8  # In memory, roughly: each row keeps its own weights after every update.


class Step:
    """Nothing in a step waits for the device, so its measures are returned as tensors."""

    def __init__(
        self,
        model: LanguageModel,
        optimizer: OptimizerConfig,
        loss: LossWeights,
        runtime: Runtime,
        batch_tokens: int,
        adaptation: Adaptation | None = None,
    ) -> None:
        self.device, self.optimizer = model.device, optimizer
        self.micro_batch_tokens = runtime.micro_batch_tokens // (ADAPTING_COST if adaptation else 1)
        self.parameters: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        self.rules = build_rules(model, optimizer, batch_tokens)
        # Set for good by the first loss or gradient that is not finite; no update follows it.
        self.halted = torch.zeros((), dtype=torch.bool, device=self.device)

        compiled = has_kernels(self.device) if runtime.compile == "auto" else runtime.compile
        compiled &= adaptation is None  # Compiled code has no second derivative.
        self.objective: nn.Module = Objective(model, loss, compiled, adaptation)
        self.run: Run = self._run
        self.keep_local: Callable[[], AbstractContextManager[None]] = nullcontext
        if world_size() > 1:
            self.objective = DistributedDataParallel(self.objective, broadcast_buffers=False)
            self.keep_local = self.objective.no_sync
        elif compiled and self.device.type == "cuda":
            self.run = Replayed(self._run)

    @property
    def state(self) -> list[Tensor]:
        """Everything that a step changes."""
        return [*self.parameters, *(x for rule in self.rules for x in rule.state)]

    def __call__(self, batch: Batch, lr: float) -> dict[str, Tensor]:
        """Every process is given the whole batch, and takes its share of the rows."""
        mine = slice(rank(), None, world_size())
        weights = batch.weights / batch.weights.mean()
        inputs = [torch.as_tensor(x) for x in (batch.tokens[mine].copy(), weights[mine].copy(), lr)]
        if self.device.type == "cuda":
            inputs = [x.pin_memory().to(self.device, non_blocking=True) for x in inputs]
        return self.run(*inputs)

    def _run(self, tokens: Tensor, weights: Tensor, lr: Tensor) -> dict[str, Tensor]:
        measures = self._gather_gradients(tokens, weights)
        with torch.no_grad():
            norm = nn.utils.get_total_norm(_gradients(self.parameters), foreach=True)
            nn.utils.clip_grads_with_norm_(self.parameters, self.optimizer.clip_norm, norm, True)
            self.halted |= ~(measures["loss"] + norm).isfinite()
            for rule in self.rules:
                rule.step(_gradients(rule.parameters), lr, self.halted)
        return measures | {"grad_norm": norm}

    def _gather_gradients(self, tokens: Tensor, weights: Tensor) -> dict[str, Tensor]:
        for parameter in self.parameters:
            parameter.grad = None
        rows = max(1, self.micro_batch_tokens // weights.shape[1])
        total = torch.zeros((), device=self.device)
        for start in range(0, len(tokens), rows):
            part, last = slice(start, start + rows), start + rows >= len(tokens)
            share = len(tokens[part]) / len(tokens)
            with nullcontext() if last else self.keep_local():
                values = self.objective(tokens[part], weights[part])
                (share * values["loss"]).backward()
            total = total + share * torch.stack([value.detach() for value in values.values()])
        if world_size() > 1:
            dist.all_reduce(total)
        return dict(zip(values, total / world_size(), strict=True))


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [cast(Tensor, parameter.grad) for parameter in parameters]
