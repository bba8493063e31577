"""The probe's conditions. They stand apart so that `lpcsm --help` need not import pydantic."""

from typing import Literal

Condition = Literal[
    "standard", "wiped", "reassigned",
    "number", "word", "letters", "mixed",
    "unseen_phrasing", "unseen_wording", "unseen_kind", "unseen_filler",
]  # fmt: skip
