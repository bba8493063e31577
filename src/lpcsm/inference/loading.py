"""Open a checkpoint on a device."""

from pathlib import Path

import torch

from lpcsm.model import checkpoint as files
from lpcsm.model.language_model import LanguageModel


def load(checkpoint: str | Path, device: str | torch.device = "cpu") -> LanguageModel:
    """The model in eval mode, with its tokenizer."""
    return files.load(checkpoint).to(device)
