"""dvc.yaml must list the code that each stage imports, or an edit would leave a stale result."""

import ast
import subprocess
import sys

import pytest
from samples import ROOT

from lpcsm.config.base import read_yaml

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]

# These read params, name files and watch runs; they compute no result.
PLUMBING = (
    "pipeline/scratch.py",
    "pipeline/stage.py",
    "src/lpcsm/config/base.py",
    "src/lpcsm/config/tracking.py",
    "src/lpcsm/config/runtime.py",
    "src/lpcsm/errors.py",
    "src/lpcsm/files.py",
    "src/lpcsm/layout.py",
    "src/lpcsm/processes.py",
    "src/lpcsm/tracking",
    "src/lpcsm/usage.py",
    "src/lpcsm/workers.py",
)


def imported_files(file, found):
    found.add(file)
    for node in ast.walk(ast.parse((ROOT / file).read_text())):
        names = [alias.name for alias in getattr(node, "names", []) if isinstance(alias, ast.alias)]
        if isinstance(node, ast.ImportFrom):
            names = [node.module, *(f"{node.module}.{name}" for name in names)]
        for name in names:
            path = ("src/" if name.startswith("lpcsm") else "") + name.replace(".", "/") + ".py"
            if (ROOT / path).exists() and path not in found:
                imported_files(path, found)
    return found


def listed_code(name):
    code = []
    for dep in STAGES[name]["deps"]:
        if dep.startswith("data/code/"):
            code += listed_code("code_" + dep.removeprefix("data/code/").removesuffix(".json"))
        elif dep.startswith(("src/", "pipeline/")) and dep != "pipeline/code.py":
            code.append(dep)
    return code


@pytest.mark.parametrize(
    "name",
    [n for n, stage in STAGES.items() if not stage.get("always_changed") and n[:5] != "code_"],
)
def test_a_stage_lists_the_code_it_imports_and_no_other(name):
    used, listed = imported_files(f"pipeline/{name.partition('_')[0]}.py", set()), listed_code(name)
    assert [file for file in used if not file.startswith((*listed, *PLUMBING))] == []
    assert [dep for dep in listed if not any(file.startswith(dep) for file in used)] == []


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("lpcsm.model.checkpoint", "dvc mlflow datasets"),
        ("pipeline.train", "dvc mlflow datasets"),
        ("pipeline.report", "torch"),
        ("pipeline.check", "torch datasets"),
        ("lpcsm.cli", "torch numpy pydantic"),
    ],
)
def test_slow_or_optional_libraries_stay_unimported(module, absent):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not set(absent.split()) & set(loaded)
