"""Choose where a model runs, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from lpcsm.config.runtime import Runtime
from lpcsm.errors import InputError
from lpcsm.ops.dispatch import is_modern_gpu

PIECE_TOKENS = {"cpu": 4096, "cuda": 65_536}
TRAINING_ADVICE = (
    "Lower runtime.micro_batch_tokens, which leaves the batch as it is; "
    "if one row is too much, lower this stage's `length` or model.width"
)


def choose_device(runtime: Runtime) -> torch.device:
    torch.set_num_threads(runtime.threads)
    # Long products of decays underflow, and a CPU is very slow on subnormal numbers.
    torch.set_flush_denormal(True)
    if runtime.device == "cuda" and not torch.cuda.is_available():
        raise InputError("runtime.device is cuda, but torch sees no GPU")
    if runtime.device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if runtime.processes > torch.cuda.device_count():
        raise InputError(
            f"runtime.processes is more than the {torch.cuda.device_count()} GPUs here"
        )
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cuda", torch.cuda.current_device())


def autocast(device: torch.device) -> torch.autocast:
    """bfloat16 on GPUs that have it, and float32 everywhere else."""
    # A CUDA graph cannot hold autocast's cache of weights.
    return torch.autocast(device.type, torch.bfloat16, is_modern_gpu(device), cache_enabled=False)


def in_pieces(tokens: Tensor) -> tuple[Tensor, ...]:
    """Cut rows of any length into pieces to read one after another, in constant memory."""
    return tokens.split(max(1, PIECE_TOKENS[tokens.device.type] // len(tokens)), 1)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)})"


@contextmanager
def explain_memory(advice: str = TRAINING_ADVICE) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # torch has an error class for a full GPU, but only a message for a full CPU.
        full = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not full and "can't allocate memory" not in str(error):
            raise
        raise InputError(f"out of memory. {advice}") from None
