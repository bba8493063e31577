"""A cell is what `python -m pipeline STAGE VALUES` runs: a stage, or one entry of its matrix."""

from typing import NamedTuple

from lpcsm.layout import BASE, SHORT_A, Run

MODEL_KINDS = ("tune", "train", "probe", "far", "adapt", "continual", "task")


class Cell(NamedTuple):
    stage: str
    values: tuple[str, ...]

    @property
    def kind(self) -> str:
        return self.stage.partition("_")[0]

    @property
    def has_model(self) -> bool:
        return self.kind in MODEL_KINDS and bool(self.values)

    @property
    def variant(self) -> str:
        """Its key in `ablation.variants`. A control arm's cell has only a seed."""
        if self.kind == "task":
            return self.values[2]
        return self.values[0] if len(self.values) > 1 or self.kind == "tune" else BASE

    @property
    def arm(self) -> tuple[str, ...]:
        """Its values, but for the variant and the seed."""
        if self.kind == "task":
            return self.values[:1]
        return self.values[1:-1] if self.has_model else self.values

    @property
    def run(self) -> Run:
        """The model that a cell such as `train_b_fixed@0` or `probe_a@full-0` is about."""
        seed = 0 if self.kind == "tune" else int(self.values[-1])  # One sweep serves all seeds.
        if self.kind == "task":
            return Run(self.values[1], self.variant, seed)
        rest = self.stage.partition("_")[2] or self.stage
        stage, _, control = (rest, "", "") if rest == SHORT_A else rest.partition("_")
        return Run(stage, "_".join(filter(None, [self.variant, control, *self.arm])), seed)
