"""How a process knows that it is one of several that share a run. It imports no torch."""

import os

MEETING_VARIABLE = "LPCSM_INIT_METHOD"  # How those on one machine find each other.


def is_worker() -> bool:
    return MEETING_VARIABLE in os.environ or "TORCHELASTIC_RUN_ID" in os.environ
