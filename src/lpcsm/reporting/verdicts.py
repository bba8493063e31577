"""Judge all claims together, as the rows of `claims.csv`."""

import math
from typing import Any, NamedTuple

import pandas as pd

from lpcsm.config.claims import Hypothesis
from lpcsm.config.verdicts import Verdicts
from lpcsm.paper_claims import PAPER_CLAIMS
from lpcsm.reporting.budgets import Contrast, Trend, trends
from lpcsm.reporting.claims import REMEDIES, Evidence, Question, by_seed
from lpcsm.reporting.paths import mixes_paths
from lpcsm.reporting.rules import INCONCLUSIVE, MAX_SEEDS, Effects, decide, holm, seeds_needed
from lpcsm.reporting.statistics import MIN_SEEDS, t_interval
from lpcsm.reporting.tables import Tables


class Judged(NamedTuple):
    claims: pd.DataFrame
    trends: dict[Contrast, Trend]


def judge_claims(tables: Tables, hypotheses: dict[str, Hypothesis], rules: Verdicts) -> Judged:
    questions = [Question(name, claim, rules) for name, claim in PAPER_CLAIMS.items()]
    questions += [Question.own(name, stated, rules) for name, stated in hypotheses.items()]
    found = [question.evidence(tables) for question in questions]
    claims = pd.DataFrame(map(_size, questions, found))

    effects = Effects.of(evidence.differences for evidence in found)
    p_adjusted, alpha = holm(effects.p_value)
    compared = int((effects.seeds > 0).sum())
    verdicts = decide(effects, claims.expected_sign, claims.margin)
    outcomes = [
        _outcome(str(verdict), evidence, margin, compared)
        for verdict, evidence, margin in zip(verdicts, found, claims.margin, strict=True)
    ]
    tests = {
        "p_value": effects.p_value,
        "p_adjusted": p_adjusted,
        "adjusted_low": effects.mean - effects.half_width(alpha),
        "adjusted_high": effects.mean + effects.half_width(alpha),
    }

    contrasts = list(map(_contrast, questions))
    by_budget = trends(tables.runs, filter(None, contrasts))
    details = [
        _context(question, tables) | _by_budget(by_budget.get(contrast) if contrast else None)
        for question, contrast in zip(questions, contrasts, strict=True)
    ]
    parts = (claims, pd.DataFrame(outcomes), pd.DataFrame(tests), pd.DataFrame(details))
    table = pd.concat(parts, axis=1).astype({"seeds_needed": "Int64"})
    first = ["claim", "paper", "ours", "ci_low", "ci_high", "p_adjusted", "verdict", "reason"]
    return Judged(table[[*first, *table.columns.drop(first)]], by_budget)


def _size(question: Question, evidence: Evidence) -> dict[str, Any]:
    claim, interval = question.claim, t_interval(evidence.differences)
    share, low, high = (value / (abs(evidence.scale) or math.nan) for value in interval)
    papers = math.nan if claim.paper_share is None else claim.paper_share
    return {
        "claim": question.name,
        "paper": claim.paper,
        "ours": interval.mean,
        "ci_low": interval.low,
        "ci_high": interval.high,
        "share": share,
        "share_low": low,
        "share_high": high,
        "paper_share": papers,
        "excludes_paper": None if math.isnan(low + papers) else not low <= papers <= high,
        "margin": question.margin(evidence.scale),
        "margin_share": question.margin(evidence.scale) / (abs(evidence.scale) or math.nan),
        "seeds": len(evidence.differences),
        "seed_sd": evidence.differences.std(),
        "expected_sign": claim.sign,
        "raw": evidence.raw,
    }


def _outcome(verdict: str, evidence: Evidence, margin: float, claims: int) -> dict[str, Any]:
    differences, reason, needed, remedy = evidence.differences, "", None, ""
    if evidence.overruled:
        verdict, reason = evidence.overruled
        remedy = REMEDIES.get(reason, "a run of what is missing") * (verdict == INCONCLUSIVE)
    elif verdict == INCONCLUSIVE:
        reason = "too few seeds for this noise"
        if len(differences) < MIN_SEEDS:
            reason = f"fewer than {MIN_SEEDS} seeds"
        needed = seeds_needed(max(abs(differences.mean()), margin), differences.std(), claims)
        remedy = f"a fresh study of {needed:,} seeds" if needed else f"over {MAX_SEEDS:,} seeds"
        remedy = remedy if len(differences) > 1 else f"at least {MIN_SEEDS} seeds"
    return {"verdict": verdict, "reason": reason, "seeds_needed": needed, "would_take": remedy}


def _contrast(question: Question) -> Contrast | None:
    """Of a claim that the short runs of stage A also bear on."""
    (first, second), stated = question.arms, question.hypothesis
    if stated and stated.stage == "a" and not stated.task:
        return Contrast(stated.variant, stated.control, stated.measure)
    return Contrast(second.variant, first.variant) if question.claim.kind == "loss" else None


def _by_budget(trend: Trend | None) -> dict[str, Any]:
    return {"ours_short": trend and trend.short.mean, "with_budget": trend.word if trend else ""}


def _context(question: Question, tables: Tables) -> dict[str, Any]:
    first, second = (by_seed(tables, arm) for arm in question.arms)
    is_frontier = question.claim.kind == "frontier"
    compared = tables.continual_paths if is_frontier else pd.concat([first, second])
    return {
        "source": "params.yaml" if question.hypothesis else "papers",
        "statement": question.claim.statement,
        "tokens": first.tokens.max(),
        "parameters_first": first.parameters.max(),
        "parameters_second": second.parameters.max(),
        "mixes_paths": mixes_paths(compared),
    }
