"""The training loop of every stage and variant."""

import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from threading import current_thread, main_thread

import torch
from torch import Tensor
from tqdm import tqdm

from lpcsm.config.train import Budget
from lpcsm.data.batches import Batch, TextBatches
from lpcsm.data.token_files import Tokens
from lpcsm.errors import Diverged
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.distributed import rank
from lpcsm.training.execution import Execution, start
from lpcsm.training.optimizer import lr_share
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step
from lpcsm.usage import metered

Point = dict[str, float]

CURVE_POINTS = 100  # The device is waited for once a point, and at least every MAX_INTERVAL steps.
MAX_INTERVAL = 50


def batches_for(model: LanguageModel, text: Tokens, budget: Budget, seed: list[int]) -> TextBatches:
    end = None if model.table is None else model.end
    return TextBatches(text, budget.rows, budget.length, seed, end)


@dataclass
class Progress:
    step: int = 0
    curve: list[Point] = field(default_factory=list)
    execution: list[Execution] = field(default_factory=list)  # A resume may add another.

    @property
    def tokens_per_second(self) -> float:
        """Over the steps alone, less the first logging interval, which includes any warm-up."""
        rates = [point["tokens_per_second"] for point in self.curve[1:]]
        rates = rates[1:] or rates
        return len(rates) / sum(1 / rate for rate in rates)


@dataclass
class Loop:
    step: Step
    batches: Callable[[int], Batch]
    budget: Budget
    snapshots: Snapshots
    snapshot_seconds: float
    score: Callable[[], Point] = dict  # On held-out text: at the start, and then `scores` times.
    scores: int = 1
    observe: Callable[[Point], None] = lambda point: None

    def run(self, label: str | None) -> Progress:
        """Train to the end of the budget, from the newest snapshot. A label shows progress."""
        progress = self._begin()
        steps, size = self.budget.steps, self.budget.batch_tokens
        interval = min(MAX_INTERVAL, math.ceil(steps / CURVE_POINTS))
        held_out_interval = interval * math.ceil(steps / interval / self.scores)
        saved_at = time.monotonic()
        bar = tqdm(None, label, steps * size, initial=progress.step * size, unit="tok",
                   unit_scale=True, disable=rank() > 0 or label is None,
                   mininterval=1 if sys.stderr.isatty() else 30)  # fmt: skip
        with bar, _deferred_signals() as received:
            while progress.step < steps:
                point = self._interval(range(progress.step, min(progress.step + interval, steps)))
                progress.step = int(point["step"])
                if progress.step % held_out_interval == 0 or progress.step == steps:
                    point |= self._score()
                progress.curve.append(point)
                self.observe(point)
                bar.set_postfix_str(f"loss {point['lm_loss']:.3f}", refresh=False)
                bar.update(progress.step * size - bar.n)
                due = time.monotonic() - saved_at >= self.snapshot_seconds
                # The last one is for a stage that fails afterwards, as when an input was edited.
                if due or received or progress.step == steps:
                    self.snapshots.save(progress.step, asdict(progress))
                    saved_at = time.monotonic()
                if received:
                    is_ctrl_c = received[0] == signal.SIGINT
                    raise KeyboardInterrupt if is_ctrl_c else SystemExit(128 + received[0])
        return progress

    def _begin(self) -> Progress:
        progress = Progress(**self.snapshots.restore() or {})
        progress.execution = start(self.step, self.budget, progress.execution, progress.step)
        if progress.step:
            print(f"resuming at step {progress.step} of {self.budget.steps}", file=sys.stderr)
        else:
            progress.curve.append({"step": 0, "tokens": 0, **self._score()})
        for point in progress.curve:
            self.observe(point)
        return progress

    def _score(self) -> Point:
        with self.step.paths.applied():
            return self.score()

    def _interval(self, steps: range) -> Point:
        """Take `steps`, and return the means of what they measured."""
        began = time.perf_counter()
        peak = float(self.budget.lr)
        lrs = [peak * lr_share(i, self.budget.steps, self.step.optimizer) for i in steps]
        with metered("training"):
            taken = [self.step(self.batches(i), lr) for i, lr in zip(steps, lrs, strict=True)]
            measures = {name: torch.stack([of[name] for of in taken]).cpu() for name in taken[0]}
        seconds = time.perf_counter() - began
        _require_finite(measures, steps)
        return {name: values.mean().item() for name, values in measures.items()} | {
            "step": steps.stop,
            "tokens": steps.stop * self.budget.batch_tokens,
            "lr": lrs[-1],
            "tokens_per_second": len(steps) * self.budget.batch_tokens / seconds,
        }


def _require_finite(measures: dict[str, Tensor], steps: range) -> None:
    finite = (measures["loss"] + measures["grad_norm"]).isfinite().tolist()
    if not all(finite):
        raise Diverged(
            f"the loss or its gradient is not finite at step {steps[finite.index(False)] + 1}; "
            "training stopped before that update. Try a lower `lr` for this stage"
        )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the loop can save before it stops."""
    received: list[int] = []
    # Only the main thread may handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) * (current_thread() is main_thread())
    before = [signal.signal(n, lambda number, _: received.append(number)) for n in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
