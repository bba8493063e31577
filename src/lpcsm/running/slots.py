"""How many stages run at once, and on which GPUs."""

import os
import shutil
import subprocess
import sys

import psutil

from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.runtime.cores import usable_cores

MAX_JOBS = 256
STAGE_BYTES = 1.5e9  # A small model's stage with its DVC process, with room to spare.
BYTES_PER_PARAMETER = 40  # Weights, gradients, optimizer state, a snapshot and one micro-batch.
USUAL_VOCABULARY = 50_000  # Of an existing tokenizer, which would take seconds to open.
ASK_TORCH = """
import torch
from lpcsm.runtime.device import gpu_fault
print(*(index for index in range(torch.cuda.device_count()) if not gpu_fault(index)))
"""


def plan_slots(study: Study, jobs: int | None) -> list[dict[str, str]]:
    """The environment of each job. By default, as many as there are GPUs, or else cores."""
    runtime = study.runtime
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {MAX_JOBS}")
    if runtime.machines > 1:
        if jobs not in (None, 1):
            raise InputError("--jobs must be 1 when runtime.machines gives each run every machine")
        return [{}]
    gpus = [] if runtime.device == "cpu" else usable_gpus()
    size = runtime.processes
    groups = [gpus[start : start + size] for start in range(0, len(gpus) - size + 1, size)]
    if groups:
        slots = [{"CUDA_VISIBLE_DEVICES": ",".join(group)} for group in groups]
        return [slots[job % len(slots)] for job in range(jobs or len(slots))]
    model = study.model
    vocabulary = getattr(study.tokenizer, "vocabulary", USUAL_VOCABULARY)
    per_width = vocabulary + model.blocks * (20 * model.width + 2 * model.feed_forward)
    stage_bytes = STAGE_BYTES + BYTES_PER_PARAMETER * model.width * per_width  # Roughly.
    fit = min(
        usable_cores() // runtime.threads, int(psutil.virtual_memory().available / stage_bytes)
    )
    return [{} for _ in range(jobs or max(1, fit // size))]


def usable_gpus() -> list[str]:
    """Those that torch can run on. It is slow to say, so it is asked only if there are any."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed in ("", "-1") or not (listed or shutil.which("nvidia-smi")):
        return []
    answer = subprocess.run([sys.executable, "-c", ASK_TORCH], stdout=subprocess.PIPE, text=True)
    return [listed.split(",")[int(index)] if listed else index for index in answer.stdout.split()]
