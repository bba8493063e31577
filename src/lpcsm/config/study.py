"""All of params.yaml, with the rules that span its sections."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from lpcsm.config.base import Section, read_yaml, validate
from lpcsm.config.data import Data, TokenizerConfig
from lpcsm.config.grid import Ablation
from lpcsm.config.model import ModelConfig
from lpcsm.config.probe import ProbeConfig
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume, Tracking
from lpcsm.config.train import Budget, HeldOutConfig, LossWeights, OptimizerConfig
from lpcsm.layout import BASE


class Budgets(Section):
    a: Budget
    b: Budget
    c: Budget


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
        return self
