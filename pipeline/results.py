"""The results that the grids of params.yaml call for."""

from lpcsm.config.grid import Ablation, CmsGrid, Subgrid, Tasks
from lpcsm.config.references import Models
from lpcsm.results import Results, list_runs, read_results
from pipeline.stage import Stage


def current_results(stage: Stage) -> Results:
    ablation, recall = stage.param("ablation", Ablation), stage.param("recall.grid", Subgrid)
    cms, tasks = stage.param("cms.grid", CmsGrid), stage.param("tasks", Tasks)
    references = stage.param("references.models", Models)
    return read_results(list_runs(ablation, recall, cms, tasks, references))
