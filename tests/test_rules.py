"""The statistics behind verdicts: against scipy, and by simulation."""

import numpy as np
import pandas as pd
import pytest
from samples import ROOT
from scipy import stats

from lpcsm.reporting.rules import Effects, decide, holm, seeds_needed
from lpcsm.reporting.simulation import STUDIES, chances, false_verdicts, simulate, summary
from lpcsm.reporting.statistics import t_interval, wilson_interval

LIMIT = 0.05 + 3 * (0.05 * 0.95 / STUDIES) ** 0.5  # With three standard errors of simulation.


@pytest.fixture(scope="module")
def measured():
    return pd.read_csv(ROOT / "reports/published/quick/claims.csv")


def test_intervals_and_p_values_match_scipy():
    sample = [0.1, 0.4, 0.35]
    test = stats.ttest_1samp(sample, 0)
    assert t_interval(sample)[1:] == pytest.approx(test.confidence_interval())
    assert Effects.of([pd.Series(sample)]).p_value == pytest.approx([test.pvalue])
    for hits in (0, 37, 200):
        expected = stats.binomtest(hits, 200).proportion_ci(method="wilson")
        assert wilson_interval(hits / 200, 200)[1:] == pytest.approx(expected, abs=1e-6)


def test_holm_steps_down_and_counts_only_tests():
    adjusted = holm(np.array([0.04, np.nan, 0.005, 0.03, 0.6])).p_adjusted
    assert adjusted == pytest.approx([0.09, np.nan, 0.02, 0.09, 0.6], nan_ok=True)


def test_an_adjusted_interval_excludes_zero_just_when_there_is_a_verdict():
    random = np.random.default_rng(0)
    effects = Effects(random.normal(0, 4, (500, 6)), np.ones((500, 6)), np.full(6, 4.0))
    excludes = np.abs(effects.mean) > effects.half_width(holm(effects.p_value).alpha)
    assert 0.2 < excludes.mean() < 0.8
    assert (excludes == np.isin(decide(effects, 1, 0), ["supported", "contradicted"])).all()


@pytest.mark.parametrize("seeds", [3, 5, 30])
def test_with_the_measured_noise_errors_stay_within_five_in_a_hundred(measured, seeds):
    assert measured.seed_sd.notna().sum() == 11
    assert 0.03 < false_verdicts(measured, seeds) < LIMIT
    for side in (1, -1):
        assert chances(measured, side, "negligible", seeds).max() < LIMIT


def test_the_docs_give_the_simulated_power(measured):
    assert summary(measured, 3) in (ROOT / "docs/verdicts.md").read_text()


@pytest.mark.parametrize("effect", [0.8, 2, 5])
def test_the_seeds_needed_are_the_fewest_with_four_fifths_power(effect):
    claims = pd.DataFrame({"seed_sd": [1.0] * 11, "expected_sign": 1, "margin": 0})
    needed = seeds_needed(effect, 1, claims=11)
    enough, too_few = (
        (simulate(claims, [effect] + [0] * 10, seeds)[:, 0] == "supported").mean()
        for seeds in (needed, needed - 1)
    )
    assert too_few < 0.81
    assert enough > 0.79


def test_seeds_needed_at_the_extremes():
    assert [seeds_needed(1, noise, 11) for noise in (0, 1e-9, 1e9, np.nan)] == [3, 3, None, None]
