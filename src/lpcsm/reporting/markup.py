"""Write Markdown, and turn it into one self-contained page."""

import base64
import html
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lpcsm.reporting.statistics import Interval

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5d9e0; }
p, li { max-width: 48rem; overflow-wrap: anywhere; }
p:has(img) { max-width: none; }
img { max-width: 100%; }
table { display: block; overflow-x: auto; border-collapse: collapse; font-size: 0.875rem; }
th, td { padding: 0.35rem 0.7rem; border-bottom: 1px solid #e4e7ec; text-align: left;
         vertical-align: top; font-variant-numeric: tabular-nums; }
code { background: #f1f3f6; padding: 0 0.2em; border-radius: 3px; }
"""


def escape(text: str) -> str:
    """Users' text, so that Markdown shows it as it is."""
    return re.sub(r"([\\`*_\[\]<>|&!#~$:@])", r"\\\1", " ".join(text.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], aligned: bool = False) -> str:
    """`aligned` pads the cells, for reading in a terminal."""
    lines = [[str(cell) for cell in line] for line in (header, ["---"] * len(header), *rows)]
    widths = [max(map(len, column)) * aligned for column in zip(*lines, strict=True)]
    return "\n".join("| " + " | ".join(map(str.rjust, line, widths)) + " |" for line in lines)


def number(value: float, spec: str = ".3f") -> str:
    return "n/a" if math.isnan(value) else format(value, spec).replace("-", "−")


def with_interval(interval: "Interval", spec: str = "+.4f") -> str:
    mean, low, high = (number(value, spec) for value in interval)
    return mean if math.isnan(interval.low) else f"{mean} ({low}\u00a0to\u00a0{high})"


def as_page(markdown: str, folder: Path, title: str) -> str:
    from markdown_it import MarkdownIt  # Imported late: `make gpu-check` needs only the tables.

    def inline(match: re.Match[str]) -> str:
        encoded = base64.b64encode((folder / match[1]).read_bytes()).decode()
        return f'<img src="data:image/png;base64,{encoded}"'

    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown)
    body = re.sub(r'<img src="(figures/\w+\.png)"', inline, body)
    return page(title, body)


def page(title: str, body: str, style: str = "") -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{html.escape(title)}</title>\n<style>{STYLE}{style}</style>\n{body}</html>\n"
    )
