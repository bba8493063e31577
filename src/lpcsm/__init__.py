"""LPC-SM, a long-context language model of local attention, memories and predictive correction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lpcsm.inference.generation import generate
    from lpcsm.inference.loading import load
    from lpcsm.inference.precision import fast_kernels
    from lpcsm.inference.probing import probe
    from lpcsm.inference.scoring import evaluate
    from lpcsm.model.checkpoint import save
    from lpcsm.nested.levels import Component, order_levels
    from lpcsm.training.finetuning import finetune

__all__ = [
    "Component",
    "evaluate",
    "fast_kernels",
    "finetune",
    "generate",
    "load",
    "order_levels",
    "probe",
    "save",
]

_HOMES = {
    "Component": "nested.levels",
    "evaluate": "inference.scoring",
    "fast_kernels": "inference.precision",
    "finetune": "training.finetuning",
    "generate": "inference.generation",
    "load": "inference.loading",
    "order_levels": "nested.levels",
    "probe": "inference.probing",
    "save": "model.checkpoint",
}


def __getattr__(name: str) -> Any:
    """Imported on first use: torch takes seconds, and `lpcsm --help` should not."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lpcsm' has no attribute {name!r}")
    return getattr(import_module(f"lpcsm.{_HOMES[name]}"), name)
