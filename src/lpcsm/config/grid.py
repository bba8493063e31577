"""`ablation`: which models are trained."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lpcsm.config.base import Section, Seed, distinct
from lpcsm.layout import BASE, CONTROL_ARMS

MAX_CELLS = 1000

# A name becomes part of paths, commands and DVC's dotted keys.
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,47}$")]
Names = Annotated[list[Name], AfterValidator(distinct)]
Seeds = Annotated[list[Seed], Field(min_length=1), AfterValidator(distinct)]


class MoreSeeds(Section):
    """Further seeds of stage A for some variants; `full` takes them through B and C too."""

    variants: Names
    seeds: Annotated[list[Seed], AfterValidator(distinct)]


class Ablation(Section):
    seeds: Seeds
    variants: dict[Name, dict[str, Any]]
    spare: dict[Name, dict[str, Any]] | None = None
    """Variants that are not trained, but that `lpcsm bench` and `lpcsm levels` know."""
    continued: Names
    more: MoreSeeds

    @property
    def defined(self) -> dict[str, dict[str, Any]]:
        return self.variants | (self.spare or {}) | self.variants

    @model_validator(mode="after")
    def _grid_is_whole(self) -> Self:
        if BASE not in self.continued:
            raise ValueError(f"continued must list `{BASE}`, which every claim is about")
        if unknown := [name for name in self.continued if name not in self.variants]:
            raise ValueError(f"continued lists {unknown}, which variants does not define")
        if taken := self.variants.keys() & {*CONTROL_ARMS}:
            raise ValueError(f"`{taken.pop()}` is taken: it names a control of `{BASE}`")
        if unknown := [name for name in self.more.variants if name not in self.variants]:
            raise ValueError(f"more.variants lists {unknown}, which variants does not define")
        if self.more.seeds and BASE not in self.more.variants:
            raise ValueError(f"more.variants must list `{BASE}`, with which the others are paired")
        if repeated := {*self.more.seeds} & {*self.seeds}:
            raise ValueError(f"more.seeds lists {min(repeated)}, which seeds has already")
        if len(self.seeds + self.more.seeds) * len(self.variants) > MAX_CELLS:
            raise ValueError(f"seeds times variants must be at most {MAX_CELLS}")
        return self


class Subgrid(Section):
    """The part of the grid that goes through the recall stage."""

    variants: Names
    far: Names  # Those of them that take the probes of `recall.far` too.
    seeds: Seeds


class CmsGrid(Section):
    """The variants whose stage A models, of every seed, go on to each experiment."""

    reading: Names
    meta: Names
    pretrained: Names  # These are of `references.models`.
    continual: Annotated[list[Literal["full"]], Field(max_length=1)]
    tradeoff: Annotated[
        list[Literal["linear"]], Field(max_length=1)
    ]  # Its memory; it has no model.


class Tasks(Section):
    """Each task of `use`, with its settings, runs on these stages' models, of every seed."""

    stages: Annotated[list[Literal["a", "b", "c"]], AfterValidator(distinct)]
    variants: Names
    use: dict[Name, dict[str, Any]]
