"""Spread one run over processes and machines, with torchrun."""

import os
import signal
import stat
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from lpcsm.config.runtime import Runtime
from lpcsm.errors import InputError


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def launch(runtime: Runtime, job: str, module: list[str]) -> None:
    """Run `python -m <module>` in every process of `runtime`, and wait for them."""
    meeting = ["--standalone", "--local-addr=127.0.0.1"]
    if runtime.machines > 1:
        meeting = [
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={runtime.rendezvous}",
            f"--rdzv-id={job}",
        ]
    sizes = [f"--nnodes={runtime.machines}", f"--nproc-per-node={runtime.processes}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", *meeting, *sizes, "-m", *module]
    environment = os.environ | {"OMP_NUM_THREADS": str(runtime.threads)}
    with subprocess.Popen(
        [*runtime.launcher, *torchrun], stdin=subprocess.PIPE, env=environment
    ) as process:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: process.terminate())
        if process.wait():
            raise InputError("a training process stopped; its reason is above")


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other processes, if torchrun started this one."""
    if not dist.is_torchelastic_launched():
        yield
        return
    if stat.S_ISFIFO(os.fstat(0).st_mode):
        threading.Thread(target=_die_with_the_stage, daemon=True).start()
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield
    dist.destroy_process_group()


def _die_with_the_stage() -> None:
    """torchrun's workers outlive a kill of its process group; the pipe from `launch` does not."""
    os.read(0, 1)
    os._exit(1)
