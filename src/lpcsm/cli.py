"""The `lpcsm` command. It only parses: the work, and every slow import, is in `commands/`."""

import argparse
from importlib import import_module
from pathlib import Path

from lpcsm.errors import exit_with_message


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lpcsm", description="Train LPC-SM and test its claims.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    preset = command("preset", "replace params.yaml with a preset, keeping a copy of hand edits")
    preset.add_argument("name", help="smoke, quick, small, paper, or your own in pipeline/presets")

    repro = command("repro", "run `dvc repro`, with independent stages at once")
    repro.add_argument(
        "-j", "--jobs", type=int, help="default: one for each GPU, or else each core"
    )

    bench = command("bench", "time training and generation at the size that params.yaml sets")
    bench.add_argument("--models", nargs="+", metavar="NAME", help="variants, or gpt2")
    bench.add_argument("--lengths", nargs="+", type=positive, metavar="TOKENS")
    bench.add_argument("--batch-tokens", type=positive, help="a step; never less than one row")
    bench.add_argument("--sequences", type=positive, help="decoded together (default: 32)")
    bench.add_argument("--optimizer", choices=["muon", "adamw"], help="for the hidden matrices")
    bench.add_argument("--threads", type=positive, help="default: runtime.threads")
    bench.add_argument("--seconds", type=float, default=2, help="of timed steps for each case")
    bench.add_argument("--out", type=Path, metavar="FOLDER", help="default: reports/bench")

    levels = command("levels", "list a variant's parts and optimizers by how often they update")
    levels.add_argument("variant", nargs="?", default="full", help="default: full")
    levels.add_argument("--adapt", action="store_true", help="with the levels of cms.reading")

    ui = command("ui", "start the MLflow UI on this machine and print the link to the runs")
    ui.add_argument("--port", type=int, default=5000)
    return parser


def main(argv: list[str] | None = None) -> None:
    arguments = vars(build_parser().parse_args(argv))
    with exit_with_message():
        import_module(f"lpcsm.commands.{arguments.pop('command')}").run(**arguments)
