"""What a release stored must open in every later one. Add files to `released/`; never redo them."""

import json
import re
from textwrap import dedent

import pandas as pd
import pytest
from ruamel.yaml import YAML
from safetensors.torch import load_file
from samples import RELEASED, ROOT
from torch.testing import assert_close

import lpcsm
from lpcsm.cli import main
from lpcsm.files import write_json
from lpcsm.model.checkpoint import FORMAT

TEXT = "We hold these truths: x² ≥ 0,\n\tand 1776 is past."


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("format-*.safetensors")), ids=lambda p: p.stem
)
def test_a_released_checkpoint_gives_the_same_logits(path):
    model, expected = lpcsm.load(path).double(), load_file(path.with_suffix(".logits"))
    assert model.tokenizer.encode(TEXT) == expected["tokens"][0].tolist()
    logits = model(expected["tokens"]).logits[..., ::16]
    assert_close(logits, expected["logits"], rtol=0, atol=1e-9)


def test_this_format_has_its_checkpoints():
    assert list(RELEASED.glob(f"format-{FORMAT}-*.safetensors"))


def merged(params, additions):
    for key, value in additions.items():
        params[key] = merged(params[key], value) if key in params else value
    return params


def test_a_released_study_gives_a_report_after_the_changelogs_steps(tmp_path, monkeypatch):
    main(["init", str(tmp_path)])
    monkeypatch.chdir(tmp_path)
    yaml, changelog = YAML(typ="safe", pure=True), (ROOT / "CHANGELOG.md").read_text()
    additions = yaml.load(dedent(re.search(r"```yaml\n(.*?)```", changelog, re.DOTALL)[1]))
    params = merged(yaml.load(RELEASED / "format-1-params.yaml"), additions)
    yaml.dump(params, tmp_path / "params.yaml")
    results = json.loads((RELEASED / "format-1-results.json").read_text())
    for name, result in results.items():
        write_json(tmp_path / name, result)

    main(["report", "--stale"])
    losses = pd.read_csv("reports/partial/runs.csv").set_index("checkpoint").val_loss
    trained = [result for result in results.values() if result["about"]["kind"] == "train"]
    assert losses.to_dict() == pytest.approx(
        {x["about"]["params"]["checkpoint"]: x["final"]["final/val_loss"] for x in trained}
    )
    assert len(pd.read_csv("reports/partial/probe.csv")) == sum(
        len(result["rows"]) for result in results.values() if result["about"]["kind"] == "probe"
    )
