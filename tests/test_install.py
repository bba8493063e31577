"""A study made by a wheel, outside the checkout; and what `lpcsm plan` foresees."""

import re
import runpy
import sys
import zipfile
from types import SimpleNamespace

import pytest
from hatchling.builders.wheel import WheelBuilder
from samples import ROOT
from studies import StudyCopy


def planned(study):
    rows = re.findall(r"^\| +(\w+) \| +(\d+) \|", study.run("lpcsm", "plan"), re.MULTILINE)
    return {name: int(runs) for name, runs in rows}


def test_a_wheel_makes_a_study_whose_stages_follow_the_installed_code(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    outside, study = StudyCopy(tmp_path), StudyCopy(tmp_path / "my study")
    for each in (outside, study):
        each.env["PYTHONPATH"] = str(tmp_path / "installed")
    assert "installed" in outside.run(sys.executable, "-c", "import lpcsm; print(lpcsm.__file__)")
    outside.run("lpcsm", "init", "my study")
    assert "not an empty folder" in outside.run("lpcsm", "init", "my study", fails=True)
    study.run("lpcsm", "preset", "smoke")
    study.set({"tracking.live": False})
    assert "train_a@full-0" in study.repro("train_a@full-0")
    assert study.repro("train_a@full-0") == set()
    outside.edit("installed/lpcsm/ops/scan.py")
    assert study.repro("train_a@full-0") == {"train_a@full-0"}


@pytest.mark.parametrize("ignored", [False, True])
def test_a_study_inside_a_repository_belongs_to_it_unless_that_ignores_it(tmp_path, ignored):
    outer = StudyCopy(tmp_path / "outer")
    outer.root.mkdir()
    outer.run("git", "init")
    outer.append(".gitignore", "ml/\n" * ignored)
    outer.run("lpcsm", "init", "ml/study")
    outer.run("git", "add", ".")
    assert ("ml/study/params.yaml" in outer.run("git", "ls-files")) != ignored
    assert (outer.root / "ml/study/.git").exists() == ignored
    StudyCopy(outer.root / "ml/study").repro("check")


def test_the_plan_lists_what_would_rerun_and_runs_nothing(study):
    assert "Nothing would rerun" in study.run("lpcsm", "plan")
    study.set({"train.c.lr": 0.001})
    expected = ["budgets", "train_c", "probe_c", "train_recall", "probe_recall", "report"]
    expected += ["tune_c", "train_c_short_rows", "tune_recall"]
    assert planned(study) == dict.fromkeys(expected, 1)
    assert study.run("git", "status", "--short").split() == ["M", "params.yaml"]


def test_the_levels_command_numbers_a_variants_levels(finished):
    lines = finished.run("lpcsm", "levels", "--adapt").splitlines()
    assert [line.split()[-1] for line in lines[:5]] == [
        *("attention", "memory", "memory", "time)", "time)")
    ]
    assert "choose from full" in finished.run("lpcsm", "levels", "absent", fails=True)


@pytest.mark.parametrize(
    ("python", "system", "machine", "macos", "advice"),
    [
        ((3, 14), "Darwin", "arm64", "14.0", ""),
        ((3, 15), "Linux", "x86_64", "", "Python 3.11 to 3.14"),
        ((3, 12), "Darwin", "x86_64", "15.1", "Intel Macs"),
        ((3, 12), "Darwin", "arm64", "13.6", "macOS 14"),
    ],
)
def test_an_unsupported_platform_is_named(python, system, machine, macos, advice):
    script = runpy.run_path(ROOT / "scripts/check_platform.py")["problem"]
    script.__globals__["sys"] = SimpleNamespace(version_info=python)
    script.__globals__["platform"] = SimpleNamespace(
        system=lambda: system,
        machine=lambda: machine,
        mac_ver=lambda: [macos],
        libc_ver=lambda: ("", ""),
    )
    assert advice in script()
    assert bool(script()) == bool(advice)
