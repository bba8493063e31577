"""Where a stage's time goes, from which `lpcsm rehearse` extrapolates."""

import os
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lpcsm.files import write_json

FILE_VARIABLE = "LPCSM_USAGE_FILE"

spent: dict[str, list[float]] = defaultdict(list)
"""The seconds of each spell of each activity, in this process."""

_open: dict[str, float] = {}  # The activities under way, with the time spent in inner ones.


@contextmanager
def metered(activity: str) -> Iterator[None]:
    """Time inside another activity counts once: for the inner one, unless it is the self-check."""
    if "checking" in _open:
        yield
        return
    _open[activity], began = 0, time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - began
        spent[activity].append(seconds - _open.pop(activity))
        if _open:
            _open[next(reversed(_open))] += seconds


def peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def write_if_asked() -> None:
    """Of several processes, the first writes; the one that launched them then finds the file."""
    path = os.environ.get(FILE_VARIABLE)
    if path and not int(os.environ.get("RANK", 0)) and not Path(path).exists():
        torch = sys.modules.get("torch")
        on_gpu = torch.cuda.max_memory_reserved() if torch and torch.cuda.is_initialized() else 0
        peaks = {"peak_bytes": peak_resident_bytes(), "gpu_bytes": on_gpu}
        write_json(Path(path), {"spent": spent} | peaks)
