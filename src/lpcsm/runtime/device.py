"""The device that a model runs on, and what it can do."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from lpcsm.config.runtime import Runtime
from lpcsm.errors import InputError
from lpcsm.runtime.cores import usable_cores

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From glibc's malloc.h.
CPU_MICRO_BATCH_TOKENS = 2048  # More would fall out of the cache, and gain nothing.
ADAPTING_COST = 8  # In memory, roughly: each row keeps its own weights after every update.
PIECE_TOKENS = {"cpu": 4096, "cuda": 65_536}
TRAINING_ADVICE = (
    "Lower runtime.micro_batch_tokens, which keeps the batch and all finished work; "
    "if one row is too much, lower this stage's `length` or model.width"
)


def choose_device(runtime: Runtime) -> torch.device:
    torch.set_num_threads(min(runtime.threads, usable_cores()))
    # Long products of decays underflow, and a CPU is very slow on subnormal numbers.
    torch.set_flush_denormal(True)
    _keep_freed_memory()
    if runtime.device == "cpu":
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0))
    if fault := gpu_fault(index):
        if runtime.device == "cuda":
            raise InputError(f"runtime.device is cuda, but {fault}")
        if torch.cuda.device_count():
            print(f"Running on the CPU, as {fault}", file=sys.stderr)
        return torch.device("cpu")
    if runtime.processes > torch.cuda.device_count():
        raise InputError(
            f"runtime.processes is more than the {torch.cuda.device_count()} GPUs here"
        )
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def gpu_fault(index: int) -> str:
    """Why torch cannot use this GPU; empty if it can."""
    if not torch.cuda.device_count():
        return "torch sees no GPU"
    try:
        torch.ones(1, device=torch.device("cuda", index)).item()
    except RuntimeError as error:
        return (
            f"torch {torch.__version__} cannot use this GPU ({str(error).splitlines()[0]}). "
            "An older driver or card needs another build of torch: see docs/install.md"
        )
    return ""


def _keep_freed_memory() -> None:
    """glibc hands freed tensors back to the system, and every step then faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def is_modern_gpu(device: torch.device) -> bool:
    """Ampere or later: those have bfloat16, and Triton compiles for them."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, that is. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return is_modern_gpu(device)
    features = torch.cpu.get_capabilities()
    return (
        any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def onednn_is_faster() -> bool:
    """MKL, torch's default for float32 products, leaves AVX-512 unused on CPUs not by Intel."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bw")) and "Intel" not in features["cpu_name"]


def micro_batch_rows(runtime: Runtime, device: torch.device, length: int, adapting: bool) -> int:
    """How many rows go through the model at once in training."""
    tokens = runtime.micro_batch_tokens // (ADAPTING_COST if adapting else 1)
    if device.type == "cpu":
        tokens = min(tokens, CPU_MICRO_BATCH_TOKENS)
    return max(1, tokens // length)


def in_pieces(tokens: Tensor) -> tuple[Tensor, ...]:
    """Cut rows of any length into pieces to read one after another, in constant memory."""
    return tokens.split(max(1, PIECE_TOKENS[tokens.device.type] // len(tokens)), 1)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name, threads = torch.cpu.get_capabilities()["cpu_name"] or "CPU", torch.get_num_threads()
    return f"{name} ({threads} thread{'s' * (threads > 1)})"


def is_out_of_memory(error: Exception) -> bool:
    # torch has an error class for a full GPU, but only a message for a full CPU.
    full = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return full or "can't allocate memory" in str(error)


@contextmanager
def explain_memory(advice: str = TRAINING_ADVICE) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"out of memory. {advice}") from None
