"""Build a model without drawing its weights, to count them or to load others."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode


@contextmanager
def uninitialised() -> Iterator[None]:
    """The caller's random numbers stay as they were."""
    with torch.random.fork_rng([]), _SkipInitialisers():
        yield


class _SkipInitialisers(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (nn.init.normal_, nn.init.kaiming_uniform_):
            return kwargs["tensor"]
        return func(*args, **kwargs or {})
