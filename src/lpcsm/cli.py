"""The `lpcsm` command. It only parses: the work, and every slow import, is in `commands/`."""

import argparse
from importlib import import_module

from lpcsm.errors import exit_with_message


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lpcsm", description="Train LPC-SM and test its claims.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    preset = command("preset", "replace params.yaml with a preset, keeping a copy of hand edits")
    preset.add_argument("name", help="smoke, quick, small, paper, or your own in pipeline/presets")

    ui = command("ui", "start the MLflow UI on this machine and print the link to the runs")
    ui.add_argument("--port", type=int, default=5000)
    return parser


def main(argv: list[str] | None = None) -> None:
    arguments = vars(build_parser().parse_args(argv))
    with exit_with_message():
        import_module(f"lpcsm.commands.{arguments.pop('command')}").run(**arguments)
