"""Each claim, from results that are built to give it each of its verdicts."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest

from lpcsm.config.claims import Hypothesis
from lpcsm.config.verdicts import Verdicts
from lpcsm.paper_claims import PAPER_CLAIMS, Arm
from lpcsm.reporting.claims_section import claims_section
from lpcsm.reporting.comparison_section import compare
from lpcsm.reporting.tables import Tables
from lpcsm.reporting.verdicts import judge_claims

# Seeds differ far more than arms do, so only a paired comparison finds anything.
SEED_EFFECT, JITTER = np.array([0, 1, -1]), np.array([1, -1, 0])
PATH = {"path": "a CPU: plain", "resumed_differently": False}
OWN = {"mine": Hypothesis(variant="mine", control="full", stage="a", direction="lower")}
SIGNS = {name: claim.sign for name, claim in PAPER_CLAIMS.items()} | {"mine": -1}
ARMS = {arm for claim in PAPER_CLAIMS.values() for arm in (claim.first, claim.second)}
ARMS |= {Arm("a", "mine")}
RULES = Verdicts(budget_ratio=4)


def results(name, effect=0.0, noise=1e-4, short_effect=None, seeds=3):
    """Tables in which the claim `name` has that effect, and every other arm is like `full`."""
    claim = PAPER_CLAIMS.get(name)
    kind, changed = (claim.kind, claim.second) if claim else ("own", Arm("a", "mine"))
    runs, probe, continual = [], [], []
    for seed in range(seeds):
        change, usual = effect + noise * JITTER[seed], 4 + SEED_EFFECT[seed]
        for arm in sorted(ARMS):
            key, own = arm._asdict() | {"seed": seed}, change * (arm == changed)
            run = key | PATH | {"ratio_at_bound": 0.0, "val_loss_rise": 0.0, "parameters": 100}
            run |= {"tokens": 1, "length": 1, "source": "text"}
            runs.append(run | {"val_loss": usual + own * (kind not in ("probe", "frontier"))})
            if arm.stage == "a" and short_effect is not None:
                short = (short_effect - noise * JITTER[seed]) * (arm == changed)
                runs.append(run | {"stage": "a_short", "val_loss": usual + 1 + short})
            key |= {"condition": "standard", "identifiers": 1, "attention_reach": 64, "window": 32}
            for gap, gain in ((4, 2), (64, len(arm.variant)), (65, 1 + own * (kind == "probe"))):
                probe.append(key | {"gap": gap, "distance": gap + 20, "gain": gain, "key_ce": 4.0})
        cms = change * (kind == "frontier")
        points = [("start", 9, 9), ("single", 0, 1), ("single", 1, 0)]
        points += [("cms", cms, 1 + cms), ("cms", 1 + cms, cms)]
        for arm_kind, old, new in points:
            losses = {"general_loss": usual + old, "math_loss": usual + new}
            development = {n.replace("_", "_development_"): x for n, x in losses.items()}
            continual.append({"seed": seed, "kind": arm_kind} | losses | development)
    frames = {"continual_paths": [PATH], "runs": runs, "probe": probe, "continual": continual}
    return Tables(**{f.name: pd.DataFrame(frames.get(f.name)) for f in fields(Tables)})


def judged(name, tables, rules=RULES):
    return judge_claims(tables, OWN, rules).claims.set_index("claim").loc[name]


@pytest.mark.parametrize("name", SIGNS)
@pytest.mark.parametrize(
    ("effect", "noise", "verdict"),
    [
        (0.1, 1e-3, "supported"),
        (-0.1, 1e-3, "contradicted"),
        (0, 1e-3, "negligible"),
        (0.1, 0.1, "inconclusive"),
    ],
)
def test_every_claim_can_get_every_verdict(name, effect, noise, verdict):
    tables = results(name, SIGNS[name] * effect, noise)
    claim = judged(name, tables)
    assert (claim.verdict, claim.ours) == (verdict, pytest.approx(SIGNS[name] * effect))
    assert pd.isna(claim.seeds_needed) == (verdict != "inconclusive")
    assert bool(claim.would_take) == (verdict == "inconclusive")
    section = "\n".join(claims_section(judge_claims(tables, OWN, RULES).claims, RULES))
    assert verdict in next(line for line in section.splitlines() if line.startswith(f"| `{name}`:"))


def test_two_seeds_settle_nothing():
    claim = judged("mhc", results("mhc", 1, seeds=2))
    assert (claim.verdict, claim.reason) == ("inconclusive", "fewer than 3 seeds")


def test_an_interval_that_excludes_zero_is_not_enough_among_many_claims():
    claim = judged("mhc", results("mhc", 0.1, 0.02))
    assert claim.p_value < 0.05 < claim.p_adjusted == pytest.approx(12 * claim.p_value)
    assert claim.adjusted_low < 0 < claim.ci_low
    assert claim.verdict == "inconclusive"


def test_a_sure_effect_within_the_margin_is_supported():
    claim = judged("mhc", results("mhc", 0.005))
    assert claim.ci_high < claim.margin
    assert claim.verdict == "supported"


def test_effects_are_given_as_shares_beside_the_papers():
    mhc, slow = (judged(n, results(n, 0.012, 0.004)) for n in ("mhc", "slow_memory"))
    assert (mhc.share, mhc.paper_share) == pytest.approx((0.003, 0.198), abs=3e-4)
    assert (mhc.excludes_paper, slow.excludes_paper) == (True, False)


def test_a_margin_is_in_the_claims_measure_and_at_most_half_the_papers_effect():
    tables, rules = results("mhc"), Verdicts(budget_ratio=4, margins={"ont": 0.3, "mhc": 9})
    margins = judge_claims(tables, {}, rules).claims.set_index("claim").margin
    assert margins[["stop_head", "slow_memory", "ont", "mhc"]].tolist() == pytest.approx(
        [0.005 * 4, 0.0016 * 4, 0.3, 0.198 * 2], rel=0.01
    )


@pytest.mark.parametrize("name", ["mhc", "mine"])
@pytest.mark.parametrize(
    ("short", "noise", "word"),
    [(0.5, 1e-3, "shrinks"), (0.01, 1e-3, "grows"), (0.11, 5e-3, "no change shown")],
)
def test_the_larger_budget_decides_and_a_trend_needs_its_own_test(name, short, noise, word):
    claim = judged(name, results(name, SIGNS[name] * 0.1, noise, SIGNS[name] * short))
    assert (claim.verdict, claim.with_budget) == ("supported", word)


def test_a_missing_arm_is_named():
    tables = results("mhc")
    tables = replace(tables, runs=tables.runs.query("variant != 'no_ont'"))
    assert judged("ont", tables).reason == "no_ont has no result in stage a"


def test_a_ratio_at_its_bound_is_no_test_of_adapting():
    tables = results("adaptive_control", 0.1)
    tables.runs["ratio_at_bound"] = 0.9
    assert judged("adaptive_control", tables).verdict == "inconclusive"


def test_one_diverging_run_contradicts_stability():
    tables = results("long_context", -0.1)
    diverged = tables.runs.eval("stage == 'c' and variant == 'full' and seed == 1")
    tables.runs.loc[diverged, "val_loss_rise"] = 0.2
    claim = judged("long_context", tables)
    assert (claim.verdict, claim.reason[:20]) == ("contradicted", "1 of 3 runs diverged")


@pytest.mark.parametrize("name", ["probe_stage_c", "probe_ont", "probe_predictive_coding"])
@pytest.mark.parametrize("effect", [0, 0.1])
def test_a_probe_claim_needs_recall_inside_one_window(name, effect):
    tables = results(name, effect)
    tables.probe.loc[tables.probe.eval("gap == 4 and variant == 'full'"), "gain"] = 0
    claim = judged(name, tables)
    assert (claim.verdict, claim.reason) == ("inconclusive", "untestable at this size")
    tables.probe["distance"] += 10
    assert judged(name, tables).reason == "no gap puts the identifier inside one window"


def test_an_arm_that_is_best_only_on_the_reported_text_is_not_picked():
    tables = results("cms_frontier", 0.1)
    lucky = tables.continual.query("kind == 'start'").assign(
        kind="cms", general_loss=0, math_loss=0
    )
    tables = replace(tables, continual=pd.concat([tables.continual, lucky]))
    assert judged("cms_frontier", tables).ours == pytest.approx(0.1)


def test_a_comparison_says_how_two_studies_disagree():
    def claims(*rows):
        return pd.DataFrame(rows, columns=["claim", "verdict", "share", "share_low", "share_high"])

    quiet = ("negligible", 0, -0.001, 0.001)
    there = claims(*((name, *quiet) for name in ("same", "apart", "undecided", "finer", "gone")))
    here = claims(
        ("same", *quiet),
        ("apart", "supported", 0.02, 0.01, 0.03),
        ("undecided", "inconclusive", 0, -0.02, 0.02),
        ("finer", "supported", 0.001, 0.0005, 0.0015),
        ("new", *quiet),
    )
    _, summary, table = compare(here, there, "quick")
    assert "another verdict on 3 of these 4 claims" in summary
    assert [line.split(" | ")[-1][:8] for line in table.splitlines()[2:]] == [
        "no |",
        "**yes**:",
        "only one",
        "**in the",
    ]
    assert "n/a" in compare(here, there[["claim", "verdict"]], "0.1.0")[-1]
