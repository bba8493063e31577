"""All of params.yaml, with the rules that span its sections."""

import math
from collections.abc import Container, Iterable
from itertools import product
from pathlib import Path
from typing import Self

from pydantic import model_validator
from ruamel.yaml import YAML

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.base import Section, read_yaml, validate
from lpcsm.config.claims import Hypothesis
from lpcsm.config.cms import Continual, Tradeoff
from lpcsm.config.data import Data, TokenizerChoice
from lpcsm.config.episodes import Episodes
from lpcsm.config.grid import Ablation, CmsGrid, Name, Subgrid, Tasks
from lpcsm.config.model import ModelConfig
from lpcsm.config.probe import Positions, ProbeConfig
from lpcsm.config.reading import Reading
from lpcsm.config.references import PretrainedReading, References
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume, Tracking
from lpcsm.config.train import Budget, HeldOutConfig, LossWeights, OptimizerConfig
from lpcsm.config.tuning import Tuning
from lpcsm.config.variants import Recipe, model_of, with_overrides
from lpcsm.config.verdicts import Verdicts
from lpcsm.layout import BASE, ROUTES, Run
from lpcsm.paper_claims import PAPER_CLAIMS
from lpcsm.presets import render
from lpcsm.results import SHAPES, list_runs


class Budgets(Section):
    a: Budget
    b: Budget
    c: Budget
    recall: Budget
    continual: Budget
    meta: Budget


class Recall(Section):
    grid: Subgrid
    episodes: Episodes
    probe: ProbeConfig
    far: list[ProbeConfig]
    positions: Positions


class Cms(Section):
    grid: CmsGrid
    tradeoff: Tradeoff
    continual: Continual
    reading: Reading
    meta: Adaptation
    pretrained: PretrainedReading


class Study(Section):
    data: Data
    tokenizer: TokenizerChoice
    model: ModelConfig
    ablation: Ablation
    train: Budgets
    tuning: Tuning
    optimizer: OptimizerConfig
    loss: LossWeights
    held_out: HeldOutConfig
    probe: ProbeConfig
    recall: Recall
    cms: Cms
    references: References
    tasks: Tasks
    claims: dict[Name, Hypothesis]
    verdicts: Verdicts
    runtime: Runtime
    tracking: Tracking
    resume: Resume

    @classmethod
    def read(cls, path: Path) -> Self:
        """Of a whole file, or of a preset that extends another."""
        values = read_yaml(path)
        return validate(cls, YAML(typ="safe").load(render(path)) if "extends" in values else values)

    def variant(self, name: str) -> ModelConfig:
        return model_of(
            {"model": self.model, "ablation": {"variants": self.ablation.defined}}, name
        )

    def recipe(self, variant: str, stage: str) -> Recipe:
        usual = Recipe(getattr(self.train, stage), self.optimizer, self.loss)
        key = f"ablation.variants.{variant}"
        return with_overrides(usual, stage, self.ablation.defined[variant], key)

    @property
    def runs(self) -> dict[str, list[Run]]:
        grids = self.ablation, self.recall.grid, self.cms.grid, self.tasks
        return list_runs(*grids, self.references.models)

    @model_validator(mode="after")
    def _grids_agree(self) -> Self:
        base, grid, cms = self.variant(BASE), self.ablation, self.cms.grid
        if not base.has_controller or base.fixed_ratios:
            raise ValueError(
                f"stage B compares adaptive with fixed sparsity, so `{BASE}` needs "
                "model.predictive_coding and model.sparse_control; switch them off in a variant"
            )
        for key, probe in (("probe", self.probe), ("recall.probe", self.recall.probe)):
            if 1 not in probe.identifiers:
                raise ValueError(f"{key}.identifiers must list 1, which the report rests on")
        if unknown := [n for n in self.recall.grid.far if n not in self.recall.grid.variants]:
            raise ValueError(
                f"recall.grid.far lists {unknown[0]}, which recall.grid.variants lacks"
            )
        if unknown := [name for name in cms.pretrained if name not in self.references.models]:
            raise ValueError(
                f"cms.grid.pretrained lists {unknown[0]}, which references.models lacks"
            )
        weighted = self.recall.episodes.answer_weight_by_variant
        subsets: list[tuple[str, Iterable[object], str, Container[object]]] = [
            ("recall.grid.variants", self.recall.grid.variants, "continued", grid.continued),
            ("recall.grid.seeds", self.recall.grid.seeds, "seeds", grid.seeds),
            ("recall.episodes.answer_weight_by_variant", weighted, "variants", grid.defined),
            ("cms.grid.reading", cms.reading, "variants", grid.variants),
            ("cms.grid.meta", cms.meta, "variants", grid.variants),
            ("tasks.variants", self.tasks.variants, "variants", grid.variants),
        ]
        if {*self.tasks.stages} - {"a"}:
            subsets.append(("tasks.variants", self.tasks.variants, "continued", grid.continued))
        for key, listed, whole, known in subsets:
            if unknown := [str(entry) for entry in listed if entry not in known]:
                raise ValueError(f"{key} lists {', '.join(unknown)}, which ablation.{whole} lacks")
        return self

    @model_validator(mode="after")
    def _additions_fit(self) -> Self:
        for variant, stage in product(self.ablation.defined, ROUTES):
            self.variant(variant)
            self.recipe(variant, stage)
        if taken := self.tasks.use.keys() & {
            "train",
            "corpus",
            "runs",
            "claims",
            "curve",
            "val_loss",
            "recall",
            "verdicts",
            *SHAPES,
        }:
            raise ValueError(f"tasks.use.{taken.pop()}: the study's own results have that name")
        if unknown := self.verdicts.margins.keys() - {*PAPER_CLAIMS, *self.claims}:
            raise ValueError(f"verdicts.margins.{unknown.pop()}: no claim has that name")
        for name, claim in self.claims.items():
            if name in PAPER_CLAIMS:
                raise ValueError(f"claims.{name}: one of the papers' claims has that name")
            if claim.variant == claim.control:
                raise ValueError(f"claims.{name}: variant and control must differ")
            evaluated = {run[:2] for run in self.runs.get(claim.task or "train", [])}
            for variant in (claim.variant, claim.control):
                if (claim.stage, variant) not in evaluated:
                    raise ValueError(
                        f"claims.{name}: the grids give `{variant}` no {claim.measure} "
                        f"in stage {claim.stage}"
                    )
        return self

    @model_validator(mode="after")
    def _budgets_fit(self) -> Self:
        variants = map(self.variant, self.ablation.variants)
        chunk = max((v.chunk for v in variants if v.memory_names), default=0)
        for stage, budget in self.train:
            if stage != "continual" and budget.rows % self.runtime.world_size:
                raise ValueError(
                    f"train.{stage}.batch_tokens makes {budget.rows} rows, which runtime.processes "
                    f"and runtime.machines cannot share equally among {self.runtime.world_size}"
                )
            if budget.length <= chunk:
                raise ValueError(
                    f"train.{stage}.length must exceed model.chunk, or no slow memory is ever read"
                )
        if self.train.c.length % 2 or self.train.c.length <= 2 * chunk:
            raise ValueError(
                "train.c.length must be even and exceed twice model.chunk, as its control trains "
                "on the halves of its rows"
            )
        return self

    @model_validator(mode="after")
    def _periods_fit(self) -> Self:
        continued = self.ablation.continued
        trained = {"a": [*self.ablation.variants], "b": continued, "c": continued}
        for stage, names in (trained | {"recall": self.recall.grid.variants}).items():
            for name in names:
                self._require_whole_batches(
                    f"cms_periods of `{name}`", self.variant(name).cms_periods, stage
                )
        continual, meta = self.cms.continual.periods, self.cms.meta.periods
        self._require_whole_batches("cms.continual.periods", continual, "continual")
        if max(continual) > self.train.continual.tokens:
            raise ValueError("cms.continual.periods: one is longer than train.continual.tokens")
        if min(filter(None, meta), default=math.inf) >= self.train.meta.length:
            raise ValueError("cms.meta.periods needs one below train.meta.length to learn through")
        wanted = [(BASE, "continual", continual), *((n, "meta", meta) for n in self.cms.grid.meta)]
        for name, key, periods in wanted:
            if not self.variant(name).can_have_levels(len(periods)):
                raise ValueError(f"cms.{key}.periods needs a period for each level of `{name}`")
        return self

    def _require_whole_batches(self, key: str, periods: Iterable[int | None], stage: str) -> None:
        batch = getattr(self.train, stage).batch_tokens
        if any(period % batch for period in filter(None, periods)):
            raise ValueError(f"{key} must be multiples of train.{stage}.batch_tokens ({batch})")
