"""The claims, and the rules that turn per-seed differences into verdicts."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from lpcsm.config.claims import Hypothesis
from lpcsm.errors import InputError
from lpcsm.layout import BASE, FIXED_ARM
from lpcsm.reporting.frontier import frontier_loss
from lpcsm.reporting.paths import mixes_paths
from lpcsm.reporting.statistics import MIN_SEEDS, t_interval
from lpcsm.reporting.tables import Tables, select

AT_BOUND = 0.5  # With more of its tokens than this at a bound, the ratio is not adapting.


class Arm(NamedTuple):
    stage: str
    variant: str


class Evidence(NamedTuple):
    differences: pd.Series  # By seed.
    raw: str  # The figures that they come from.
    objection: str = ""  # Why they cannot settle the claim, whatever their interval.


@dataclass(frozen=True)
class Claim:
    """That some measure is higher (`sign` 1) or lower (-1) in `second` than in `first`."""

    id: str
    statement: str
    paper: str
    first: Arm
    second: Arm
    sign: int

    def evidence(self, tables: Tables) -> Evidence:
        first, second = (_by_seed(tables, arm).val_loss for arm in (self.first, self.second))
        return Evidence(second - first, f"loss {first.mean():.3f} → {second.mean():.3f}")

    def compared_runs(self, tables: Tables) -> pd.DataFrame:
        return pd.concat([_by_seed(tables, arm) for arm in (self.first, self.second)])


class ControlClaim(Claim):
    def evidence(self, tables: Tables) -> Evidence:
        evidence = super().evidence(tables)
        if _by_seed(tables, self.first).ratio_at_bound.mean() > AT_BOUND:
            return evidence._replace(objection="the adaptive ratio sits at a bound")
        return evidence


class StabilityClaim(Claim):
    def evidence(self, tables: Tables) -> Evidence:
        runs = _by_seed(tables, self.second)
        return Evidence(-runs.val_loss_fall, f"final loss {runs.val_loss.mean():.3f}")


class ProbeClaim(Claim):
    """Judged on the gain over the control: key cross-entropy falls with no recall at all."""

    def evidence(self, tables: Tables) -> Evidence:
        asked = select(tables.probe, condition="standard", identifiers=1)
        arms = [select(asked, **arm._asdict()) for arm in (self.first, self.second)]
        reach = pd.concat(arms).attention_reach.astype(float).fillna(math.inf).max()
        first, second = (a[a.gap > reach].groupby("seed")[["gain", "key_ce"]].mean() for a in arms)
        if any(arm.empty for arm in arms):
            return _lacking("an arm has not been probed")
        if first.empty:
            return _lacking("no gap lies past attention's reach")
        raw = f"key cross-entropy {first.key_ce.mean():.3f} → {second.key_ce.mean():.3f}"
        recalls = any(t_interval(arm.gain).low > 0 for arm in (first, second))
        objection = "" if recalls else "neither arm beats its control past attention's reach"
        return Evidence(second.gain - first.gain, raw, objection)


class FrontierClaim(Claim):
    def evidence(self, tables: Tables) -> Evidence:
        if tables.continual.empty:
            return _lacking("the `continual` stage has no result")
        single, cms = (frontier_loss(tables.continual, kind) for kind in ("single", "cms"))
        return Evidence(cms - single, f"frontier loss {single.mean():.3f} → {cms.mean():.3f}")

    def compared_runs(self, tables: Tables) -> pd.DataFrame:
        return tables.continual_paths


@dataclass(frozen=True)
class OwnClaim(Claim):
    """A hypothesis from params.yaml."""

    hypothesis: Hypothesis

    @classmethod
    def of(cls, name: str, stated: Hypothesis) -> "OwnClaim":
        if any(claim.id == name for claim in CLAIMS):
            raise InputError(f"claims.{name}: one of the papers' claims has that name")
        where = "".join(f", {key} {value}" for key, value in stated.where.items())
        statement = (
            f"{stated.measure} (stage {stated.stage}{where}) is {stated.direction} for "
            f"{stated.variant} than for {stated.control}"
        )
        arms = Arm(stated.stage, stated.control), Arm(stated.stage, stated.variant)
        return cls(name, statement, "", *arms, 1 if stated.direction == "higher" else -1, stated)

    def evidence(self, tables: Tables) -> Evidence:
        task, _, measure = self.hypothesis.measure.rpartition(".")
        if task and task not in tables.evaluations:
            return _lacking(f"`{task}` has no result")
        rows = select(tables.evaluations[task][0] if task else tables.runs, **self.hypothesis.where)
        first, second = (
            select(rows, **arm._asdict()).groupby("seed")[measure].mean()
            for arm in (self.first, self.second)
        )
        if first.empty or second.empty:
            return _lacking("no row matches")
        return Evidence(second - first, f"{measure} {first.mean():.3f} → {second.mean():.3f}")


def _lacking(reason: str) -> Evidence:
    return Evidence(pd.Series(dtype=float), "", reason)


A, B, C = (Arm(stage, BASE) for stage in "abc")
NO_FIGURE = "no figure known"


def _without(part: str) -> Arm:
    return Arm("a", f"no_{part}")


# fmt: off
CLAIMS = (
    Claim("mhc", "Removing mHC raises stage A loss",
          "12.630 → 15.127", A, _without("mhc"), +1),
    Claim("slow_memory", "Removing slow memory raises stage A loss",
          "0.32% higher", A, _without("slow_memory"), +1),
    Claim("predictive_coding", "Removing predictive coding lowers stage A loss",
          NO_FIGURE, A, _without("predictive_coding"), -1),
    Claim("ont", "Removing ONT lowers stage A loss",
          NO_FIGURE, A, _without("ont"), -1),
    Claim("stop_head", "Removing the stop head lowers stage A loss",
          NO_FIGURE, A, _without("stop_head"), -1),
    ControlClaim("adaptive_control", "Fixing the sparse ratio raises stage B loss",
                 "10.787 → 12.137", B, Arm("b", FIXED_ARM), +1),
    StabilityClaim("long_context", "Training is stable on longer rows: stage C lowers its loss",
                   "final loss 11.582", B, C, -1),
    ProbeClaim("probe_stage_c", "Stage C improves distant recall",
               "14.396 → 12.031", A, C, +1),
    ProbeClaim("probe_ont", "Removing ONT harms distant recall",
               "14.396 → 15.427", A, _without("ont"), -1),
    ProbeClaim("probe_predictive_coding", "Removing predictive coding harms distant recall",
               NO_FIGURE, A, _without("predictive_coding"), -1),
    FrontierClaim("cms_frontier", "Nested Learning: several periods together beat any single one",
                  NO_FIGURE, A, A, -1),
)
# fmt: on


def judge_claims(tables: Tables, hypotheses: dict[str, Hypothesis]) -> pd.DataFrame:
    own = [OwnClaim.of(name, stated) for name, stated in hypotheses.items()]
    return pd.DataFrame(_judge(claim, tables) for claim in (*CLAIMS, *own))


def decide(evidence: Evidence, sign: int) -> tuple[str, str]:
    """The verdict, and the reason for an inconclusive one."""
    interval = t_interval(evidence.differences)
    if not evidence.differences.empty and len(evidence.differences) < MIN_SEEDS:
        return "inconclusive", f"fewer than {MIN_SEEDS} seeds"
    if evidence.objection:
        return "inconclusive", evidence.objection
    if not (interval.low > 0 or interval.high < 0):
        return "inconclusive", "the interval includes zero"
    return "supported" if sign * interval.mean > 0 else "contradicted", ""


def _judge(claim: Claim, tables: Tables) -> dict[str, Any]:
    first, second = _by_seed(tables, claim.first), _by_seed(tables, claim.second)
    if absent := [arm for arm in (claim.second, claim.first) if _by_seed(tables, arm).empty]:
        evidence = _lacking(f"{absent[0].variant} has no result in stage {absent[0].stage}")
    else:
        evidence = claim.evidence(tables)
        # In a partial report, a seed may have finished in one arm only.
        evidence = evidence._replace(differences=evidence.differences.dropna())
    interval = t_interval(evidence.differences)
    verdict, reason = decide(evidence, claim.sign)
    return {
        "claim": claim.id,
        "paper": claim.paper,
        "ours": interval.mean,
        "ci_low": interval.low,
        "ci_high": interval.high,
        "verdict": verdict,
        "reason": reason,
        "source": "params.yaml" if isinstance(claim, OwnClaim) else "papers",
        "statement": claim.statement,
        "expected_sign": claim.sign,
        "raw": evidence.raw,
        "seeds": len(evidence.differences),
        "parameters_first": first.parameters.max(),
        "parameters_second": second.parameters.max(),
        "mixes_paths": mixes_paths(claim.compared_runs(tables)),
    }


def _by_seed(tables: Tables, arm: Arm) -> pd.DataFrame:
    return select(tables.runs, **arm._asdict()).set_index("seed")
