"""Fork stages from one process that has imported torch and MLflow, which takes seconds."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

from lpcsm.tracking.store import configure_mlflow

MLFLOW = ["mlflow", "mlflow.store.tracking.sqlalchemy_store"]


def preload(with_mlflow: bool) -> None:
    """Say what the stages will need. Nothing is imported until one is forked."""
    configure_mlflow()
    multiprocessing.set_forkserver_preload(["torch", "pydantic", "tqdm", *MLFLOW * with_mlflow])


def run_forked(arguments: list[str], environment: dict[str, str]) -> int:
    """Run `python -m pipeline ARGUMENTS`, and return its exit status."""
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=_run_stage, args=(arguments, environment))
    process.start()
    process.join()
    return process.exitcode or 0


def _run_stage(arguments: list[str], environment: dict[str, str]) -> None:
    os.environ.update(environment)
    # The stage must import the library itself, after it has hashed the files.
    for name in [name for name in sys.modules if name.partition(".")[0] == "lpcsm"]:
        del sys.modules[name]
    sys.argv[1:] = arguments
    sys.path.insert(0, str(Path.cwd()))
    runpy.run_module("pipeline", run_name="__main__", alter_sys=True)
