"""`train.*`, `optimizer` and `loss`: how long and how a model is trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lpcsm.config.base import Count, NonNegative, Positive, Section, Share, Tunable


class Budget(Section):
    """One training stage."""

    tokens: Count
    length: Annotated[Count, Field(ge=8)]
    batch_tokens: Count
    lr: Tunable

    @property
    def rows(self) -> int:
        return self.batch_tokens // self.length

    @property
    def steps(self) -> int:
        return self.tokens // self.batch_tokens

    def scaled(self, share: float) -> Self:
        """With that share of the steps, and at least one."""
        steps = max(1, int(self.steps * share))
        return self.model_copy(update={"tokens": steps * self.batch_tokens})

    @model_validator(mode="after")
    def _whole_batches(self) -> Self:
        if self.batch_tokens % self.length:
            raise ValueError("batch_tokens must be a multiple of length")
        if self.tokens < self.batch_tokens:
            raise ValueError("tokens must be at least batch_tokens")
        return self


class OptimizerConfig(Section):
    matrices: Literal["muon", "adamw"] = "muon"
    adamw_lr_scale: Positive = 0.5
    momentum: Annotated[Share, Field(lt=1)] = 0.95
    weight_decay: NonNegative = 0.0
    clip_norm: Positive = 1.0
    warmup_share: Share = 0.05
    decay_share: Share = 0.4


class LossWeights(Section):
    """Weights of the auxiliary losses; the language-model loss has weight 1."""

    prediction: NonNegative = 0.1
    sparsity: NonNegative = 0.001
    stop: NonNegative = 0.1
    write: NonNegative = 0.3  # In the recall stage, on an associative memory's gate in plain text.


class HeldOutConfig(Section):
    tokens: Count
    curve_tokens: Count
    curve_points: Count = 4
