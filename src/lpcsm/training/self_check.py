"""Before a run relies on fast paths, compare one of their steps with one of the plain path's."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.model import ModelConfig
from lpcsm.config.runtime import Runtime
from lpcsm.config.train import LossWeights, OptimizerConfig
from lpcsm.data.batches import Batch
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.choice import proven_paths
from lpcsm.runtime.cuda_graph import EAGER_CALLS
from lpcsm.runtime.fast_paths import PLAIN, FastPaths
from lpcsm.training.step import Step, gradients

BLOCKS = 2  # Blocks of one kind run the same code, so two stand for any number.
LR = 1e-3
NOISE = 3e-3  # As a share of the whole gradient's norm, in bfloat16.


class Tolerance(NamedTuple):
    """Relative errors."""

    loss: float
    all_gradients: float
    one_parameter: float  # Of its gradient, and of the size and the effect of its update.


# About twice the largest rounding error seen, or more; a dropped gradient has an error of 1.
FLOAT32 = Tolerance(loss=1e-5, all_gradients=2e-3, one_parameter=0.05)
BFLOAT16 = Tolerance(loss=2e-3, all_gradients=0.1, one_parameter=0.35)


class Outcome(NamedTuple):
    loss: float
    gradient_norm: float  # Before clipping, which would hide an error in the scale.
    gradients: dict[str, Tensor]
    updates: dict[str, Tensor]


@dataclass(frozen=True)
class Trial:
    """A stand-in for a run: two of its blocks, with random weights, on random tokens."""

    config: ModelConfig
    vocabulary: int
    end: int  # Compiled code holds it, and the run should find that code in the cache.
    frozen: frozenset[str]
    optimizer: OptimizerConfig
    loss: LossWeights
    adaptation: Adaptation | None
    device: torch.device
    rows: int  # Of the run's micro-batch.
    length: int

    @classmethod
    def of(cls, step: Step, rows: int, length: int) -> "Trial":
        model, config = step.model, step.model.config
        blocks = min(max(BLOCKS, config.period), config.blocks)
        changes: dict[str, object] = {
            "blocks": blocks,
            "fixed_ratios": config.fixed_ratios and config.fixed_ratios[:blocks],
            "cms_periods": [period and 1 for period in config.cms_periods],  # So that all update.
        }
        frozen = frozenset(n for n, p in model.named_parameters() if not p.requires_grad)
        settings = (step.optimizer, step.loss, step.adaptation, step.device)
        small, vocabulary = config.override(changes), len(model.embedding)
        return cls(small, vocabulary, model.end, frozen, *settings, rows, length)

    def run(self, paths: FastPaths, length: int) -> Outcome:
        model, batch = self._model(), self._batch(length, seed=0)
        at_once = Runtime(micro_batch_tokens=self.rows * self.length)
        step = Step(model, self.optimizer, self.loss, at_once, 1, self.adaptation)
        step.use(paths)
        # Compiled code must get the run's own shapes. Repeated rows leave every mean as it was.
        repeats = self.rows // len(batch.tokens) if paths.compile else 1
        before = [x.detach().clone() for x in step.parameters]
        if paths.cuda_graph:  # What is judged must be a replay, on inputs that were not captured.
            state = [x.detach().clone() for x in step.state]
            for _ in range(EAGER_CALLS + 1):
                step(_repeated(self._batch(length, seed=1), repeats), LR / 2)
            torch._foreach_copy_([x.detach() for x in step.state], state)
        measures = step(_repeated(batch, repeats), LR)
        names = [name for name, p in model.named_parameters() if p.requires_grad]
        updates = [now.detach() - old for now, old in zip(step.parameters, before, strict=True)]
        return Outcome(
            float(measures["loss"]),
            float(measures["grad_norm"]),
            dict(zip(names, gradients(step.parameters), strict=True)),
            dict(zip(names, updates, strict=True)),
        )

    def length_for(self, paths: FastPaths) -> int:
        """Uncompiled paths need only rows that span two windows, chunks or periods."""
        periods = filter(None, self.adaptation.periods) if self.adaptation else [0]
        span = max(self.config.window or 0, self.config.chunk, min(periods), 64)
        return self.length if paths.compile else min(self.length, 2 * span)

    @torch.no_grad()
    def _model(self) -> LanguageModel:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            model = LanguageModel(self.config, self.vocabulary, self.end)
            for name, parameter in model.named_parameters():
                parameter.requires_grad_(name not in self.frozen)
                if not parameter.any():  # Zeros would stop the gradient of all that feeds them.
                    parameter.normal_(std=0.5 * parameter.shape[-1] ** -0.5)
                elif parameter.ndim == 1:
                    parameter.add_(0.3 * torch.randn(parameter.shape))
            if self.config.has_controller:
                for block in model.blocks:
                    _avoid_ties(block, self.config)
        return model.to(self.device)

    def _batch(self, length: int, seed: int) -> Batch:
        random, rows = np.random.default_rng(seed), 2 - self.rows % 2
        # Few distinct tokens give the gradient something in common to learn, as in real text.
        tokens = random.choice(random.integers(self.vocabulary, size=16), (rows, length + 1))
        return Batch(tokens, random.uniform(0.5, 1.5, (rows, length)).astype(np.float32))


def _avoid_ties(block: Any, config: ModelConfig) -> None:
    """Sparse control keeps whole channel groups, and rounding must not change which or how many.

    So the groups become copies of one at different scales, and the ratio a whole number of them.
    """
    groups = block.correction.refine.weight.unflatten(0, (config.channel_groups, -1))
    groups.copy_(groups[0] * torch.logspace(0, -0.5, len(groups))[:, None, None])
    low, high = config.min_ratio, config.max_ratio
    ratio = round((low + high) / 2 * len(groups)) / len(groups)
    block.control.bias.copy_(torch.tensor((ratio - low) / (high - low)).logit(0.01))
    block.control.slope.fill_(0.01)


def _repeated(batch: Batch, times: int) -> Batch:
    return Batch(np.tile(batch.tokens, (times, 1)), np.tile(batch.weights, (times, 1)))


@cache
def proven_in_training(trial: Trial, wanted: FastPaths) -> FastPaths:
    plain = cache(lambda length: trial.run(PLAIN, length))

    def disagreement(paths: FastPaths) -> str:
        length = trial.length_for(paths)
        for what, error, limit in errors(trial.run(paths, length), plain(length), paths):
            if not error <= limit:
                return f"{what} differs from the plain path's by {error:.1e} (limit {limit:.0e})"
        return ""

    return proven_paths(wanted, disagreement)


def errors(fast: Outcome, plain: Outcome, paths: FastPaths) -> list[tuple[str, float, float]]:
    """What was compared, its relative error, and the limit on that."""
    limit = BFLOAT16 if paths.bfloat16 else FLOAT32
    misses = {n: float((fast.gradients[n] - x).norm()) for n, x in plain.gradients.items()}
    total = math.hypot(*(float(x.norm()) for x in plain.gradients.values()))
    scale = abs(fast.gradient_norm / plain.gradient_norm - 1)
    found = [
        ("the loss", abs(fast.loss / plain.loss - 1), limit.loss),
        ("the gradient", max(math.hypot(*misses.values()) / total, scale), limit.all_gradients),
    ]
    for name, gradient in plain.gradients.items():
        # A sum over tokens may nearly cancel, and then holds little but rounding error.
        size = float(gradient.norm()) + total * (NOISE if paths.bfloat16 else NOISE**2)
        dropped = gradient.norm() > total * NOISE**2 and not fast.gradients[name].any()
        error = 1.0 if dropped else misses[name] / size
        found.append((f"the gradient of {name}", error, limit.one_parameter))
        # Both optimizers magnify the error in small entries, so updates are not compared entry by
        # entry, but by their size and by how much they would lower the loss.
        ours, theirs = fast.updates[name], plain.updates[name]
        if step := float(theirs.norm()):
            effect = float(((ours - theirs) * gradient).sum()) / (size * step)
            error = max(abs(effect), abs(float(ours.norm()) / step - 1) * gradient.norm() / size)
            found.append((f"the update of {name}", float(error), limit.one_parameter))
    return found
