"""A stage as dvc.yaml declares it, and the guards that keep its result true to that."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from lpcsm.cells import Cell
from lpcsm.code_hashes import CodeHasher, Hashes
from lpcsm.config.base import read_yaml, validate
from lpcsm.config.model import ModelConfig
from lpcsm.config.runtime import Runtime
from lpcsm.config.train import Budget, LossWeights, OptimizerConfig
from lpcsm.config.variants import Recipe, model_of, with_overrides
from lpcsm.errors import InputError
from lpcsm.files import read_json
from lpcsm.layout import MANIFESTS, SCRATCH, tuned_file
from lpcsm.workers import is_worker
from pipeline import manifests, scratch

T = TypeVar("T")

WITHOUT_EFFECT = ("tracking", "resume")  # Params that any stage may read, as no result uses them.
IGNORED = re.compile(r"(^|/)(__pycache__/|\.gitignore$)|\.partial$")  # As in .dvcignore.
INTERPOLATION = re.compile(r"\$\{([\w.]+)(?:\[(\d+)])?}")  # DVC's ${a.b} and ${a.b[0]}.


class Stage:
    def __init__(self, name: str, values: list[str]) -> None:
        self.name, self.label = name, "@".join([name, "-".join(values)]).rstrip("@")
        self.cell = Cell(name, tuple(values))
        self.is_worker = is_worker()  # Its parent does the guarding.
        self._declared = read_yaml(Path("dvc.yaml"))["stages"][name]
        self.item = dict(zip(self._declared.get("matrix", {}), values, strict=True))
        self._all_params = read_yaml(Path("params.yaml"))
        self.params = self._select(self._all_params)
        self.inputs = self._hash_inputs()
        self.code = self._listed_code()
        if stale := self._stale_code(self._all_params):
            raise InputError(f"{stale} changed since the `check` stage ran; run `dvc repro` again")
        identity = json.dumps([self.label, self.params, self.inputs], sort_keys=True, default=str)
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:20]
        # Work is kept by fingerprint, so it is never resumed under other params, code or data.
        self.scratch = SCRATCH / self.label / self.fingerprint

    @property
    def runtime(self) -> Runtime:
        """Where and how to run. Only its precision is a param of the stage; the rest may change."""
        self.param("runtime.precision", str)
        return validate(Runtime, self._all_params["runtime"], "runtime")

    @property
    def parent(self) -> Path | None:
        """The checkpoint that this cell goes on from."""
        return next((Path(name) for name in self.inputs if name.endswith(".safetensors")), None)

    @property
    def tuned(self) -> dict[str, float]:
        """What the `tune_` stage before this one has chosen."""
        file = tuned_file(self.cell.run.route, self.cell.variant)
        return read_json(file) if file.as_posix() in self.inputs else {}

    def model_config(self, variant: str) -> ModelConfig:
        """This cell's variant is a listed param; its manifest holds one that it is matched to."""
        self.param("model", dict)
        return model_of(self._all_params, variant)

    def recipe(self, route: str) -> Recipe:
        """As the params state it, so its learning rate may be `tune`."""
        key = f"ablation.variants.{self.cell.variant}"
        budget, optimizer = (
            self.param(f"train.{route}", Budget),
            self.param("optimizer", OptimizerConfig),
        )
        usual = Recipe(budget, optimizer, self.param("loss", LossWeights))
        return with_overrides(usual, route, self.param(key, dict), key)

    def param(self, key: str, schema: type[T]) -> T:
        """The value at a dotted key, which dvc.yaml must list for this stage."""
        if not any(
            f"{key}.".startswith(f"{listed}.") for listed in (*self.params, *WITHOUT_EFFECT)
        ):
            raise LookupError(f"dvc.yaml does not list the param {key} for {self.name}")
        return validate(schema, _look_up(self._all_params, key), key)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Run the stage alone, and let it succeed only if its inputs stayed as they were."""
        if self.is_worker:
            yield
            return
        with scratch.owned(self.label):
            yield
            self._require_unchanged()
            if self.scratch.exists():  # A stage that trains lists its result file last.
                scratch.mark_finished(self.label, Path(self._listed("outs")[-1]))

    def _require_unchanged(self) -> None:
        """DVC hashes inputs after a stage ends, and would file its result under any edit."""
        all_params = read_yaml(Path("params.yaml"))
        params = self._select(all_params)
        changed = _differences(self.params, params) + _differences(self.inputs, self._hash_inputs())
        if edited := ", ".join(changed) or self._stale_code(all_params):
            raise InputError(
                f"{edited} changed while {self.label} ran, so its result is not recorded. Run "
                "`dvc repro` again; undo the edit first to keep any training that was done"
            )
        if self.code and (unseen := CodeHasher().loaded_beyond(self.code)):
            raise InputError(
                f"{self.label} loaded {', '.join(unseen)}, where an edit would go unnoticed. "
                "Name it in an import statement"
            )

    def _listed(self, field: str) -> list[str]:
        def fill(match: re.Match[str]) -> str:
            value = _look_up(self._all_params | {"item": self.item}, match[1])
            return str(value[int(match[2])] if match[2] else value)

        return [INTERPOLATION.sub(fill, entry) for entry in self._declared.get(field, [])]

    def _select(self, params: dict[str, Any]) -> dict[str, Any]:
        return {key: _look_up(params, key) for key in self._listed("params")}

    def _hash_inputs(self) -> dict[str, str]:
        files = []
        for path in map(Path, self._listed("deps")):
            files += [file for file in path.rglob("*") if file.is_file()] or [path]
        names = sorted(file.as_posix() for file in files)
        return {name: _hash_file(name) for name in names if not IGNORED.search(name)}

    def _listed_code(self) -> Hashes:
        return {name: x for path in self._manifests() for name, x in read_json(path).items()}

    def _stale_code(self, params: dict[str, Any]) -> str:
        hasher, now = CodeHasher(), Hashes()
        for path in self._manifests():
            now |= manifests.contents(path, params, hasher)
        return ", ".join(_differences(self.code, now))

    def _manifests(self) -> list[Path]:
        return [Path(name) for name in self.inputs if Path(name).is_relative_to(MANIFESTS)]


def _look_up(params: Any, key: str) -> Any:
    for part in key.split("."):
        if not isinstance(params, dict) or part not in params:
            raise InputError(f"params.yaml has no {key}")
        params = params[part]
    return params


def _hash_file(name: str) -> str:
    with Path(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [key for key in before | after if before.get(key) != after.get(key)]
