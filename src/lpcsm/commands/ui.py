"""`lpcsm ui`."""

import os
import socket
import sys
from pathlib import Path

from lpcsm.commands.root import enter_study
from lpcsm.config.base import read_yaml, validate
from lpcsm.config.tracking import Tracking
from lpcsm.errors import InputError
from lpcsm.tracking.store import open_store

HOST = "127.0.0.1"


def run(port: int) -> None:
    enter_study()
    tracking = validate(Tracking, read_yaml(Path("params.yaml")).get("tracking", {}), "tracking")
    with open_store(tracking.experiment) as store:
        # The UI's front page is about generative AI, and shows no runs.
        page = f"/#/experiments/{store.experiment}/runs?workflowType=machine_learning"
    if store.uri.startswith(("http:", "https:")):
        print(f"Runs: {store.public_uri.rstrip('/')}{page}")
        return
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot use port {port} ({error}); choose another with --port") from None
    print(f"Runs: http://{HOST}:{port}{page}", flush=True)
    # One worker and no job runner take a sixth of the default memory.
    settings = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": store.uri,
    }
    options = ["--host", HOST, "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "ui", *options]
    os.execve(sys.executable, command, os.environ | settings)
