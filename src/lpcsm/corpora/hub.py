"""List and open files on the Hugging Face Hub, riding out a busy server."""

import os
import re
import time
from collections.abc import Callable
from fnmatch import fnmatch
from typing import IO, Any, TypeVar

from lpcsm.corpora.formats import File
from lpcsm.errors import InputError

T = TypeVar("T")

SOURCE = re.compile(
    r"hf://datasets/(?P<repo>[^/@]+/[^/@]+)@(?P<revision>[0-9a-f]{40})(/(?P<glob>.*))?"
)
RETRY_SECONDS = (1, 5, 30)
BUSY = (429, 500, 502, 503, 504)
ADVICE = {
    401: "check the data set's name, and log in with `hf auth login` or HF_TOKEN if it is gated",
    403: "accept the data set's terms on the Hub, with the account of your HF_TOKEN",
    404: "check the data set's name and commit",
    429: "the Hub is limiting requests; wait, or log in with HF_TOKEN for a higher limit",
}


def parse(source: str) -> re.Match[str]:
    match = SOURCE.fullmatch(source)
    if match is None:
        raise InputError(
            f"the source {source} should read hf://datasets/OWNER/NAME@COMMIT/GLOB, "
            "with all 40 digits of the commit, so that its text cannot change"
        )
    return match


def list_files(source: str) -> list[File]:
    _switch_off_telemetry()
    from huggingface_hub import HfApi, RepoFile  # Imported late: other sources do without.

    repo, revision, pattern = parse(source).group("repo", "revision", "glob")
    where: dict[str, Any] = {"repo_id": repo, "revision": revision, "repo_type": "dataset"}
    try:
        tree = _retrying(lambda: list(HfApi().list_repo_tree(recursive=True, **where)))
    except Exception as error:  # The client's errors share no base class.
        raise InputError(f"cannot list {source}: {explain(error)}") from None
    return [
        File(f"hf://datasets/{repo}@{revision}/{entry.path}", entry.size)
        for entry in tree
        if isinstance(entry, RepoFile) and (not pattern or fnmatch(entry.path, pattern))
    ]


def open_file(location: str) -> IO[bytes]:
    """`datasets` retries the reads of a stream, but not the requests that open it."""
    _switch_off_telemetry()
    from datasets.utils.file_utils import xopen

    return _retrying(lambda: xopen(location, "rb"))


def explain(error: Exception) -> str:
    """The error of a listing or a read, with what to do about it."""
    reason = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, EOFError):
        return f"the file is cut short ({reason})"
    if status := _status(error):
        return f"HTTP {status}: {ADVICE.get(status, reason)}"
    if type(error).__name__.startswith(("Connect", "OfflineMode")):
        return f"the Hub cannot be reached ({reason}); the quick preset needs no network"
    return reason


def _retrying(request: Callable[[], T]) -> T:
    for pause in RETRY_SECONDS:
        try:
            return request()
        except Exception as error:
            if _status(error) not in BUSY:
                raise
        time.sleep(pause)
    return request()


def _status(error: Exception) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def _switch_off_telemetry() -> None:
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
