"""The fast paths of the Python interface."""

from contextlib import AbstractContextManager

from lpcsm.config.base import validate
from lpcsm.config.runtime import Runtime
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.model.predictor import Predictor
from lpcsm.runtime.fast_paths import FastPaths

# Below this width a CPU scores no faster in bfloat16, so `auto` keeps float32's exact figures.
MIN_SCORING_WIDTH = 128


def inference_paths(model: Predictor, precision: str, adapting: bool = False) -> FastPaths:
    is_narrow = model.embedding.shape[1] < MIN_SCORING_WIDTH
    if precision == "auto" and model.embedding.is_cpu and is_narrow:
        precision = "float32"
    return scoring_paths(model, validate(Runtime, {"precision": precision}), adapting)


def fast_kernels(model: Predictor) -> AbstractContextManager[None]:
    """Within this, calls to `model` take this device's faster float32 operations."""
    return inference_paths(model, "float32").applied()
