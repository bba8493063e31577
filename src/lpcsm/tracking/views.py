"""The pages that `lpcsm ui` links to, as views that MLflow keeps in the experiment's tags."""

import json

from lpcsm.tracking.store import Store

# Each column, with its width in pixels. Figures come first, as a side panel may hide the rest.
PROBE_COLUMNS = {
    "metrics.`recall/exact`": 100,
    "metrics.`recall/gain`": 100,
    "params.`train.lr`": 80,
    "tags.`differs`": 200,
    "tags.`experiment`": 110,
    "tags.`current`": 80,
    "tags.`preset`": 80,
    "tags.`commit`": 90,
}
VIEWS = {"train": {"metrics.`final/val_loss`": 115} | PROBE_COLUMNS, "probe": PROBE_COLUMNS}


def save_view(store: Store, kind: str) -> str:
    """Return the page that shows the recent runs of this kind by name, namesakes first."""
    columns = VIEWS[kind]
    view = {
        "searchFilter": f"tags.recent = 'true' and tags.kind = '{kind}'",
        "orderByKey": "tags.`order`",
        "orderByAsc": True,
        "selectedColumns": list(columns),
        "columnOrder": list(columns),
        "columnWidths": columns,
    }
    key = f"lpcsm-{kind}"
    tag = f"mlflow.sharedViewState.{key}"
    store.client.set_experiment_tag(store.experiment, tag, json.dumps(view))
    # Without the workflow's type, the UI opens on a page about generative AI, which has no runs.
    query = f"workflowType=machine_learning&viewStateShareKey={key}"
    return f"/#/experiments/{store.experiment}/runs?{query}"
