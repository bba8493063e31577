"""`data` and `tokenizer`: where text comes from, and how it is split and encoded."""

from typing import Annotated, Literal

from pydantic import Field, PlainValidator, SerializeAsAny

from lpcsm.config.base import Count, Natural, Positive, Section, Seed

CORPORA = ("general", "math", "long")


class Corpus(Section):
    source: Annotated[str, Field(min_length=1)]
    megabytes: Positive
    text_field: str = "text"
    text_unit: Literal["file", "paragraph", "line"] = "file"
    min_bytes: Natural = 32
    exclude: tuple[str, ...] = ("*adult_content*",)
    draws: Count = 64


class Split(Section):
    """One rule for all corpora, so that a document in two of them falls on the same side."""

    held_out_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    development_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.1
    seed: Seed = 0


class Data(Section):
    general: Corpus
    math: Corpus
    long: Corpus
    split: Split
    max_epochs: Positive


class TokenizerConfig(Section):
    # 256 bytes, 3 special tokens, and room for an alphabet.
    vocabulary: Annotated[Count, Field(ge=320, le=1_000_000)]
    sample_megabytes: Positive


def _name_or_settings(value: object) -> "str | TokenizerConfig":
    return value if isinstance(value, str) and value else TokenizerConfig.model_validate(value)


TokenizerChoice = SerializeAsAny[
    Annotated[TokenizerConfig | str, PlainValidator(_name_or_settings)]
]
"""The settings of one to train, or the file, folder or Hub name of an existing one."""
