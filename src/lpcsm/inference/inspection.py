"""A page that colours each token of a text by what the model did on reading it."""

from html import escape

import numpy as np

from lpcsm.data.text import normalise
from lpcsm.errors import InputError
from lpcsm.evaluation.held_out import measure
from lpcsm.model.language_model import LanguageModel
from lpcsm.reporting.markup import page

MAX_TOKENS = 32_768

MEANINGS = {
    "mismatch": "How far each block's input was from its prediction.",
    "sparse_ratio": "The share of the correction that the controller let through.",
    "write_gate": "How strongly the slow memory was written.",
    "novelty_share": "The share of a chunk's summary that was orthogonal to the slow memory.",
    "loss": "The token's cross-entropy, in nats.",
}
STYLE = """
label { margin-right: 1rem; white-space: nowrap; }
.key { display: none; }
.key i { display: inline-block; width: 6rem; height: 0.8em;
         background: linear-gradient(90deg, #fff, rgb(255 140 0)); border: 1px solid #d5d9e0; }
.text { white-space: pre-wrap; overflow-wrap: anywhere; font: 15px/1.7 ui-monospace, monospace; }
.text span { background: rgb(255 140 0 / var(--shown, 0)); box-shadow: 1px 0 #0002 inset; }
.text span:hover { outline: 1px solid; }
"""


def token_signals(model: LanguageModel, tokens: list[int]) -> dict[str, np.ndarray]:
    """A value for each token, as a mean over blocks; NaN where the model has none."""
    # Each token is read as well as predicted, so one more stands at each end.
    measured = measure(model, np.array([[model.opener, *tokens, model.end]]))
    signals = {"loss": measured.pop("loss")[0, :-1]}
    for name, values in measured.items():
        values = values.mean(0)[0]
        if len(values) <= len(tokens):  # One a chunk, and none for a chunk that is still open.
            values = np.append(values.repeat(model.config.chunk), [np.nan] * model.config.chunk)
        signals[name] = values[1 : len(tokens) + 1]
    return {name: signals[name] for name in MEANINGS if name in signals}


def inspection_page(model: LanguageModel, text: str, title: str) -> str:
    tokens = model.tokenizer.encode(normalise(text))
    if not 0 < len(tokens) <= MAX_TOKENS:
        raise InputError(f"the text has {len(tokens):,} tokens; a page holds 1 to {MAX_TOKENS:,}")
    signals = token_signals(model, tokens)
    ranges = {name: np.nanpercentile(values, [1, 99]) for name, values in signals.items()}
    shades = {name: np.interp(values, ranges[name], [0, 1]) for name, values in signals.items()}

    def span(index: int, piece: str) -> str:
        known = [name for name in signals if not np.isnan(signals[name][index])]
        style = ";".join(f"--{name}:{shades[name][index]:.2f}" for name in known)
        tip = "\n".join(f"{_label(name)} {signals[name][index]:.3f}" for name in known)
        return f'<span style="{style}" title="{tip}">{escape(piece)}</span>'

    choices = "".join(
        f'<label><input type="radio" name="shown" id="{name}"{" checked" * (not index)}> '
        f"{_label(name)}</label> "
        for index, name in enumerate(signals)
    )
    keys = "".join(
        f'<p class="key {name}">{MEANINGS[name]} {low:.3f}&nbsp;<i></i>&nbsp;{high:.3f}</p>'
        for name, (low, high) in ranges.items()
    )
    switches = "".join(
        f"body:has(#{name}:checked) span {{ --shown: var(--{name}); }}\n"
        f"body:has(#{name}:checked) .{name} {{ display: block; }}\n"
        for name in signals
    )
    spans = "".join(map(span, range(len(tokens)), model.tokenizer.decode_stream(tokens)))
    body = (
        f"<h1>What the model did</h1><p><code>{escape(title)}</code> read {len(tokens):,} tokens. "
        "Values are means over its blocks; point at a token for its own.</p>"
        f'<p>{choices}</p>{keys}<div class="text">{spans}</div>'
    )
    return page(title, body, STYLE + switches)


def _label(name: str) -> str:
    return "memory write" if name == "write_gate" else name.replace("_", " ")
