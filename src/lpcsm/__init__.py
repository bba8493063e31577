"""LPC-SM, a long-context language model of local attention, memories and predictive correction."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from lpcsm.model.language_model import LanguageModel

__all__ = ["load"]


def load(checkpoint: str | Path, device: str = "cpu") -> LanguageModel:
    """Open a checkpoint as a model in eval mode, with its tokenizer."""
    from lpcsm.model import checkpoint as files  # Imported late: torch takes seconds.

    return files.load(checkpoint).to(device)
