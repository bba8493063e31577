"""Spread one run over the processes of a machine, or with torchrun over machines."""

import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import torch
import torch.distributed as dist

from lpcsm.config.runtime import Runtime
from lpcsm.errors import InputError
from lpcsm.workers import MEETING_VARIABLE, is_worker

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def launch(runtime: Runtime, job: str, module: list[str]) -> None:
    """Run `python -m <module>` in every process of `runtime`, and wait for them."""
    if runtime.machines > 1:
        meeting = [
            "--rdzv-backend=c10d",
            f"--rdzv-endpoint={runtime.rendezvous}",
            f"--rdzv-id={job}",
        ]
        sizes = [f"--nnodes={runtime.machines}", f"--nproc-per-node={runtime.processes}"]
        torchrun = [sys.executable, "-m", "torch.distributed.run", *meeting, *sizes, "-m", *module]
        _run_all([*runtime.launcher, *torchrun], [{}], runtime)
        return
    # torchrun's store listens on every interface. These meet through a file and talk on loopback.
    with tempfile.TemporaryDirectory() as folder:
        shared = {MEETING_VARIABLE: f"file://{folder}/store", "WORLD_SIZE": str(runtime.processes)}
        shared |= {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK}
        ranks = [{"RANK": str(n), "LOCAL_RANK": str(n)} | shared for n in range(runtime.processes)]
        _run_all([*runtime.launcher, sys.executable, "-m", *module], ranks, runtime)


def _run_all(command: list[str], environments: list[dict[str, str]], runtime: Runtime) -> None:
    common = os.environ | {"OMP_NUM_THREADS": str(runtime.threads)}
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, env=common | e) for e in environments
    ]

    def stop(*_: object) -> None:
        for process in processes:
            process.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    statuses = []
    with ThreadPoolExecutor(len(processes)) as pool:
        for ended in as_completed(pool.submit(process.wait) for process in processes):
            if ended.result():
                statuses.append(ended.result())
                stop()
    if -signal.SIGKILL in statuses:
        raise InputError("a training process was killed (SIGKILL), most likely for lack of memory")
    if statuses:
        raise InputError(f"a training process stopped with status {statuses[0]}")


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other processes, if `launch` started this one."""
    if not is_worker():
        yield
        return
    if stat.S_ISFIFO(os.fstat(0).st_mode):
        threading.Thread(target=_die_with_the_stage, daemon=True).start()
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        os.environ.get(MEETING_VARIABLE, "env://"),
        world_size=int(os.environ["WORLD_SIZE"]),
        rank=int(os.environ["RANK"]),
    )
    yield
    dist.destroy_process_group()


def _die_with_the_stage() -> None:
    """Workers may outlive a kill of the stage; the pipe from `launch` does not."""
    os.read(0, 1)
    os._exit(1)
