"""Validate all params before anything slow starts, and note the state of sources and code."""

from pathlib import Path

from lpcsm.code_hashes import CodeHasher
from lpcsm.config.base import read_yaml, validate
from lpcsm.config.data import CORPORA
from lpcsm.config.study import Study
from lpcsm.corpora.changes import describe, describe_named
from lpcsm.errors import InputError
from lpcsm.files import write_json
from lpcsm.layout import PUBLISHED, hashes_file, source_file
from lpcsm.plugin_params import validate_plugins
from pipeline import manifests
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    params = read_yaml(Path("params.yaml"))
    study = validate(Study, params)
    if "precision" not in study.runtime.model_fields_set:  # DVC needs a param that stages list.
        raise InputError("params.yaml has no runtime.precision: add `precision: auto` to `runtime`")
    hasher = CodeHasher()
    try:
        for manifest in manifests.listed(read_yaml(Path("dvc.yaml"))["stages"], params):
            write_json(manifest, manifests.contents(manifest, params, hasher), durable=False)
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    hasher.save_memo()
    validate_plugins(study)
    for name in CORPORA:
        try:
            write_json(source_file(name), describe(getattr(study.data, name), hashes_file(name)))
        except InputError as error:
            raise InputError(f"data.{name}.source: {error}") from None
    named = {f"references.models.{name}": each for name, each in study.references.models.items()}
    for key, stated in (named | {"tokenizer": study.tokenizer}).items():
        try:
            found = describe_named(stated, hashes_file(key)) if isinstance(stated, str) else {}
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        write_json(source_file(key), found)
    write_json(source_file("published"), {n: _claims_of(n) for n in study.verdicts.compare_with})


def _claims_of(name: str) -> str:
    if not (file := PUBLISHED / name / "claims.csv").exists():
        raise InputError(f"verdicts.compare_with lists {name}, but there is no {file}")
    return file.read_text("utf-8-sig")
