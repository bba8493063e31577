"""One training step, from a batch to updated weights."""

import torch
from torch import Tensor, nn

from lpcsm.config.runtime import Runtime
from lpcsm.config.train import LossWeights, OptimizerConfig
from lpcsm.data.batches import Batch
from lpcsm.model.language_model import LanguageModel
from lpcsm.training.device import autocast
from lpcsm.training.objective import objective
from lpcsm.training.optimizer import build_rules


class Step:
    """Nothing in a step waits for the device, so its measures are returned as tensors."""

    def __init__(
        self, model: LanguageModel, optimizer: OptimizerConfig, loss: LossWeights, runtime: Runtime
    ) -> None:
        self.model, self.optimizer, self.loss_weights = model, optimizer, loss
        self.micro_batch_tokens = runtime.micro_batch_tokens
        self.parameters: list[Tensor] = list(model.parameters())
        self.rules = build_rules(model, optimizer)
        # Set for good by the first loss or gradient that is not finite; no update follows it.
        self.halted = torch.zeros((), dtype=torch.bool, device=model.device)
        self.objective = objective
        on_gpu = model.device.type == "cuda"
        self.compiled = on_gpu if runtime.compile == "auto" else runtime.compile
        if self.compiled:
            # Block by block: all blocks share one compiled graph, so compiling is quick.
            for block in model.blocks:
                block.compile(dynamic=False)
            self.objective = torch.compile(objective, dynamic=False)

    @property
    def state(self) -> list[Tensor]:
        """Everything that a step changes."""
        return [*self.parameters, *(x for rule in self.rules for x in rule.state)]

    def __call__(self, batch: Batch, lr: float) -> dict[str, Tensor]:
        arrays = (batch.tokens, batch.weights / batch.weights.mean(), lr)
        inputs = [torch.as_tensor(x).to(self.model.device, non_blocking=True) for x in arrays]
        return self._run(*inputs)

    def _run(self, tokens: Tensor, weights: Tensor, lr: Tensor) -> dict[str, Tensor]:
        measures = self._gather_gradients(tokens, weights)
        gradients = {p: torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters}
        with torch.no_grad():
            norm = nn.utils.get_total_norm(gradients.values(), foreach=True)
            nn.utils.clip_grads_with_norm_(self.parameters, self.optimizer.clip_norm, norm, True)
            self.halted |= ~(measures["loss"] + norm).isfinite()
            for rule in self.rules:
                rule.step([gradients[p] for p in rule.parameters], lr, self.halted)
        return measures | {"grad_norm": norm}

    def _gather_gradients(self, tokens: Tensor, weights: Tensor) -> dict[str, Tensor]:
        for parameter in self.parameters:
            parameter.grad = None
        rows = max(1, self.micro_batch_tokens // weights.shape[1])
        measures: dict[str, Tensor] = {}
        for part, part_weights in zip(tokens.split(rows), weights.split(rows), strict=True):
            with autocast(self.model.device):
                output = self.model(part[:, :-1])
                values = self.objective(output, part[:, 1:], part_weights, self.loss_weights)
            share = len(part) / len(tokens)
            (share * values["loss"]).backward()
            for name, value in values.items():
                measures[name] = measures.get(name, 0) + share * value.detach()
        return measures
