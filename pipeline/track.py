"""Log to MLflow whatever it lacks: probes, runs restored from a cache, runs not tracked live."""

import csv
import hashlib
from pathlib import Path

from lpcsm.config.tracking import Tracking
from lpcsm.files import read_json, write_json
from lpcsm.layout import BASE, SCRATCH, Run
from lpcsm.origin import origin
from lpcsm.results import Result
from lpcsm.tracking.store import open_store, sqlite_file, tracking_uri
from lpcsm.tracking.sync import sync
from pipeline.results import current_results
from pipeline.stage import Stage

SYNCED = SCRATCH / "track.synced"


def run(stage: Stage) -> None:
    results = current_results(stage) | {"claims": [_verdicts(Path("reports/claims.csv"))]}
    experiment, logged = stage.param("tracking", Tracking).experiment, 0
    digest = hashlib.sha256(repr([experiment, results]).encode()).hexdigest()
    # Importing mlflow would take most of a run with nothing to do.
    if not (SYNCED.exists() and _store_state() and read_json(SYNCED) == [digest, _store_state()]):
        with open_store(experiment) as store:
            logged = sync(store, results, origin())
        write_json(SYNCED, [digest, _store_state()])
    print(f"MLflow is up to date ({logged} runs added). `lpcsm ui` shows it.")


def _store_state() -> str:
    """Changes whenever a SQLite store does. Of a server, nothing is known."""
    file = sqlite_file(tracking_uri())
    if file is None or not file.exists():
        return ""
    return f"{file} {file.stat().st_size} {file.stat().st_ctime_ns}"


def _verdicts(table: Path) -> Result:
    """One run for all claims: their verdicts as params, and their effects as metrics."""
    claims = list(csv.DictReader(table.read_text("utf-8").splitlines()))
    fingerprint = hashlib.sha256(table.read_bytes()).hexdigest()[:20]
    params = {"verdict": {claim["claim"]: claim["verdict"] for claim in claims}}
    about = Run("report", BASE, 0).about("claims", fingerprint, {})
    effects = [
        {"claim": claim["claim"], "estimate": column, "effect": float(claim[column])}
        for claim in claims
        for column in ("ours", "ci_low", "ci_high")
        if claim[column]
    ]
    return {
        "about": about | {"name": "claims", "params": params},
        "shape": {"keys": ["claim", "estimate"], "measures": ["effect"]},
        "rows": effects,
    }
