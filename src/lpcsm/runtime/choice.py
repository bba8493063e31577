"""Choose fast paths from the hardware and the params, and keep those that prove themselves.

No timing enters the choice, so the same params on the same machine give the same weights.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

import torch

from lpcsm.config.runtime import Runtime
from lpcsm.runtime.device import has_bfloat16, is_modern_gpu, is_out_of_memory, onednn_is_faster
from lpcsm.runtime.fast_paths import PLAIN, FastPaths

# On a CPU, a narrower model spends more on casts to bfloat16 than its products gain.
MIN_BFLOAT16_WIDTH = 64
# Tokens times width, from which compiling saves more than it takes. Depth is left out, so that
# variants which are compared take the same path.
MIN_COMPILED_WORK = {"cpu": 1.2e8, "cuda": 1e8}


def wanted_paths(runtime: Runtime, device: torch.device, width: int, tokens: float) -> FastPaths:
    """For training a model of `width` on `tokens`; work that cannot be compiled has none."""
    on_gpu, modern = device.type == "cuda", is_modern_gpu(device)
    has_triton = modern and find_spec("triton") is not None

    def switch(name: str, auto: bool) -> bool:
        setting = getattr(runtime, name)
        return auto if setting == "auto" else setting

    bfloat16 = runtime.precision == "bfloat16"
    if runtime.precision == "auto":
        bfloat16 = has_bfloat16(device) and (on_gpu or width >= MIN_BFLOAT16_WIDTH)
    repaid = tokens * width >= MIN_COMPILED_WORK[device.type]
    compiled = tokens > 0 and switch("compile", repaid and (has_triton or not on_gpu))
    return FastPaths(
        bfloat16=bfloat16,
        onednn=not on_gpu and switch("onednn", onednn_is_faster()),
        compile=compiled,
        kernels=switch("kernels", has_triton),
        flex_attention=compiled and switch("flex_attention", has_triton),
        cuda_graph=switch("cuda_graph", on_gpu),
    )


def proven_paths(wanted: FastPaths, disagreement: Callable[[FastPaths], str]) -> FastPaths:
    """Those of `wanted` that build and agree with the plain path. Each other one is announced.

    `disagreement` runs some paths, and says how their results differ from the plain ones, if so.
    """
    faults: dict[FastPaths, str] = {}

    def fault(paths: FastPaths) -> str:
        if paths not in faults:
            try:
                faults[paths] = disagreement(paths)
            except Exception as error:  # Compilers and drivers share no class of errors.
                if is_out_of_memory(error):
                    raise
                reason = " ".join(str(error).split())[:300]
                faults[paths] = f"it failed to build or run ({type(error).__name__}: {reason})"
        return faults[paths]

    if wanted == PLAIN or not fault(wanted):
        return wanted
    kept = PLAIN
    for name in wanted.names:
        tried = replace(kept, **{name: True})
        stranded = name == "flex_attention" and not kept.compile
        if found := "it needs compile" if stranded else fault(tried):
            print(f"{name} is switched off for this run: {found}", file=sys.stderr)
        else:
            kept = tried
    return kept
