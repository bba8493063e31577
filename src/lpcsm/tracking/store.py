"""Where MLflow keeps the runs, and how a result is written there."""

import glob
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from filelock import FileLock

from lpcsm.errors import InputError
from lpcsm.processes import ProcessName

if TYPE_CHECKING:
    from mlflow.entities import Run

Point = dict[str, float]

MAX_PARAM_LENGTH = 6000


def configure_mlflow() -> None:
    """It reads some of these on import."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


def tracking_uri() -> str:
    # Under `dvc exp run --temp`, the working folder is a throwaway copy and DVC_ROOT the study.
    root = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    uri = os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    path = uri.removeprefix("sqlite:///")
    if path == uri or Path(path).is_absolute():
        return uri
    return f"sqlite:///{quote(str(root))}/{path}"


def sqlite_file(uri: str) -> Path | None:
    path = uri.removeprefix("sqlite:///")
    return None if path == uri else Path(unquote(path.partition("?")[0]))


def without_password(text: str) -> str:
    return re.sub(r"://[^/@\s]+@", "://", text)


def as_params(values: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested params under dotted keys, as text."""
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= as_params(value, f"{prefix}{key}.")
        else:  # A live run's tuples must read as the lists of its result file.
            flat[prefix + key] = str(json.loads(json.dumps(value)))[:MAX_PARAM_LENGTH]
    return flat


class Clock:
    """When a point was reached, by the time spent training.

    The UI plots against time, and points are sent in batches, or long after the run.
    """

    def __init__(self) -> None:
        self.seconds, self.tokens = time.time(), 0.0

    def moment(self, point: Point) -> int:
        """In milliseconds. Each step adds one, which orders the points that took no time."""
        if "tokens_per_second" in point:
            self.seconds += (point["tokens"] - self.tokens) / point["tokens_per_second"]
            self.tokens = point["tokens"]
        return int(1000 * self.seconds + point["step"])


class Store:
    """One experiment. A run's `fingerprint` tag says which params, code and data made it."""

    def __init__(self, experiment: str) -> None:
        configure_mlflow()
        from mlflow import MlflowClient  # Imported late: training does without, if not live.

        self.uri = tracking_uri()
        self._clocks: dict[str, Clock] = defaultdict(Clock)
        # Processes that create one SQLite file at once leave it broken.
        lock = FileLock(Path(os.environ.get("DVC_ROOT", ".")) / "mlflow.db.lock")
        with lock if self.uri.startswith("sqlite:") else nullcontext():
            _create_whole(self.uri)
            self.client = MlflowClient(self.uri)
            found = self.client.get_experiment_by_name(experiment)
            if found is not None and found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            self.experiment = (
                found.experiment_id if found else self.client.create_experiment(experiment)
            )

    @property
    def public_uri(self) -> str:
        return without_password(self.uri)

    def search(self, condition: str = "") -> list["Run"]:
        runs: list[Run] = []
        token = None
        while True:  # A page may be empty and still have others after it.
            page = self.client.search_runs([self.experiment], condition, page_token=token)
            runs += page
            if not (token := page.token):
                return runs

    def begin(self, about: dict[str, Any]) -> str:
        """Start the run that a result's `about` describes, in place of any earlier try at it."""
        for earlier in self.search(f"tags.fingerprint = '{about['fingerprint']}'"):
            if earlier.info.status == "RUNNING":
                self.end(earlier.info.run_id, "KILLED")
            self.client.delete_run(earlier.info.run_id)
        tags = {key: str(about[key]) for key in ("fingerprint", "kind", "stage", "variant", "seed")}
        tags |= {key: str(value) for key, value in ProcessName.own()._asdict().items()}
        tags |= _origin_tags(about.get("origin", {})) | {"recent": "true"}
        tags["order"] = f"1 {about['name']}"  # On top of the page, until `sync` places it.
        run_id = self.client.create_run(self.experiment, None, tags, about["name"]).info.run_id
        self.log_params(run_id, as_params(about["params"]))
        return run_id

    def log_params(self, run_id: str, params: dict[str, str]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(run_id, params=[Param(*item) for item in params.items()])

    def retag(self, run: "Run", tags: dict[str, str | None]) -> None:
        """None removes a tag."""
        from mlflow.entities import RunTag

        changed = {key: value for key, value in tags.items() if run.data.tags.get(key) != value}
        for key in [key for key, value in changed.items() if value is None]:
            self.client.delete_tag(run.info.run_id, key)
        if added := [RunTag(key, value) for key, value in changed.items() if value is not None]:
            self.client.log_batch(run.info.run_id, tags=added)

    def log(self, run_id: str, points: list[Point]) -> None:
        from mlflow.entities import Metric

        metrics = []
        for point in points:
            step, moment = int(point["step"]), self._clocks[run_id].moment(point)
            metrics += [Metric(n, value, moment, step) for n, value in point.items() if n != "step"]
        self.client.log_batch(run_id, metrics)

    def end(self, run_id: str, status: str) -> None:
        self.client.set_terminated(run_id, status)


def _origin_tags(origin: dict[str, str]) -> dict[str, str]:
    """MLflow's own tag gets the whole commit, and ours is short enough for a column."""
    if commit := origin.get("commit"):
        return origin | {"commit": commit[:7], "mlflow.source.git.commit": commit}
    return origin


def _create_whole(uri: str) -> None:
    """Make a new SQLite store aside: one that is killed among its migrations never opens again."""
    from mlflow import MlflowClient

    if (path := sqlite_file(uri)) is None or path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in path.parent.glob(f"{glob.escape(path.name)}.partial*"):
        left.unlink()
    MlflowClient(f"sqlite:///{quote(str(path))}.partial").search_experiments()
    Path(f"{path}.partial").rename(path)


@contextmanager
def open_store(experiment: str) -> Iterator[Store]:
    try:
        yield Store(experiment)
    except Exception as error:  # MLflow's, the database's and the network's share no base class.
        problem = f"cannot use the MLflow store at {tracking_uri()}: {error}"
        raise InputError(without_password(problem)) from None
