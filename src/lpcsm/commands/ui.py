"""`lpcsm ui`."""

import os
import socket
import sys

from lpcsm.commands.root import find_study, tracking_here
from lpcsm.errors import InputError
from lpcsm.tracking.store import open_store, sqlite_file, tracking_uri
from lpcsm.tracking.views import save_view

HOST = "127.0.0.1"


def run(port: int) -> None:
    root, tracking = tracking_here()
    os.chdir(root)
    if (file := sqlite_file(tracking_uri())) and not file.exists():
        find_study()  # Elsewhere, only `lpcsm finetune` makes a store.
    with open_store(tracking.experiment) as store:
        pages = {"Runs": save_view(store, "train"), "Probes": save_view(store, "probe")}

    def show_links(server: str) -> None:
        print(*(f"{title}: {server}{page}" for title, page in pages.items()), sep="\n", flush=True)

    if store.uri.startswith(("http:", "https:")):
        show_links(store.public_uri.rstrip("/"))
        return
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot use port {port} ({error}); choose another with --port") from None
    show_links(f"http://{HOST}:{port}")
    # One worker and no job runner take a sixth of the default memory.
    settings = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": store.uri,
    }
    options = ["--host", HOST, "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "ui", *options]
    os.execve(sys.executable, command, os.environ | settings)
