"""Where a stage's time goes, from which `lpcsm rehearse` extrapolates."""

import os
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


def write_if_asked() -> None:
    """Of several processes, the first writes; the one that launched them has done no work."""
    if (path := os.environ.get(FILE_VARIABLE)) and spent and not int(os.environ.get("RANK", 0)):
        torch = sys.modules.get("torch")
        on_gpu = torch.cuda.max_memory_reserved() if torch and torch.cuda.is_initialized() else 0
        write_json(Path(path), {"spent": spent, "gpu_bytes": on_gpu})
