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
from lpcsm.runtime.cuda_graph import CudaGraph, Run
from lpcsm.runtime.device import micro_batch_rows
from lpcsm.runtime.distributed import rank
from lpcsm.runtime.fast_paths import PLAIN, FastPaths
from lpcsm.training.objective import Objective
from lpcsm.training.optimizer import build_optimizers
from lpcsm.usage import metered


class Step:
    """Nothing in a step waits for the device, so its measures are returned as tensors.

    It takes the plain path until `use` gives it others.
    """

    def __init__(
        self,
        model: LanguageModel,
        optimizer: OptimizerConfig,
        loss: LossWeights,
        runtime: Runtime,
        batch_tokens: int,
        adaptation: Adaptation | None = None,
    ) -> None:
        self.model, self.device, self.runtime = model, model.device, runtime
        self.optimizer, self.loss, self.adaptation = optimizer, loss, adaptation
        self.parameters: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        self.optimizers = build_optimizers(model, optimizer, batch_tokens)
        # Set for good by the first loss or gradient that is not finite; no update follows it.
        self.halted = torch.zeros((), dtype=torch.bool, device=self.device)

        self._objective = Objective(model, loss, adaptation)
        self._forward: nn.Module = self._objective
        self._keep_local: Callable[[], AbstractContextManager[None]] = nullcontext
        self.processes = runtime.world_size if dist.is_initialized() else 1
        if self.processes > 1:
            self._forward = DistributedDataParallel(self._objective, broadcast_buffers=False)
            self._keep_local = self._forward.no_sync
        self.use(PLAIN)

    def use(self, paths: FastPaths) -> None:
        self.paths = paths
        self._objective.set_compiled(paths.compile)
        self._run: Run = CudaGraph(self._step) if paths.cuda_graph else self._step

    @property
    def state(self) -> list[Tensor]:
        """Everything that a step changes."""
        return [*self.parameters, *(x for optimizer in self.optimizers for x in optimizer.state)]

    def micro_batch_rows(self, length: int) -> int:
        return micro_batch_rows(self.runtime, self.device, length, bool(self.adaptation))

    def __call__(self, batch: Batch, lr: float) -> dict[str, Tensor]:
        """Every process is given the whole batch, and takes its share of the rows."""
        mine = slice(rank() % self.processes, None, self.processes)
        arrays = batch._replace(weights=batch.weights / batch.weights.mean())._asdict()
        inputs = {n: torch.from_numpy(x[mine].copy()) for n, x in arrays.items() if x is not None}
        inputs["lr"] = torch.as_tensor(lr)
        if self.device.type == "cuda":
            moved = inputs.keys() - {"past"}  # A table stays on the CPU.
            inputs |= {n: inputs[n].pin_memory().to(self.device, non_blocking=True) for n in moved}
        with self.paths.applied():
            return self._run(**inputs)

    def _step(self, lr: Tensor, **batch: Tensor) -> dict[str, Tensor]:
        measures = self._accumulate_gradients(batch)
        # A GPU has not finished when the call returns, so only a CPU's update can be timed alone.
        with torch.no_grad(), metered("updating") if lr.is_cpu else nullcontext():
            norm = nn.utils.get_total_norm(gradients(self.parameters), foreach=True)
            nn.utils.clip_grads_with_norm_(self.parameters, self.optimizer.clip_norm, norm, True)
            self.halted |= ~(measures["loss"] + norm).isfinite()
            for optimizer in self.optimizers:
                optimizer.step(gradients(optimizer.parameters), lr, self.halted)
        return measures | {"grad_norm": norm}

    def _accumulate_gradients(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        tokens = batch["tokens"]
        for parameter in self.parameters:
            parameter.grad = None
        rows = self.micro_batch_rows(tokens.shape[1] - 1)
        total = torch.zeros((), device=self.device)
        for start in range(0, len(tokens), rows):
            part, last = slice(start, start + rows), start + rows >= len(tokens)
            share = len(tokens[part]) / len(tokens)
            with nullcontext() if last else self._keep_local():
                values = self._forward(**{name: x[part] for name, x in batch.items()})
                (share * values["loss"]).backward()
            total = total + share * torch.stack([value.detach() for value in values.values()])
        if self.processes > 1:
            dist.all_reduce(total)
        return dict(zip(values, total / self.processes, strict=True))


def gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [cast(Tensor, parameter.grad) for parameter in parameters]
