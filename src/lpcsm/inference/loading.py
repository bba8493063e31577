"""Open a checkpoint, or a Hugging Face model, on a device."""

from pathlib import Path
from typing import Any

import torch

from lpcsm.errors import InputError
from lpcsm.hf.names import local_path, require_transformers
from lpcsm.model import checkpoint as files
from lpcsm.model.language_model import LanguageModel


def load(checkpoint: str | Path, device: str | torch.device = "cpu") -> Any:
    """The model in eval mode, with its tokenizer.

    A folder or a name on the Hub gives a Hugging Face model, for `evaluate` and `probe`.
    """
    if (path := local_path(str(checkpoint))) and not path.is_dir():
        return files.load(path).to(device)
    require_transformers(f"loading {checkpoint}")
    from lpcsm.hf.pretrained import load_pretrained  # Imported late: transformers is optional.

    return load_pretrained(str(checkpoint)).to(device)


def require_ours(model: object, job: str) -> LanguageModel:
    if not isinstance(model, LanguageModel):
        raise InputError(f"{job} takes only lpcsm's own models; others can be scored and probed")
    return model
