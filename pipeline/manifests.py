"""The files under `data/code/` that stages depend on, in place of lists of source files.

`data/code/MODULE/VARIANT.json` holds the hash of all that `pipeline/MODULE.py` imports, and of the
variant's mixers. A task's has the task's name before the variant's.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lpcsm import plugins
from lpcsm.code_hashes import CodeHasher, Hashes
from lpcsm.config.variants import model_of
from lpcsm.layout import BASE, MANIFESTS


def listed(stages: dict[str, Any], params: dict[str, Any]) -> Iterator[Path]:
    """Every manifest that dvc.yaml could name under these params."""
    deps = {dep for stage in stages.values() for dep in stage.get("deps", [])}
    for dep in sorted(dep for dep in deps if Path(dep).is_relative_to(MANIFESTS)):
        for task in params["tasks"]["use"] if "${item.task}" in dep else [""]:
            for variant in params["ablation"]["variants"] if "${item.variant}" in dep else [""]:
                yield Path(dep.replace("${item.task}", task).replace("${item.variant}", variant))


def contents(manifest: Path, params: dict[str, Any], hasher: CodeHasher) -> Hashes:
    module, *names = manifest.relative_to(MANIFESTS).with_suffix("").parts
    files, sizing = [Path("pipeline/__main__.py"), Path(f"pipeline/{module}.py")], {}
    tasks = [plugins.find("tasks", task) for task in names[:-1]]
    if module == "report":
        files += [plugins.find("tasks", task) for task in params["tasks"]["use"]]
    if names:
        configs = [model_of(params, names[-1])]
        if module in ("train", "tune") and configs[0].match_size != "none":
            configs.append(model_of(params, BASE))
            sizing[f"the size of {BASE}"] = configs[1].model_dump_json()
        parts = (name for each in configs for name in each.part_names)
        files += [plugins.find("mixers", name) for name in parts]
    # A task's section of the report is no part of its evaluation.
    return hasher.closure(files + tasks, dict.fromkeys(tasks, "section")) | sizing
