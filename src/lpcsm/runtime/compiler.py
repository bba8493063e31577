"""`torch.compile`, with the settings that our training needs."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch

Compile = Callable[[Any], Any]
"""Takes a function or module, and gives one that computes the same."""


def uncompiled(function: Any) -> Any:
    return function


def compiler() -> Compile:
    """Compiles each function once. All cells and studies of a user share one cache on disk."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(caches / "lpcsm/compiled"))
    from torch._dynamo import config as dynamo  # Imported late: they take seconds.
    from torch._functorch import config as functorch

    # By default the backward pass is compiled under autocast, which undoes our float32 guards.
    functorch.backward_pass_autocast = "off"
    # At its limit, the compiler would silently go back to uncompiled code.
    dynamo.recompile_limit, dynamo.fail_on_recompile_limit_hit = 256, True
    dynamo.optimize_ddp = False  # A graph is one block, so there is nothing to gain by cutting it.
    # Or a GPU's code is tuned by timings, and a resumed run may add up in another order.
    options: dict[str, Any] = {"deterministic": True}
    return cache(lambda function: torch.compile(function, dynamic=False, options=options))
