"""The docs, followed as they are written."""

import json
import re
import shutil
import sys
from itertools import product

import pandas as pd
import pytest
from pydantic import BaseModel
from samples import ROOT, prose
from stores import assert_in_step

from lpcsm.config.base import read_yaml
from lpcsm.config.study import Study
from lpcsm.config.verdicts import Verdicts
from lpcsm.reporting.reference_cms_section import judge_arms

GUIDES = {
    guide.partition("\n")[0]: guide
    for guide in (ROOT / "docs/guides.md").read_text().split("\n## ")[1:]
}


def follow(study, page):
    """Run each block; write one that opens with a file's name; set the params in other YAML."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if named := re.match(r"# (\S+\.\w+)\n", block):
            (study.root / named[1]).parent.mkdir(exist_ok=True)
            (study.root / named[1]).write_text(block)
        elif language == "yaml":
            (study.root.parent / "block.yaml").write_text(block)
            study.set(dict(dotted(read_yaml(study.root.parent / "block.yaml"))))
        else:
            study.run(*{"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language], block)


def dotted(params, prefix=""):
    for key, value in params.items():
        if key in ("data", "ablation", "variants", "runtime"):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


LEFT_BEHIND = {
    "Use your own corpus": ("data/tokens/math/about.json", "my-texts"),
    "Add a variant": ("data/results/train/a/short_window-0.json", '"window": 8'),
    "Add a mixer, a task and a claim": ("reports/claims.csv", "attention_matters"),
    "Sweep a param": ("data/results/train/recall/full-0.json", '"lr": 0.03'),
    "Share results": ("../lpcsm-remote/files/md5/*/*.dir", "relpath"),
    "Run on several GPUs": ("data/results/train/a/full-0.json", '"processes": 2'),
}


@pytest.mark.parametrize("title", GUIDES)
def test_a_guide_works(study, title):
    (study.root / "my-texts").mkdir()
    lines = (json.dumps({"body": text}) + "\n" for text in prose())
    (study.root / "my-texts/one.jsonl").write_text("".join(lines))
    follow(study, GUIDES[title])
    pattern, expected = LEFT_BEHIND[title]
    assert expected in next(study.root.glob(pattern)).read_text()
    if "claim" in title:
        report, runs = (study.root / "reports/report.md").read_text(), assert_in_step(study)
        assert all(x in report for x in ("`averaging`", "## Task `top_k`", "`attention_matters`"))
        assert "'span': 8" in runs["a/averaging-0"].data.params["model.mixer"]
        assert "accuracy" in runs["top_k/a/averaging-0"].data.metrics
        assert "verdict.attention_matters" in runs["claims"].data.params
        study.run("lpcsm", "generate", "data/models/a/averaging-0.safetensors", "--max-tokens", "3")
        study.append("tasks/top_k.py", "def section(rows, folder):\n    return ['Of my own.']\n")
        assert study.repro("report") == {"report"}
        assert "Of my own." in (study.root / "reports/report.md").read_text()


def test_the_page_on_using_a_model_works(study):
    shutil.copy(ROOT / "README.md", study.root)
    study.env |= {"HF_HOME": str(study.root.parent / "hf"), "HF_HUB_OFFLINE": "1"}
    follow(study, (ROOT / "docs/using.md").read_text().replace("sparse-0", "full-0"))
    assert (study.root / "inspect.html").exists()


def test_the_readmes_figures_are_those_published():
    folder, readme = ROOT / "reports/published", (ROOT / "README.md").read_text()
    runs, probe, claims = (
        pd.read_csv(folder / f"desk/{name}.csv") for name in ("runs", "probe", "claims")
    )
    asked = probe.query("stage == 'recall' and condition == 'standard' and identifiers == 1")
    exact, state = (asked.pivot_table(n, "variant", "gap") for n in ("exact_match", "state_bytes"))
    losses = runs.query("stage == 'a'").pivot_table("val_loss", "seed", "variant").dropna().mean()
    expected = [
        losses.map("{:.3f}".format),
        *(exact[gap].map("{:.0%}".format) for gap in (4, 128, 4096)),
        (state[4096] / 1e6).map("{:.2f} MB".format),
    ]
    shown = re.findall(r"^\| [A-Z][^|]+\| (\d.*) \|$", readme, re.MULTILINE)
    columns = ["sparse", "full", "transformer", "window_only", "mamba2"]
    assert shown == [" | ".join(row[columns]) for row in expected]
    assert f"Mamba-2 is {losses.full - losses.mamba2:.3f} nats better" in readme
    far = probe.query("gap == 1048576")
    assert f"recalls {far.exact_match @ far.prompts:.0f} of {far.prompts.sum()} values" in readme
    assert f"with {far.state_bytes.max() / 1e6:.0f} MB of state" in readme
    tokens = runs.groupby("stage").tokens.max()
    assert f"on {tokens.recall / 1e6:.1f}M further tokens" in readme

    assert f"At {runs.parameters[0] / 1e6:.1f}M parameters and {tokens.a:,} tokens" in readme
    assert all(f"{n} {verdict}" in readme for verdict, n in claims.verdict.value_counts().items())
    claims = claims.set_index("claim")
    mhc = claims.loc["mhc"]
    assert f"our loss by {mhc.share:.2%}, and the paper's by {mhc.paper_share:.0%}" in readme
    assert mhc.ours_short < 0
    assert list(claims.verdict[["mhc", "cms_frontier"]]) == ["supported", "contradicted"]
    parts = ["slow_memory", "predictive_coding", "ont", "stop_head", "adaptive_control"]
    assert set(claims.verdict[parts]) == {"negligible"}

    bench = pd.read_json(folder / "bench/bench.json")
    rates = bench.pivot_table("train_tokens_per_second", "model", "length")
    for length, rate in rates.items():
        pairs = product([rate.full, rate["sparse"]], [rate.window_only, rate.transformer])
        assert f"| {length:,} | {' | '.join(f'{a / b:.2f}×' for a, b in pairs)} |" in readme
    assert f"at {bench.parameters[0] / 1e6:.1f}M parameters" in readme
    assert set(rates.drop(["full", "sparse"]).idxmax()) == {"window_only"}

    cms = pd.read_csv(folder / "pretrained/reference_cms.csv")
    assert f"on {cms.document.nunique()} documents of {cms.tokens.max():,} tokens" in readme
    judged = judge_arms(cms, Verdicts(budget_ratio=4)).set_index(["arm", "control"])
    assert judged.verdict["512 1024 2048", "none"] == "negligible"


@pytest.mark.parametrize("preset", ["quick", "desk", "recall", "pretrained"])
def test_the_published_params_are_the_presets(preset):
    published = Study.read(ROOT / f"reports/published/{preset}/params.yaml")
    assert published == Study.read(ROOT / f"pipeline/presets/{preset}.yaml")


def keys(schema):
    for name, field in schema.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys(field.annotation)


def test_every_param_is_in_the_docs():
    page = (ROOT / "docs/params.md").read_text()
    sections = Study.model_fields
    assert [k for k in keys(Study) if k not in sections and not re.search(rf"[`.]{k}`", page)] == []


def test_every_link_and_module_in_the_docs_exists():
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), (path, target)
    for module in re.findall(r"`([\w/]+/\w+\.py)`", (ROOT / "docs/model.md").read_text()):
        assert (ROOT / "src/lpcsm" / module).exists() or (ROOT / module).exists(), module
