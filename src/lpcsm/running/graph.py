"""The study's stages, as DVC sees them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from scmrepo.exceptions import SCMError

from lpcsm.errors import InputError


@contextmanager
def open_repo() -> Iterator[Repo]:
    """In `repo.index.graph`, each stage points at those that it needs."""
    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        with Repo(_wait_for_lock=True) as repo:
            yield repo
    except (DvcException, SCMError) as error:
        raise InputError(explain(error)) from None


def explain(error: BaseException) -> str:
    """DVC often keeps the useful part in an error's cause."""
    cause = error.__cause__
    return f"{error}: {explain(cause)}" if cause and str(cause) else str(error)


def pipeline_command(stage: Any) -> list[str]:
    """What follows `python -m pipeline` in a stage's command; nothing for any other stage."""
    words = str(stage.cmd).split()
    return words[3:] if words[:3] == ["python", "-m", "pipeline"] else []


def is_stale(repo: Repo, stage: Any) -> bool:
    with repo.lock:
        return not stage.frozen and stage.changed()
