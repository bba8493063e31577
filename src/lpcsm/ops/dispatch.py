"""Run a plain function, or its Triton twin where a run has switched kernels on."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from lpcsm.runtime import fast_paths

Plain = TypeVar("Plain", bound=Callable[..., Any])


def as_operator(like: Callable[..., Any], has_kernel: bool = False) -> Callable[[Plain], Plain]:
    """Make an operator of a plain function; `like` gives empty tensors shaped like its results.

    `torch.compile` calls an operator whole, where it would unroll a function's loops. Only a
    second derivative runs these with gradients on, and it takes the plain function.
    """

    def register(plain: Plain) -> Plain:
        module, name = plain.__module__.rpartition(".")[2], plain.__name__

        def run(first: Tensor, *rest: Any) -> Any:
            function, arguments = plain, (first, *rest)
            if has_kernel and fast_paths.active.kernels and first.dtype != torch.float64:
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


def with_kernel(like: Callable[..., Any], fusible: bool = False) -> Callable[[Plain], Plain]:
    """`as_operator`, with a twin in `ops/kernels`.

    While kernels are off, the compiler may fuse a `fusible` function with the code around it.
    """

    def register(plain: Plain) -> Plain:
        operator = as_operator(like, has_kernel=True)(plain)

        def call(*arguments: Any) -> Any:
            fuse = torch.compiler.is_compiling() and not fast_paths.active.kernels
            return (plain if fuse else operator)(*arguments)

        return cast(Plain, call) if fusible else operator

    return register


def empty_like(*tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in tensors)


def _contiguous(values: Any) -> Any:
    if isinstance(values, tuple):
        return tuple(map(_contiguous, values))
    return values.contiguous() if isinstance(values, Tensor) else values
