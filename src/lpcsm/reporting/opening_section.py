"""The report's opening: what was tested, on what, and what was found."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from lpcsm.layout import BASE
from lpcsm.paper_claims import PAPER_CLAIMS
from lpcsm.reporting.effects_figure import effects_figure
from lpcsm.reporting.markup import escape, number
from lpcsm.reporting.plotting import embed
from lpcsm.reporting.rules import CONTRADICTED, INCONCLUSIVE, NEGLIGIBLE, SUPPORTED, VERDICTS
from lpcsm.reporting.tables import BASELINES, Tables, select
from lpcsm.reporting.training_section import loss_changes
from lpcsm.results import Results

WHAT = """\
LPC-SM is a language model for long texts, from *LPC-SM: Local Predictive Coding and Sparse Memory \
for Long-Context Language Modeling* (Keqin Xie, arXiv 2604.03263). Each block attends to a short \
window, and keeps a fast and a slow memory of what lies beyond it. It predicts its own input and \
corrects by the error (predictive coding). The slow memory is written by Orthogonal Novelty \
Transport (ONT), and blocks are joined by several residual streams (mHC). `full` is **our reading \
of that paper, whose equations and code we do not have**; `no_mhc` and the like each lack one part.

As in the paper, **stage A** trains each variant on general text, **stage B** goes on to \
mathematics, and **stage C** to long documents in longer rows. A probe asks for a code that was \
stated earlier. The **recall stage**, which trains on such questions, is ours. One claim is about \
the Continuum Memory System (CMS) of *Nested Learning* (Behrouz, Razaviyayn, Zhong and Mirrokni, \
arXiv 2512.24695), whose feed-forward levels learn at different periods."""

MEANINGS = {
    SUPPORTED: "The effect is as claimed for",
    CONTRADICTED: "The effect is the opposite for",
    NEGLIGIBLE: "The effect is negligible for",
    INCONCLUSIVE: "This study cannot decide",
}


def opening_section(
    results: Results, tables: Tables, judged: pd.DataFrame, folder: Path
) -> list[str]:
    claims = select(judged, source="papers")
    findings = [_verdicts(claims), _sizes(claims), _baselines(tables), _recall(tables)]
    return [
        WHAT,
        "## Findings",
        _scale(tables),
        "\n".join(f"- {finding}" for finding in findings if finding),
        embed(effects_figure(judged), folder, "effects", "Every effect, beside the paper's"),
        "An effect is negligible if its 90% interval lies within the margin. A probe claim is "
        "inconclusive, however narrow its interval, if the model recalls nothing even nearby.",
        _origin(results, tables),
    ]


def _scale(tables: Tables) -> str:
    base = select(tables.runs, stage="a", variant=BASE)
    first = base.iloc[0]
    return (
        f"`{BASE}` has {first.parameters:,} parameters, and in stage A reads {first.tokens:,} "
        f"tokens of {escape(first.source)} in rows of {first.length:,}, with each of {len(base)} "
        f"seed{'s' * (len(base) > 1)}. The paper used 158M parameters and 32.77M tokens of Dolma 3 "
        "in rows of 2,048. These findings hold at our size and on our text."
    )


def _listed(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def _verdicts(claims: pd.DataFrame) -> str:
    counts = claims.verdict.value_counts()
    tally = ", ".join(f"{counts.get(verdict, 0)} {verdict}" for verdict in VERDICTS)
    sentences = (
        f"{MEANINGS[verdict]} {_listed(f'`{x}`' for x in select(claims, verdict=verdict).claim)}."
        for verdict in VERDICTS
        if verdict in counts
    )
    return f"**Of {len(claims)} claims: {tally}.** {' '.join(sentences)}"


def _sizes(claims: pd.DataFrame) -> str:
    """A probe's share is left out: the paper's is of another measure."""
    known = claims.dropna(subset=["paper_share", "share"])
    sentences = [
        f"{x.statement} by {x.paper_share:.1%} in the paper; here it changes by "
        f"{number(x.share, '+.2%')}."
        for x in known.itertuples()
        if PAPER_CLAIMS[x.claim].kind != "probe"
    ]
    return " ".join(sentences)


def _baselines(tables: Tables) -> str:
    changes = loss_changes(select(tables.runs, stage="a"))
    groups: dict[str, list[str]] = {}
    for name in (name for name in changes if name in (*BASELINES, "sparse")):
        mean, low, high = changes[name]
        word = "lower for" if high < 0 else "higher for" if low > 0 else "not shown to differ for"
        groups.setdefault(word, []).append(f"`{name}` ({number(mean, '+.3f')})")
    said = "; ".join(f"{word} {_listed(names)}" for word, names in groups.items())
    return said and f"Against `{BASE}`, stage A's loss in nats is {said}, by 95% intervals."


def _recall(tables: Tables) -> str:
    asked = select(tables.probe, stage="recall", condition="standard", identifiers=1)
    if asked.empty:
        return ""
    farthest = select(asked, gap=asked.gap.max()).groupby("variant", sort=False).exact_match.mean()
    scores = _listed(f"{share:.0%} for `{name}`" for name, share in farthest.items())
    text = f"Once trained for, exact recall of a code {asked.gap.max():,} tokens on is {scores}."
    for name, rows in select(tables.far, gap=tables.far.gap.max()).groupby("variant"):
        text += (
            f" At {rows.gap.max():,} tokens, `{name}` recalls {rows.exact_match @ rows.prompts:.0f}"
            f" of {rows.prompts.sum()} values, with {rows.state_bytes.max() / 1e6:.2g} MB of state."
        )
    return text


def _origin(results: Results, tables: Tables) -> str:
    origins = [each["about"].get("origin", {}) for kind in results.values() for each in kind]

    def stated(key: str, length: int | None = None) -> str:
        values = dict.fromkeys(escape(each[key][:length]) for each in origins if key in each)
        return _listed(values) if values else "not recorded"

    edited = ", with edits to the code" * any("code" in each for each in origins)
    hardware = _listed(map(escape, tables.runs.device.unique()))
    return (
        f"Version of lpcsm: {stated('version')}. Commit: {stated('commit', 7)}{edited}. "
        f"Preset that `params.yaml` began as: {stated('preset')}. Hardware: {hardware}."
    )
