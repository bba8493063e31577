from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lpcsm.config.claims import Hypothesis
from lpcsm.reporting.claims import Evidence, decide, judge_claims
from lpcsm.reporting.markup import as_page, escape, table
from lpcsm.reporting.statistics import t_interval, wilson_interval
from lpcsm.reporting.tables import Tables, write_csv

# Seeds differ far more than arms do, so only a paired comparison finds anything.
SEED_EFFECT, JITTER = np.array([0, 1, -1]), np.array([0.001, -0.001, 0.002])
PATH = {"path": "a CPU: plain", "resumed_differently": False}


def study(losses=None, gains=None, at_bound=0.0, fall=0.5, cms=(4.5, 4.5), own=None):
    """Three seeds of the arms in `losses` and `gains`, which are keyed by (stage, variant)."""
    arms = dict.fromkeys([("a", "full"), ("b", "full"), ("c", "full"), *(gains or {})], 4.0)
    runs, probe = [], []
    for index, (arm, loss) in enumerate((arms | (losses or {})).items()):
        gain = (gains or {}).get(arm, 0) + index * JITTER
        for seed in range(3):
            key = {"stage": arm[0], "variant": arm[1], "seed": seed}
            val_loss = loss + SEED_EFFECT[seed] + index * JITTER[seed]
            extras = {"ratio_at_bound": at_bound, "val_loss_fall": fall + JITTER[seed]}
            runs.append(key | extras | {"val_loss": val_loss, "parameters": 100 + index} | PATH)
            key |= {"condition": "standard", "identifiers": 1, "attention_reach": 64}
            probe.append(key | {"gap": 64, "gain": 3.0 * index, "key_ce": 1.0})
            probe.append(key | {"gap": 65, "gain": gain[seed], "key_ce": 9.0 - index})
    points = [("start", 4, 6), ("single", 4.2, 5), ("single", 5, 4.2), ("cms", *cms)]
    continual = [
        {"seed": seed, "kind": kind, "general_loss": old + SEED_EFFECT[seed], "math_loss": new}
        for seed in range(3)
        for kind, old, new in points
    ]
    frames = {"continual_paths": [PATH], "runs": runs, "probe": probe, "continual": continual}
    tables = Tables(**{f.name: pd.DataFrame(frames.get(f.name)) for f in fields(Tables)})
    return judge_claims(tables, own or {}).set_index("claim")


def test_intervals_match_scipy():
    sample = [0.1, 0.4, 0.35]
    assert t_interval(sample)[1:] == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )
    for hits in (0, 37, 200):
        expected = stats.binomtest(hits, 200).proportion_ci(method="wilson")
        assert wilson_interval(hits / 200, 200)[1:] == pytest.approx(expected, abs=1e-6)


def test_pure_noise_gets_a_verdict_one_time_in_twenty():
    noise = np.random.default_rng(0).normal(size=(2000, 3))
    verdicts = [decide(Evidence(pd.Series(row), ""), 1)[0] for row in noise]
    assert verdicts.count("inconclusive") / 2000 == pytest.approx(0.95, abs=0.015)


def test_two_seeds_settle_nothing():
    assert decide(Evidence(pd.Series([1, 1.001]), ""), 1) == ("inconclusive", "fewer than 3 seeds")


@pytest.mark.parametrize(
    ("cms", "verdict"),
    [((4.1, 4.1), "supported"), ((4.7, 4.7), "contradicted"), ((4.2, 5), "contradicted")],
)
def test_cms_must_beat_the_whole_envelope_of_single_periods(cms, verdict):
    assert study(cms=cms).verdict["cms_frontier"] == verdict


def test_verdicts_follow_each_claims_direction():
    losses = {"no_mhc": 4.1, "no_slow_memory": 3.9, "no_ont": 3.9, "no_predictive_coding": 4.0}
    claims = study({("a", variant): loss for variant, loss in losses.items()})
    assert claims.verdict[:5].tolist() == [
        *("supported", "contradicted", "inconclusive", "supported", "inconclusive")
    ]
    assert claims.ours["mhc"] == pytest.approx(0.1, abs=0.01)
    assert claims.reason["stop_head"] == "no_stop_head has no result in stage a"


def test_a_ratio_at_its_bound_is_no_test_of_adapting():
    losses = {("b", "full_fixed"): 4.2}
    assert study(losses).verdict["adaptive_control"] == "supported"
    assert study(losses, at_bound=0.9).verdict["adaptive_control"] == "inconclusive"


def test_stage_c_must_lower_its_loss():
    assert study().verdict["long_context"] == "supported"
    assert study(fall=-0.5).verdict["long_context"] == "contradicted"


def test_probe_claims_need_recall_past_the_reach_not_a_lower_cross_entropy():
    assert "neither arm beats its control" in study().reason["probe_stage_c"]
    claims = study(gains={("a", "full"): 0.5, ("c", "full"): 0.2, ("a", "no_ont"): 0})
    assert claims.verdict["probe_stage_c"] == "contradicted"
    assert claims.verdict["probe_ont"] == "supported"


def test_users_text_stays_text(tmp_path):
    text = "<script>x</script> | *a* ![b](figures/c.png) &amp; `d`"
    page = as_page(table(["Source"], [[escape(text)]]), tmp_path, "")
    assert "<td>&lt;script&gt;x&lt;/script&gt; | *a* ![b](figures/c.png) &amp;amp; `d`</td>" in page
    write_csv(pd.DataFrame({"source": ["=1+1", "a"], "gain": [-1.0, 2.0]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "source,gain\n'=1+1,-1.0\na,2.0\n"


@pytest.mark.parametrize(
    ("loss", "direction", "verdict"),
    [(3.9, "lower", "supported"), (3.9, "higher", "contradicted"), (4.0, "lower", "inconclusive")],
)
def test_a_users_claim_is_judged_by_the_same_rules(loss, direction, verdict):
    stated = Hypothesis(variant="mine", control="full", stage="a", direction=direction)
    claims = study({("a", "mine"): loss}, own={"my_claim": stated})
    assert (claims.verdict["my_claim"], claims.source["my_claim"]) == (verdict, "params.yaml")
