"""Find a model or a tokenizer from its name on the Hugging Face Hub, or its place on disk."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lpcsm.errors import InputError
from lpcsm.files import in_study

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>[\w./-]+))?")
FILE_SUFFIXES = (".safetensors", ".model", ".json")


def local_path(name: str) -> Path | None:
    """None for a name on the Hub. What reads as a path is never sent there."""
    path = in_study(Path(name).expanduser())
    if path.exists():
        return path
    if not HUB_NAME.fullmatch(name) or path.suffix in FILE_SUFFIXES:
        raise InputError(f"cannot read {name}: there is no such file or folder")
    return None


def require_transformers(job: str) -> None:
    """Call it before importing that, which then reads its settings."""
    if not find_spec("transformers"):
        raise InputError(f"{job} needs transformers: install lpcsm with its `hf` extra")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


@contextmanager
def pretrained(name: str, what: str) -> Iterator[dict[str, Any]]:
    """The arguments of `from_pretrained`. Code that comes with a model is never run."""
    path, hub = local_path(name), HUB_NAME.fullmatch(name)
    require_transformers(f"loading {name}")
    place, revision = hub.group("repository", "revision") if hub and not path else (str(path), None)
    try:
        yield {
            "pretrained_model_name_or_path": place,
            "revision": revision,
            "trust_remote_code": False,
        }
    except InputError:
        raise
    except Exception as error:  # The errors of transformers and its client share no base class.
        reason = " ".join(str(error).split())[:400]
        unknown = "" if path else ", and there is no such file or folder"
        raise InputError(f"cannot load {name} as {what}{unknown}: {reason}") from None


def fetched_revision(name: str) -> str | None:
    """The commit of a model that has been loaded from the Hub."""
    from huggingface_hub import try_to_load_from_cache

    if local_path(name) or not (hub := HUB_NAME.fullmatch(name)):
        return None
    file = try_to_load_from_cache(hub["repository"], "config.json", revision=hub["revision"])
    return Path(file).parent.name if isinstance(file, str) else None
