"""Validate all params before anything slow starts, and note whether each source has changed."""

from pathlib import Path

from lpcsm.config.data import CORPORA
from lpcsm.config.study import Study
from lpcsm.corpora.changes import describe
from lpcsm.errors import InputError
from lpcsm.files import write_json
from lpcsm.layout import hashes_file, source_file
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    study = Study.read(Path("params.yaml"))
    if "precision" not in study.runtime.model_fields_set:  # DVC needs a param that stages list.
        raise InputError("params.yaml has no runtime.precision: add `precision: auto` to `runtime`")
    for name in CORPORA:
        try:
            write_json(source_file(name), describe(getattr(study.data, name), hashes_file(name)))
        except InputError as error:
            raise InputError(f"data.{name}.source: {error}") from None
