"""What each stage of a study would cost, from a few timed steps of its model."""

import time
from typing import NamedTuple

import torch

from lpcsm.benchmark.flops import forward_flops
from lpcsm.benchmark.measure import Case, measure_rates
from lpcsm.config.model import ModelConfig
from lpcsm.config.probe import ProbeConfig
from lpcsm.config.study import Study
from lpcsm.layout import BASE
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.sizing import match_size
from lpcsm.nested.continual import list_arms
from lpcsm.recall.probe import list_cells
from lpcsm.training.device import choose_device, describe

TIMED_TOKENS = {"cpu": 1024, "cuda": 16_384}
PATIENCE_SECONDS = 20  # After so long, further models are scaled from the last by their FLOPs.
SENTENCE_TOKENS = 25  # Of a probe's statement or question, roughly.
COPIES = 2  # DVC keeps each output in its cache too.
THROUGH_UPDATES = 3  # Training steps that one through the updates of reading costs, roughly.


class Cost(NamedTuple):
    seconds: float
    parameters: int = 0
    tokens: int = 0
    disk_bytes: float = 0


class Estimator:
    def __init__(self, study: Study, start_seconds: float) -> None:
        self.study, self.start_seconds, self.began = study, start_seconds, time.perf_counter()
        self.device = choose_device(study.runtime)
        self.device_name = describe(self.device)
        self.timed: dict[str, tuple[float, float]] = {}

    def cost(self, name: str, values: list[str]) -> Cost:
        """Of the stage that `python -m pipeline NAME VALUES` runs."""
        kind, _, route = name.partition("_")
        if kind in ("corpus", "tokens"):
            text = getattr(self.study.data, values[0]).megabytes * 1e6
            return Cost(self.start_seconds, disk_bytes=COPIES * text)
        if kind not in ("train", "probe", "adapt", "continual"):
            return Cost(self.start_seconds)
        variant = values[0] if len(values) > 1 else BASE
        config, vocabulary = self._config(variant), self.study.tokenizer.vocabulary
        with torch.device("meta"):
            parameters = count_parameters(LanguageModel(config, vocabulary))
        trained, scored = self._tokens(kind, route.partition("_")[0])
        training, scoring = self._seconds_per_token(variant)
        training *= THROUGH_UPDATES if "adapting" in values[1:] and kind == "train" else 1
        if kind == "train":
            training /= self.study.runtime.world_size
        seconds = self.start_seconds + trained * training + scored * scoring
        checkpoint_bytes = 4 * parameters if kind == "train" else 0
        return Cost(seconds, parameters, trained + scored, COPIES * checkpoint_bytes)

    def _config(self, variant: str) -> ModelConfig:
        return match_size(self.study.variant(variant), self.study.variant(BASE))

    def _tokens(self, kind: str, route: str) -> tuple[int, int]:
        """How many are read with a backward pass, and how many without."""
        study, held_out = self.study, self.study.held_out
        if kind == "train":
            scored = held_out.tokens + held_out.curve_tokens * (held_out.curve_points + 1)
            return getattr(study.train, route).tokens, scored
        if kind == "probe":
            return 0, _probe_tokens(study.recall.probe if route == "recall" else study.probe)
        if kind == "adapt":
            tokens = study.cms.reading.length * study.cms.reading.documents
            return tokens * len(study.cms.reading.periods), tokens
        arms = len(list_arms(study.cms.continual, 1))
        return arms * study.train.continual.tokens, 2 * arms * study.cms.continual.held_out_tokens

    def _seconds_per_token(self, variant: str) -> tuple[float, float]:
        """In training, and in scoring."""
        if variant in self.timed:
            return self.timed[variant]
        budget, vocabulary = self.study.train.a, self.study.tokenizer.vocabulary
        if self.timed and time.perf_counter() - self.began > PATIENCE_SECONDS:
            other, (training, scoring) = [*self.timed.items()][-1]
            ours, theirs = (
                forward_flops(self._config(name), vocabulary, budget.length)
                for name in (variant, other)
            )
            return training * ours / theirs, scoring * ours / theirs
        tokens = min(budget.batch_tokens, TIMED_TOKENS[self.device.type])
        length = max(min(budget.length, tokens), self._config(variant).chunk + 1)
        training, scoring = measure_rates(Case(self.study, variant, length, tokens, 1, seconds=0))
        return self.timed.setdefault(variant, (1 / training, 1 / scoring))


def _probe_tokens(probe: ProbeConfig) -> int:
    cells = list_cells(probe)
    fitting = [cell for cell in cells if (cell.identifiers - 1) * SENTENCE_TOKENS <= cell.gap]
    lengths = (cell.gap + (cell.identifiers + 1) * SENTENCE_TOKENS for cell in fitting)
    return 2 * probe.prompts * sum(lengths)  # Each prompt has its control.
