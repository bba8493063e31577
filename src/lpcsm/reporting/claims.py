"""The evidence for each kind of claim: a difference for each seed, and what may overrule it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from lpcsm.config.claims import Hypothesis
from lpcsm.config.verdicts import Verdicts
from lpcsm.paper_claims import HIGHER, LOWER, Arm, Claim
from lpcsm.reporting.frontier import frontier_loss
from lpcsm.reporting.rules import CONTRADICTED, INCONCLUSIVE
from lpcsm.reporting.statistics import t_interval
from lpcsm.reporting.tables import Tables, select

AT_BOUND = 0.5  # With more of its tokens than this at a bound, the ratio is not adapting.
UNTESTABLE = "untestable at this size"
NO_NEAR_GAP = "no gap puts the identifier inside one window"
NO_FAR_GAP = "no gap lies past attention's reach"
BOUNDED = "the adaptive ratio sits at a bound"
REMEDIES = {
    UNTESTABLE: "a model that recalls inside one window without being trained to, so more "
    "parameters or tokens rather than more seeds",
    NO_NEAR_GAP: "a shorter gap in `probe.gaps`",
    NO_FAR_GAP: "a longer gap in `probe.gaps`",
    BOUNDED: "wider bounds on the ratio, or a lower `loss.sparsity`",
}


class Evidence(NamedTuple):
    differences: pd.Series  # By seed: the second arm less the first.
    scale: float  # The first arm's measure, of which shares and margins are taken.
    raw: str  # The figures that they come from.
    overruled: tuple[str, str] | None = None  # A verdict and its reason, whatever the tests say.


class Question(NamedTuple):
    name: str
    claim: Claim
    rules: Verdicts
    hypothesis: Hypothesis | None = None  # Of a claim from params.yaml.

    @classmethod
    def own(cls, name: str, stated: Hypothesis, rules: Verdicts) -> "Question":
        where = "".join(f", {key} {value}" for key, value in stated.where.items())
        statement = (
            f"{stated.measure} (stage {stated.stage}{where}) is {stated.direction} for "
            f"{stated.variant} than for {stated.control}"
        )
        arms = Arm(stated.stage, stated.control), Arm(stated.stage, stated.variant)
        sign = HIGHER if stated.direction == "higher" else LOWER
        return cls(name, Claim("own", statement, *arms, sign, paper=""), rules, stated)

    @property
    def arms(self) -> tuple[Arm, Arm]:
        return self.claim.first, self.claim.second

    def margin(self, scale: float) -> float:
        margin = self.rules.margins.get(self.name, self.rules.margin_share * abs(scale))
        papers = self.claim.paper_share
        return min(margin, abs(papers * scale) / 2) if papers else margin

    def evidence(self, tables: Tables) -> Evidence:
        if absent := [arm for arm in reversed(self.arms) if by_seed(tables, arm).empty]:
            return _lacking(f"{absent[0].variant} has no result in stage {absent[0].stage}")
        return KINDS[self.claim.kind](self, tables)


def by_seed(tables: Tables, arm: Arm) -> pd.DataFrame:
    return select(tables.runs, **arm._asdict()).set_index("seed")


def _lacking(reason: str) -> Evidence:
    return Evidence(pd.Series(dtype=float), math.nan, "", (INCONCLUSIVE, reason))


def _paired(measure: str, first: pd.Series, second: pd.Series) -> Evidence:
    differences = (second - first).dropna()  # In a partial report, one arm may lack a seed.
    return Evidence(
        differences, first.mean(), f"{measure} {first.mean():.3f} → {second.mean():.3f}"
    )


def _loss(question: Question, tables: Tables) -> Evidence:
    return _paired("loss", *(by_seed(tables, arm).val_loss for arm in question.arms))


def _sparsity(question: Question, tables: Tables) -> Evidence:
    evidence = _loss(question, tables)
    if by_seed(tables, question.claim.first).ratio_at_bound.mean() > AT_BOUND:
        return evidence._replace(overruled=(INCONCLUSIVE, BOUNDED))
    return evidence


def _stability(question: Question, tables: Tables) -> Evidence:
    """One run that diverges refutes "training stays stable", so that needs no test."""
    evidence = _loss(question, tables)
    short, long = (
        by_seed(tables, arm).val_loss_rise > question.rules.unstable_rise for arm in question.arms
    )
    counts = f"{long.sum()} of {len(long)} runs diverged, and {short.sum()} in short rows"
    evidence = evidence._replace(raw=f"{evidence.raw}; {counts}")
    return evidence._replace(overruled=(CONTRADICTED, counts)) if long.any() else evidence


def _probe(question: Question, tables: Tables) -> Evidence:
    """Judged on the gain over the control: key cross-entropy falls with no recall at all."""
    asked = select(tables.probe, condition="standard", identifiers=1)
    arms = [select(asked, **arm._asdict()) for arm in question.arms]
    if any(arm.empty for arm in arms):
        return _lacking("an arm has not been probed")
    reach = pd.concat(arms).attention_reach.astype(float).fillna(math.inf).max()
    first, second = (a[a.gap > reach].groupby("seed")[["gain", "key_ce"]].mean() for a in arms)
    if first.empty:
        return _lacking(NO_FAR_GAP)
    evidence = _paired("key cross-entropy", first.key_ce, second.key_ce)
    evidence = evidence._replace(differences=(second.gain - first.gain).dropna())

    # The positive control: the arm that is said to recall better must do so where that is easiest.
    better = arms[question.claim.sign == HIGHER]
    nearby = better[better.distance < better.window].groupby("seed").gain.mean()
    if nearby.empty:
        return evidence._replace(overruled=(INCONCLUSIVE, NO_NEAR_GAP))
    gain = t_interval(nearby)
    evidence = evidence._replace(raw=f"{evidence.raw}; gain inside one window {gain.mean:.3f}")
    if (gain.mean if math.isnan(gain.low) else gain.low) <= question.margin(evidence.scale):
        return evidence._replace(overruled=(INCONCLUSIVE, UNTESTABLE))
    return evidence


def _frontier(question: Question, tables: Tables) -> Evidence:
    if "math_development_loss" not in tables.continual:
        return _lacking("the `continual` stage has no result on development text")
    return _paired(
        "frontier loss", *(frontier_loss(tables.continual, k) for k in ("single", "cms"))
    )


def _own(question: Question, tables: Tables) -> Evidence:
    assert question.hypothesis is not None
    task, _, measure = question.hypothesis.measure.rpartition(".")
    if task and task not in tables.evaluations:
        return _lacking(f"`{task}` has no result")
    rows = select(tables.evaluations[task][0] if task else tables.runs, **question.hypothesis.where)
    first, second = (
        select(rows, **arm._asdict()).groupby("seed")[measure].mean() for arm in question.arms
    )
    if first.empty or second.empty:
        return _lacking("no row matches")
    return _paired(measure, first, second)


KINDS: dict[str, Callable[[Question, Tables], Evidence]] = {
    "loss": _loss,
    "sparsity": _sparsity,
    "stability": _stability,
    "probe": _probe,
    "frontier": _frontier,
    "own": _own,
}
