"""All of params.yaml, with the rules that span its sections."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from lpcsm.config.base import Section, read_yaml, validate
from lpcsm.config.data import Data, TokenizerConfig
from lpcsm.config.episodes import Episodes
from lpcsm.config.grid import Ablation, Subgrid
from lpcsm.config.model import ModelConfig
from lpcsm.config.probe import Positions, ProbeConfig
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume, Tracking
from lpcsm.config.train import Budget, HeldOutConfig, LossWeights, OptimizerConfig
from lpcsm.layout import BASE


class Budgets(Section):
    a: Budget
    b: Budget
    c: Budget
    recall: Budget


class Recall(Section):
    grid: Subgrid
    episodes: Episodes
    probe: ProbeConfig
    positions: Positions


class Study(Section):
    data: Data
    tokenizer: TokenizerConfig
    model: ModelConfig
    ablation: Ablation
    train: Budgets
    optimizer: OptimizerConfig
    loss: LossWeights
    held_out: HeldOutConfig
    probe: ProbeConfig
    recall: Recall
    runtime: Runtime
    tracking: Tracking
    resume: Resume

    @classmethod
    def read(cls, path: Path) -> Self:
        return validate(cls, read_yaml(path))

    def variant(self, name: str) -> ModelConfig:
        return self.model.override(self.ablation.variants[name], f"ablation.variants.{name}")

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        variants = {name: self.variant(name) for name in self.ablation.variants}
        if not variants[BASE].has_controller or variants[BASE].fixed_ratios:
            raise ValueError(
                f"stage B compares adaptive with fixed sparsity, so `{BASE}` needs "
                "model.predictive_coding and model.sparse_control; switch them off in a variant"
            )
        grid = self.recall.grid
        if unknown := [name for name in grid.variants if name not in self.ablation.continued]:
            raise ValueError(
                f"recall.grid.variants lists {unknown}, which ablation.continued lacks"
            )
        if unknown := [str(seed) for seed in grid.seeds if seed not in self.ablation.seeds]:
            raise ValueError(
                f"recall.grid.seeds lists {', '.join(unknown)}, which ablation.seeds lacks"
            )
        chunk = max((v.chunk for v in variants.values() if v.slow_memory != "none"), default=0)
        for stage, budget in self.train:
            if budget.rows % self.runtime.world_size:
                raise ValueError(
                    f"train.{stage}.batch_tokens makes {budget.rows} rows, which runtime.processes "
                    f"and runtime.machines cannot share equally among {self.runtime.world_size}"
                )
            if budget.length <= chunk:
                raise ValueError(
                    f"train.{stage}.length must exceed model.chunk, or no slow memory is ever read"
                )
        return self
