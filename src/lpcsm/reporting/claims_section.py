"""The verdicts, and what they rest on."""

from typing import Any

import pandas as pd

from lpcsm.config.verdicts import Verdicts
from lpcsm.reporting.markup import escape, number, table, with_interval
from lpcsm.reporting.paths import MIXED
from lpcsm.reporting.rules import INCONCLUSIVE
from lpcsm.reporting.statistics import Interval
from lpcsm.reporting.tables import select

RULES = """\
An effect is the change from a claim's control to its other arm, paired by seed, with a 95% \
Student's t interval. Its share is of the control's loss. The paper's losses are on other text and \
another vocabulary, so only shares can be compared.

- A claim is **supported** or **contradicted** if its p-value is below 0.05 after Holm's \
correction for the {count} claims tested. So an interval here may exclude zero and still give no \
verdict; the adjusted one in the second table decides.
- Otherwise it is **negligible** if two one-sided tests at 5% put the effect within its margin, \
and inconclusive if not. The seeds named would give a fresh study 80% power, for an effect of the \
measured size or of the margin, whichever is larger.
- `adaptive_control` is inconclusive if over half of the adaptive arm's tokens sit at a bound.
- `long_context` is contradicted if, in any run of stage C, the held-out loss rises {rise:.0%} \
above its lowest so far. Its control trains on the same rows cut in two, and both are scored on \
long rows. If it is negligible, long rows were stable but no better.
- The `probe_` claims are judged on the gain over the probe's control, at gaps past attention's \
reach. They are untestable unless `full` gains more than the margin with the identifier inside \
one window. The paper's shares are of raw cross-entropy, which falls without any recall too.
- `cms_frontier` compares frontier losses: the weighted sum of the held-out general and \
mathematics losses, averaged over weights from 0.1 to 0.9. For each weight, each side's best arm \
is picked on development text, from equally many tries and from not training at all."""


def claims_section(judged: pd.DataFrame, rules: Verdicts) -> list[str]:
    claims, own = select(judged, source="papers"), select(judged, source="params.yaml")
    own_section = [
        "## Your claims",
        "These are stated in `params.yaml`. They are judged by the same rules, and corrected "
        "together with the papers' claims. Each effect is in its claim's own measure.",
        _verdicts_table(own, with_paper=False),
        _details_table(own, with_paper=False),
    ]
    return [
        "## Claims",
        _verdicts_table(claims, with_paper=True),
        RULES.format(count=judged.p_value.count(), rise=rules.unstable_rise),
        _details_table(claims, with_paper=True),
        *own_section * (not own.empty),
    ]


def _verdicts_table(claims: pd.DataFrame, with_paper: bool) -> str:
    rows = [
        [
            f"`{claim.claim}`: {escape(claim.statement)}",
            _verdict(claim),
            with_interval(Interval(claim.ours, claim.ci_low, claim.ci_high))
            + MIXED * claim.mixes_paths,
            with_interval(Interval(claim.share, claim.share_low, claim.share_high), "+.2%"),
            *[_papers_share(claim)] * with_paper,
            claim.with_budget,
        ]
        for claim in claims.itertuples()
    ]
    papers = ["The paper's share"] * with_paper
    return table(["Claim", "Verdict", "Effect", "As a share", *papers, "With the budget"], rows)


def _verdict(claim: Any) -> str:
    if claim.verdict == INCONCLUSIVE:
        return f"{claim.verdict}: {claim.reason}. It would take {claim.would_take}."
    return f"**{claim.verdict}**" + f": {claim.reason}" * bool(claim.reason)


def _papers_share(claim: Any) -> str:
    if pd.isna(claim.paper_share):
        return "not known"
    place = {True: ", outside our interval", False: ", inside our interval"}
    return number(claim.paper_share, "+.2%") + place.get(claim.excludes_paper, "")


def _details_table(claims: pd.DataFrame, with_paper: bool) -> str:
    rows = [
        [
            f"`{claim.claim}`",
            claim.seeds,
            number(claim.p_adjusted),
            with_interval(Interval(claim.ours, claim.adjusted_low, claim.adjusted_high)),
            number(claim.margin, ".4f"),
            escape(claim.raw),
            *[claim.paper] * with_paper,
            f"{number(claim.parameters_first, ',.0f')} → {number(claim.parameters_second, ',.0f')}",
        ]
        for claim in claims.itertuples()
    ]
    header = ["Claim", "Seeds", "Adjusted p", "Adjusted interval", "Margin", "Our figures"]
    return table([*header, *["The paper's"] * with_paper, "Parameters"], rows)
