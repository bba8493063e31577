"""What the stages that test a model of `references` share."""

from typing import Any

from lpcsm.errors import InputError
from lpcsm.inference.loading import load
from lpcsm.layout import PRETRAINED, Run
from lpcsm.model.language_model import count_parameters
from lpcsm.runtime.device import choose_device, describe
from pipeline.stage import Stage


def open_reference(stage: Stage) -> tuple[Run, Any, dict[str, Any]]:
    """The run that names it, the model, and the params that describe that."""
    this = Run(PRETRAINED, stage.item["model"], 0)
    source = stage.param(key := f"references.models.{this.variant}", str)
    try:
        model = load(source, choose_device(stage.runtime))
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    params = {
        "source": source,
        "revision": getattr(model, "revision", None),
        "parameters": count_parameters(model),
        "context": model.trained_length,
        "device": describe(model.device),
    }
    return this, model, params
