"""Send a run's curves to MLflow while it trains, without ever holding it up."""

import sys
import threading
from queue import SimpleQueue
from types import TracebackType
from typing import Any, Self

from lpcsm.config.tracking import Tracking
from lpcsm.errors import InputError
from lpcsm.tracking.store import Point, open_store

START_SECONDS = 10
SEND_SECONDS = 5
PATIENCE_SECONDS = 30  # For the last points; the `track` stage mends whatever is left undone.


class LiveRun:
    def __init__(self, config: Tracking, about: dict[str, Any]) -> None:
        self.config, self.about = config, about
        self._points: SimpleQueue[Point] = SimpleQueue()
        self._ended, self._status = threading.Event(), "RUNNING"
        self._settled = threading.Event()
        self._sender = threading.Thread(target=self._send, daemon=True)

    def __enter__(self) -> Self:
        if self.config.live:
            self._sender.start()
            # Importing mlflow beside the first steps would halve their measured speed.
            self._settled.wait(START_SECONDS)
        return self

    def log(self, point: Point) -> None:
        self._points.put(point)

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        stopped = isinstance(error, SystemExit | KeyboardInterrupt)
        self._status = "FINISHED" if error is None else "KILLED" if stopped else "FAILED"
        self._ended.set()
        if self.config.live:
            self._sender.join(PATIENCE_SECONDS)

    def _send(self) -> None:
        try:
            with open_store(self.config.experiment) as store:
                run_id, ended = store.begin(self.about), False
                self._settled.set()
                while not ended:
                    ended = self._ended.wait(SEND_SECONDS)
                    store.log(run_id, [self._points.get() for _ in range(self._points.qsize())])
                store.end(run_id, self._status)
        except InputError as error:
            print(f"{error}\nTraining goes on; `track` will log this run.", file=sys.stderr)
            self._settled.set()
