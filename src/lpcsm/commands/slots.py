"""How many stages run at once, and on which GPUs."""

import os
import shutil
import subprocess

import psutil

from lpcsm.config.runtime import Runtime
from lpcsm.errors import InputError

MAX_JOBS = 256
STAGE_BYTES = 1.5e9  # A small model's stage with its DVC process, with room to spare.


def plan_slots(runtime: Runtime, jobs: int | None) -> list[dict[str, str]]:
    """The environment of each job. By default, as many as there are GPUs, or else cores."""
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {MAX_JOBS}")
    if runtime.machines > 1:
        if jobs not in (None, 1):
            raise InputError("--jobs must be 1 when runtime.machines gives each run every machine")
        return [{}]
    gpus = [] if runtime.device == "cpu" else _visible_gpus()
    size = runtime.processes
    groups = [gpus[start : start + size] for start in range(0, len(gpus) - size + 1, size)]
    if groups:
        slots = [{"CUDA_VISIBLE_DEVICES": ",".join(group)} for group in groups]
        return [slots[job % len(slots)] for job in range(jobs or len(slots))]
    fit = min(
        (os.cpu_count() or 1) // runtime.threads,
        int(psutil.virtual_memory().available / STAGE_BYTES),
    )
    return [{} for _ in range(jobs or max(1, fit // size))]


def _visible_gpus() -> list[str]:
    """Without importing torch, which would take longer than a study with nothing to do."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.split(",") if gpu not in ("", "-1")]
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return [] if answer.returncode else answer.stdout.split()
