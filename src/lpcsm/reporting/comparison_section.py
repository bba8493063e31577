"""The report on where this study and a published one disagree."""

from io import StringIO
from typing import Any

import pandas as pd

from lpcsm.files import read_json
from lpcsm.layout import source_file
from lpcsm.reporting.markup import escape, table, with_interval
from lpcsm.reporting.rules import INCONCLUSIVE
from lpcsm.reporting.statistics import Interval

MEASURES = ["share", "share_low", "share_high"]


def comparison_section(claims: pd.DataFrame) -> list[str]:
    """For each of `verdicts.compare_with`, whose table the `check` stage has copied."""
    published = read_json(file) if (file := source_file("published")).exists() else {}
    others = {name: pd.read_csv(StringIO(text)) for name, text in published.items()}
    return [block for name, other in others.items() for block in compare(claims, other, name)]


def compare(claims: pd.DataFrame, other: pd.DataFrame, name: str) -> list[str]:
    """A table of an earlier release has verdicts, but no shares."""
    ours = claims.set_index("claim")
    theirs = other.set_index("claim").reindex(columns=["verdict", *MEASURES])
    pairs = {x: (theirs.loc[x], ours.loc[x]) for x in ours.index if x in theirs.index}
    rows = [
        [f"`{claim}`", _cell(there), _cell(here), _difference(there, here)]
        for claim, (there, here) in pairs.items()
    ]
    differing = sum(there.verdict != here.verdict for there, here in pairs.values())
    return [
        f"## Beside {escape(name)}",
        f"The published study {escape(name)} gives another verdict on {differing} of these "
        f"{len(rows)} claims. Effects are shares of the control's loss, with 95% intervals.",
        table(["Claim", f"In {escape(name)}", "Here", "Do they disagree?"], rows),
    ]


def _cell(claim: Any) -> str:
    return f"{escape(claim.verdict)}: {with_interval(Interval(*claim[MEASURES]), '+.2%')}"


def _difference(there: Any, here: Any) -> str:
    if there.share_high < here.share_low or here.share_high < there.share_low:
        return "**yes**: the intervals do not meet"
    if there.verdict == here.verdict:
        return "no"
    if INCONCLUSIVE in (there.verdict, here.verdict):
        return "only one of them decides it"
    return "**in the verdict**, though the intervals meet"
