"""Name a process so that no other, on this machine or another, can be mistaken for it."""

import socket
from typing import NamedTuple

import psutil

CLOCK_SLACK_SECONDS = 1  # Start times are derived from the boot time, which drifts a little.


class ProcessName(NamedTuple):
    host: str
    pid: int
    started: float

    @classmethod
    def own(cls) -> "ProcessName":
        process = psutil.Process()
        return cls(socket.gethostname(), process.pid, process.create_time())

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname()

    def find(self) -> psutil.Process | None:
        """The process, if it is alive on this machine."""
        process = living(self.pid) if self.is_local else None
        if process and abs(process.create_time() - self.started) <= CLOCK_SLACK_SECONDS:
            return process
        return None


def living(pid: int) -> psutil.Process | None:
    try:
        process = psutil.Process(pid)
        process.create_time()  # Cached from here on, so that it cannot fail later.
        return None if process.status() == psutil.STATUS_ZOMBIE else process
    except psutil.Error:
        return None
