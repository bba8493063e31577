import copy
import random
import re
import shutil

import pytest
from dvc.utils.hydra import apply_overrides
from dvc.utils.serialize import load_yaml
from samples import ROOT

from lpcsm.cli import main
from lpcsm.config.base import read_yaml, validate
from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.presets import render

PRESETS = ROOT / "pipeline/presets"
QUICK = (PRESETS / "quick.yaml").read_text()
VALUES = read_yaml(PRESETS / "quick.yaml")
CLAIM = {"variant": "no_mhc", "control": "full", "stage": "a", "direction": "lower"}


def edited(key, value):
    params = section = copy.deepcopy(VALUES)
    *path, last = key.split("/")
    for part in path:
        section = section[part]
    section[last] = value
    return params


def keys(section, prefix=""):
    for name, value in section.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from keys(value, f"{prefix}{name}/")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + QUICK.encode(),
        QUICK.replace("\n", "\r\n").encode(),
        QUICK.replace("lr: 0.02", "lr: 2e-2").replace("32768", "3.2768e4").encode(),
        QUICK.replace("32768", "32_768").encode(),
        QUICK.encode("utf-16"),
    ],
    ids=["bom", "crlf", "exponents", "underscores", "utf-16"],
)
def test_params_as_people_save_them(tmp_path, content):
    (tmp_path / "params.yaml").write_bytes(content)
    assert Study.read(tmp_path / "params.yaml") == validate(Study, VALUES)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train/b/lrr", 0.1, "train.b.lrr: unknown key"),
        ("train/a/lr", float("nan"), "train.a.lr"),
        ("train/a/tokens", 1.5, "train.a.tokens"),
        ("train/a/length", 100, "train.a: batch_tokens must be a multiple of length"),
        ("model/blocks", True, "model.blocks"),
        ("model/heads", 3, "model: width must be a multiple"),
        ("ablation/seeds", [], "ablation.seeds"),
        ("ablation/seeds", [1, 1], "ablation.seeds: has a repeated entry"),
        ("ablation/seeds", list(range(999)), "at most 1000"),
        ("ablation/variants/v1.5", {}, "ablation.variants.v1.5"),
        ("ablation/variants/a;ls", {}, "ablation.variants.a;ls"),
        ("ablation/variants/mine", {"mch": False}, "ablation.variants.mine.mch: unknown key"),
        ("ablation/variants/mine", {"mixer": "absent"}, "there is no mixers/absent.py"),
        ("ablation/variants/mine", {"mixer": []}, "ablation.variants.mine.mixer"),
        ("ablation/variants/mine", {"lr": -1}, "ablation.variants.mine.lr"),
        ("ablation/variants/mine", {"lr": {"d": 1}}, "ablation.variants.mine.lr: 'd'"),
        ("ablation/variants/mine", {"tokens": 9}, "ablation.variants.mine.tokens: unknown key"),
        ("train/a/lr", "best", "train.a.lr: should be a number above 0, or `tune`"),
        ("train/meta/lr", "tune", "train.meta.lr must be a number"),
        ("verdicts/margins", {"mch": 1}, "verdicts.margins.mch: no claim"),
        ("verdicts/budget_ratio", 2, "verdicts.budget_ratio"),
        ("claims/mhc", CLAIM, "claims.mhc: one of the papers' claims"),
        ("tasks/use", {"probe": {}}, "tasks.use.probe"),
        ("claims/mine", CLAIM | {"stage": "b"}, "claims.mine: the grids give `no_mhc` no val_loss"),
        ("claims/mine", CLAIM | {"measure": "absent.score"}, "claims.mine"),
        ("ablation/continued", ["full", "absent"], "absent"),
    ],
)
def test_a_bad_param_is_named(key, value, message):
    with pytest.raises(InputError, match=re.escape(message)):
        validate(Study, edited(key, value))


def test_any_value_at_any_key_is_accepted_or_named():
    dice = random.Random(0)
    values = [None, True, -1, 0, 3, 0.5, 1e300, 10**30, float("inf"), "", "x", [], [0], {}, {1: 2}]
    for key in keys(VALUES):
        for value in dice.sample(values, 6):
            try:
                validate(Study, edited(key, value))
            except InputError as error:
                assert any(part in str(error) for part in key.split("/")), (key, value)


@pytest.mark.parametrize("content", ["a: 1\na: 2", "a: [", "", "- 1", "a:\n\tb: 1"])
def test_broken_yaml_is_refused(tmp_path, content):
    (tmp_path / "params.yaml").write_text(content)
    with pytest.raises(InputError, match=r"params\.yaml"):
        Study.read(tmp_path / "params.yaml")


def test_switching_presets_never_loses_an_edit(tmp_path, monkeypatch):
    shutil.copytree(PRESETS, tmp_path / "pipeline/presets")
    (tmp_path / "dvc.yaml").touch()
    monkeypatch.chdir(tmp_path / "pipeline")
    params = tmp_path / "params.yaml"
    for edit in ("# first\n", "", "# second\n"):
        params.write_text(QUICK + edit)
        main(["preset", "smoke"])
        assert params.read_bytes() == render(PRESETS / "smoke.yaml").encode()
    kept = [path.read_text() for path in sorted(tmp_path.glob("*.bak"))]
    assert kept == [QUICK + "# first\n", QUICK + "# second\n"]
    with pytest.raises(SystemExit, match="choose from desk, paper, pretrained, quick"):
        main(["preset", "../params"])


@pytest.mark.parametrize("name", ["smoke", "recall", "small", "paper"])
def test_a_preset_becomes_a_whole_commented_file(name, tmp_path):
    (tmp_path / "params.yaml").write_text(text := render(PRESETS / f"{name}.yaml"))
    assert text.startswith(f"# {name}:")
    assert "# Tokens between writes to the slow memory." in text
    assert read_yaml(tmp_path / "params.yaml").keys() == VALUES.keys()
    assert Study.read(tmp_path / "params.yaml") == Study.read(PRESETS / f"{name}.yaml")


@pytest.mark.parametrize(
    "content", ["extends: own", "extends: absent", "extends: quick\nwithout: [a.b]"]
)
def test_a_preset_that_cannot_be_built_is_named(tmp_path, content):
    (tmp_path / "quick.yaml").write_text(QUICK)
    (tmp_path / "own.yaml").write_text(content)
    with pytest.raises(InputError, match=r"own\.yaml"):
        render(tmp_path / "own.yaml")


@pytest.mark.parametrize(
    "preset", sorted(ROOT.glob("pipeline/presets/*.yaml")), ids=lambda p: p.stem
)
def test_dvc_can_set_a_param_of_any_preset_and_read_the_file_again(preset, tmp_path):
    (params := tmp_path / "params.yaml").write_text(render(preset))
    apply_overrides(params, ["train.c.lr=0.003"])
    assert load_yaml(params)["train"]["c"]["lr"] == Study.read(params).train.c.lr == 0.003
    assert params.read_text().startswith(f"# {preset.stem}:")
