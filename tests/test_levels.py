"""Nested Learning's levels, and its small experiments."""

import math
import random

import numpy as np
import pytest
from samples import TINY

from lpcsm.config.train import OptimizerConfig
from lpcsm.errors import InputError
from lpcsm.nested.cadence import count_updates
from lpcsm.nested.ladder import ladder
from lpcsm.nested.levels import Component, order_levels
from lpcsm.nested.tradeoff import forget_and_learn


def names(levels):
    return [{component.name for component in level} for level in levels]


@pytest.mark.parametrize(
    ("components", "expected"),
    [
        ([("w", 1)], [{"w"}]),
        ([("w", 1, ("m",)), ("m", 1)], [{"m"}, {"w"}]),
        ([("w", 1 / 64), ("memory", 1, ("w",))], [{"memory"}, {"w"}]),
        ([("w", 1 / 64, ("m",)), ("m", 1 / 64), ("memory", 1)], [{"memory"}, {"m"}, {"w"}]),
        ([("w", 1, ("m", "v")), ("m", 1), ("v", 1)], [{"m", "v"}, {"w"}]),
        ([("mlp", 0), ("attention", math.inf)], [{"attention"}, {"mlp"}]),
        ([("a", 1), ("via", 2, ("a",)), ("b", 1, ("via",))], [{"via"}, {"a"}, {"b"}]),
    ],
    ids=["sgd", "momentum", "linear attention", "with momentum", "adamw", "ends", "indirect"],
)
def test_levels_follow_frequency_then_dependency(components, expected):
    for seed in range(4):
        shuffled = random.Random(seed).sample(components, len(components))
        assert names(order_levels(Component(*x) for x in shuffled)) == expected


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ([("a", 1, ("b",)), ("b", 1, ("a",))], "cycle"),
        ([("a", 1, ("a",))], "cycle"),
        ([("a", 1, ("b",))], "'a' needs 'b'"),
        ([("a", 1), ("a", 2)], "two components"),
        ([("a", math.nan)], "frequency"),
    ],
)
def test_what_has_no_order_is_refused(components, message):
    with pytest.raises(InputError, match=message):
        order_levels(Component(*x) for x in components)


def test_the_ladder_follows_the_config():
    model = TINY.override({"cms_periods": (None, 256), "cms_arrangement": "chained"})
    assert names(ladder(model, OptimizerConfig(), 64, [16, None])) == [
        *({"attention"}, {"fast memory"}, {"vector memory"}, {"CMS level 16 (test time)"}),
        {"Muon momentum of weights", "AdamW mean of weights", "AdamW variance of weights"},
        *({"weights"}, {"Muon momentum of CMS level 256"}, {"CMS level 256"}),
    ]
    plain = TINY.override({"fast_memory": False, "slow_memory": "none"})
    assert len(ladder(plain, OptimizerConfig(matrices="adamw"), 64)) == 3


@pytest.mark.parametrize(
    ("period", "published"),
    {
        1: (1.406, 0.000),
        5: (1.340, 0.044),
        20: (0.589, 0.445),
        60: (0.124, 0.724),
        150: (0.025, 0.846),
        300: (0.008, 0.895),
    }.items(),
)
def test_the_trade_off_matches_the_tutorials(period, published):
    runs = [list(forget_and_learn(period, 1, seed).values()) for seed in range(20)]
    assert np.mean(runs, 0) == pytest.approx(published, abs=0.08)


def test_slower_levels_update_less_often_and_move_less():
    rows = count_updates([1, 8, 64], 128)
    assert [row["updates"] for row in rows] == [128, 16, 2]
    assert rows[0]["moved"] > rows[1]["moved"] > rows[2]["moved"] > 0
