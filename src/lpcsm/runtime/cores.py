"""How many CPU cores this process may use. It imports no torch, so that commands start quickly."""

import os


def usable_cores() -> int:
    """Under a job scheduler or `taskset`, these are fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
