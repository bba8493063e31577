"""What MLflow holds for a study."""

from urllib.parse import quote

from mlflow import MlflowClient


def store(study):
    return MlflowClient(f"sqlite:///{quote(str(study.root))}/mlflow.db")


def stored_runs(study):
    client = store(study)
    return client.search_runs([client.get_experiment_by_name("lpcsm").experiment_id])


def assert_in_step(study):
    """One finished, current run for each result file, with its figures; none is left running."""
    results = [study.read_json(path) for path in study.root.glob("data/results/*/*/*.json")]
    results = [result for result in results if result]  # A sweep that is off has none.
    runs = stored_runs(study)
    current = [run for run in runs if run.data.tags.get("current") == "true"]
    assert sorted(run.info.run_name for run in current) == sorted(
        ["claims", *(r["about"]["name"] for r in results)]
    )
    assert {run.info.status for run in current} == {"FINISHED"}
    assert "RUNNING" not in {run.info.status for run in runs}
    fingerprints = [run.data.tags["fingerprint"] for run in runs]
    assert len(set(fingerprints)) == len(fingerprints)
    by_name = {run.info.run_name: run for run in current}
    for result in results:
        if "final" in result:
            logged = by_name[result["about"]["name"]].data.metrics
            assert logged["final/val_loss"] == result["final"]["final/val_loss"]
    return by_name
