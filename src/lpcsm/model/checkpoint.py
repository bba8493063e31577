"""A checkpoint is one safetensors file: weights, config and tokenizer, and no pickled code."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialize

from lpcsm.config.base import validate
from lpcsm.config.model import ModelConfig
from lpcsm.data.tokenizer_kinds import read_tokenizer
from lpcsm.errors import InputError
from lpcsm.files import write_whole
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.uninitialised import uninitialised

FORMAT = 1


def save(model: LanguageModel, path: str | Path) -> None:
    """Write the model with its tokenizer, in place of any file that is there."""
    if not isinstance(model, LanguageModel):
        raise InputError("only lpcsm's own models can be saved as a checkpoint")
    tensors = {name: weight.cpu().contiguous() for name, weight in model.state_dict().items()}
    tensors["tokenizer"] = torch.frombuffer(bytearray(model.tokenizer.stored), dtype=torch.uint8)
    header = {
        "format": FORMAT,
        "config": model.config.model_dump(),
        "trained_length": model.trained_length,
    }
    # One metadata key: several would be written in a random order.
    write_whole(Path(path), serialize(tensors, {"lpcsm": json.dumps(header)}))


def load(path: str | Path, changes: dict[str, object] | None = None) -> LanguageModel:
    """The model in eval mode, on the CPU. `changes` override switches that have no weights."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["lpcsm"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {path} as an lpcsm checkpoint: {error}") from None
    if header["format"] > FORMAT:
        raise InputError(f"{path} has format {header['format']}: open it with a newer lpcsm")
    tokenizer = read_tokenizer(tensors.pop("tokenizer").numpy().tobytes())
    config = validate(ModelConfig, header["config"] | (changes or {}), "model")
    with uninitialised():
        model = LanguageModel(config, len(tokenizer), tokenizer.end)
    model.load_state_dict(tensors)
    model.tokenizer, model.trained_length = tokenizer, header["trained_length"]
    return model.eval()
