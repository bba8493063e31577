"""Log to MLflow whatever it lacks: probes, runs restored from a cache, runs not tracked live."""

from lpcsm.config.tracking import Tracking
from lpcsm.tracking.store import open_store
from lpcsm.tracking.sync import sync
from pipeline.results import current_results
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    results = current_results(stage)
    with open_store(stage.param("tracking", Tracking).experiment) as store:
        logged = sync(store, results)
    print(f"MLflow is up to date ({logged} runs added). `lpcsm ui` shows it.")
