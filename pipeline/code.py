"""Write a manifest of code, which the many cells of a grid depend on in place of every file."""

from lpcsm.files import write_json
from pipeline.stage import MANIFESTS, Stage


def run(stage: Stage) -> None:
    manifest = MANIFESTS / f"{stage.name.removeprefix('code_')}.json"
    write_json(manifest, stage.listed_code | stage.inputs)
