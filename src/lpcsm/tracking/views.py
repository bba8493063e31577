"""The pages that `lpcsm ui` links to, as views that MLflow keeps in the experiment's tags."""

import json

from lpcsm.tracking.store import Store

# Each column, with its width in pixels.
SHARED_COLUMNS = {
    "tags.`experiment`": 110,
    "tags.`current`": 80,
    "tags.`preset`": 80,
    "tags.`commit`": 90,
}
RECALL_COLUMNS = {"metrics.`recall/exact`": 110, "metrics.`recall/gain`": 110}
SETTINGS_COLUMNS = {"tags.`differs`": 190, "params.`train.lr`": 80}
VIEWS = {
    "train": SETTINGS_COLUMNS | {"metrics.`final/val_loss`": 120} | RECALL_COLUMNS | SHARED_COLUMNS,
    "probe": SETTINGS_COLUMNS | RECALL_COLUMNS | SHARED_COLUMNS,
}


def save_view(store: Store, kind: str) -> str:
    """Return the page that shows the recent runs of this kind, with any that were swept on top."""
    columns = VIEWS[kind]
    view = {
        "searchFilter": f"tags.recent = 'true' and tags.kind = '{kind}'",
        "orderByKey": "tags.`swept`",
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
