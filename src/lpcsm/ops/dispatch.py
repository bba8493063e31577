"""Run a plain function, or its Triton twin on a GPU that can."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Plain = TypeVar("Plain", bound=Callable[..., Any])


@cache
def is_modern_gpu(device: torch.device) -> bool:
    """Ampere or later: those have bfloat16, and Triton compiles for them."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


@cache
def has_kernels(device: torch.device) -> bool:
    return is_modern_gpu(device) and ("triton" in sys.modules or find_spec("triton") is not None)


def with_kernel(like: Callable[..., Any]) -> Callable[[Plain], Plain]:
    """Make an operator of a plain function; `like` gives empty tensors shaped like its results.

    `torch.compile` calls an operator whole, where it would unroll a function's loops. Only a
    second derivative runs these with gradients on, and it takes the plain function.
    """

    def register(plain: Plain) -> Plain:
        module, name = plain.__module__.rpartition(".")[2], plain.__name__

        def run(first: Tensor, *rest: Any) -> Any:
            function, arguments = plain, (first, *rest)
            if has_kernels(first.device) and first.dtype != torch.float64:
                function = getattr(import_module(f"lpcsm.ops.kernels.{module}"), name)
                arguments = _contiguous(arguments)
            # Triton launches on the current GPU, wherever its tensors are.
            with torch.autocast(first.device.type, enabled=False), torch.cuda.device_of(first):
                return _contiguous(function(*arguments))

        torch.library.define(f"lpcsm::{name}", torch.library.infer_schema(plain, mutates_args=()))
        torch.library.impl(f"lpcsm::{name}", "default", run)
        torch.library.register_fake(f"lpcsm::{name}", like)
        operator = getattr(torch.ops.lpcsm, name).default

        def call(*arguments: Any) -> Any:
            return (plain if torch.is_grad_enabled() else operator)(*arguments)

        return cast(Plain, call)

    return register


def empty_like(*tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in tensors)


def _contiguous(values: Any) -> Any:
    if isinstance(values, tuple):
        return tuple(map(_contiguous, values))
    return values.contiguous() if isinstance(values, Tensor) else values
