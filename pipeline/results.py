"""The results that the grids of params.yaml call for."""

from lpcsm.config.grid import Ablation, CmsGrid, Subgrid
from lpcsm.results import Results, list_runs, read_results
from pipeline.stage import Stage


def current_results(stage: Stage) -> Results:
    ablation, recall = stage.param("ablation", Ablation), stage.param("recall.grid", Subgrid)
    return read_results(list_runs(ablation, recall, stage.param("cms.grid", CmsGrid)))
