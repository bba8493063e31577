"""Choose where a model runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lpcsm.config.runtime import Runtime
from lpcsm.errors import InputError


def choose_device(runtime: Runtime) -> torch.device:
    torch.set_num_threads(runtime.threads)
    # Long products of decays underflow, and a CPU is very slow on subnormal numbers.
    torch.set_flush_denormal(True)
    if runtime.device == "cuda" and not torch.cuda.is_available():
        raise InputError("runtime.device is cuda, but torch sees no GPU")
    on_gpu = runtime.device != "cpu" and torch.cuda.is_available()
    return torch.device("cuda" if on_gpu else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def autocast(device: torch.device) -> torch.autocast:
    """bfloat16 on GPUs that have it, and float32 everywhere else."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)})"


@contextmanager
def explain_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # torch has an error class for a full GPU, but only a message for a full CPU.
        full = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not full and "can't allocate memory" not in str(error):
            raise
        raise InputError(
            "out of memory. Lower runtime.micro_batch_tokens, which leaves the batch as it is; "
            "if one row is too much, lower this stage's `length` or model.width"
        ) from None
