"""What all sections share: strict validation, and reading params as DVC reads them."""

from pathlib import Path
from typing import Annotated, Any, Final, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)
from ruamel.yaml import YAML, YAMLError

from lpcsm.errors import InputError

T = TypeVar("T")


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Number = BeforeValidator(_refuse_bool)
Count = Annotated[int, Field(gt=0), Number]
Natural = Annotated[int, Field(ge=0), Number]
Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]  # Strict: it is part of file names.
Positive = Annotated[float, Field(gt=0), Number]
NonNegative = Annotated[float, Field(ge=0), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]

TUNE: Final = "tune"
_POSITIVE = TypeAdapter(Positive, config=ConfigDict(allow_inf_nan=False))


def _positive_or_tune(value: object) -> float | str:
    try:
        return TUNE if value == TUNE else _POSITIVE.validate_python(value)
    except ValidationError:
        raise ValueError(f"should be a number above 0, or `{TUNE}`") from None


Tunable = Annotated[
    float | Literal["tune"], PlainValidator(_positive_or_tune), PlainSerializer(lambda value: value)
]
"""A number, which is used as written, or `tune` to choose one on the development text."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def distinct(values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("has a repeated entry")
    return values


def validate(schema: type[T], values: object, key: str = "") -> T:
    """`values` as `schema`, or an error that names each bad key by its full path."""
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        plain = {"extra_forbidden": "unknown key", "missing": "missing"}
        problems = []
        for problem in error.errors():
            path = ".".join(str(part) for part in (key, *problem["loc"]) if part != "")
            reason = plain.get(problem["type"], problem["msg"].removeprefix("Value error, "))
            problems.append(f"\n  {path}: {reason}" if path else f"\n  {reason}")
        raise InputError("invalid params:" + "".join(problems)) from None


def read_yaml(path: Path) -> dict[str, Any]:
    # YAML 1.2, like DVC: under 1.1, `3e-4` would be text.
    try:
        values = YAML(typ="safe", pure=True).load(path)
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} should hold keys and their values")
    return values
