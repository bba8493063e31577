"""Put a run on its fast paths, and keep the record of what it ran on."""

from dataclasses import asdict
from typing import Any

import torch
import torch.distributed as dist

from lpcsm.config.train import Budget
from lpcsm.runtime.choice import wanted_paths
from lpcsm.runtime.device import describe
from lpcsm.runtime.fast_paths import PLAIN, FastPaths
from lpcsm.training.self_check import Trial, proven_in_training
from lpcsm.training.step import Step
from lpcsm.usage import metered

Execution = dict[str, Any]
"""All that can change a run's rounding, from the step `from_step` on."""

SWITCHES = {"precision", *asdict(PLAIN)}


def start(step: Step, budget: Budget, history: list[Execution], at: int) -> list[Execution]:
    """Set the paths of `step`, and return `history` with whatever changes from step `at` on.

    A run that resumes with its switches and device unchanged keeps the paths that it had.
    """
    rows = min(budget.rows // step.processes, step.micro_batch_rows(budget.length))
    asked = {"device": describe(step.device), "switches": step.runtime.model_dump(include=SWITCHES)}
    if history and asked.items() <= history[-1].items():
        wanted = FastPaths(**dict.fromkeys(history[-1]["fast_paths"], True))
    else:
        wanted = training_paths(step, budget.tokens)
    with metered("checking"):
        paths = proven_in_training(Trial.of(step, rows, budget.length), wanted)
    step.use(_shared(paths, step.device) if step.processes > 1 else paths)

    now = asked | {
        "fast_paths": step.paths.names,
        "processes": step.processes,
        "micro_batch_rows": rows,
        "torch": str(torch.__version__),
    }
    if history and (at == budget.steps or now.items() <= history[-1].items()):
        return history
    return [*history, {"from_step": at} | now]


def training_paths(step: Step, tokens: float) -> FastPaths:
    runtime = step.runtime
    if step.adaptation:  # Compiled code has no second derivative.
        runtime = runtime.model_copy(update={"compile": False, "cuda_graph": False})
    # Neither the exchange of gradients nor a table's lookups on the CPU can be captured.
    if step.processes > 1 or step.model.config.table_choice:
        runtime = runtime.model_copy(update={"cuda_graph": False})
    return wanted_paths(runtime, step.device, step.model.config.width, tokens)


def _shared(paths: FastPaths, device: torch.device) -> FastPaths:
    """Those that every process has proven."""
    flags = torch.tensor([int(is_on) for is_on in asdict(paths).values()], device=device)
    dist.all_reduce(flags, dist.ReduceOp.MIN)
    return FastPaths(*map(bool, flags))
