"""The `lpcsm` command. It only parses: the work, and every slow import, is in `commands/`."""

from argparse import ArgumentParser as Parser
from argparse import BooleanOptionalAction
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import get_args

from lpcsm.config.conditions import Condition
from lpcsm.errors import exit_with_message

SOURCE = "a file, folder, glob or Hub source; or general, math or long, for their held-out text"
CHECKPOINT = "such as data/models/c/full-0.safetensors"
ANY_MODEL = f"{CHECKPOINT}; or a Hugging Face model's name or folder"


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def amount(text: str) -> int:
    if not (value := float(text)).is_integer():
        raise ValueError(text)
    return positive(str(int(value)))


def period(text: str) -> int | None:
    return None if text == "never" else positive(text)


def build_parser() -> Parser:
    parser = Parser("lpcsm", description="Train LPC-SM and test its claims.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Parser:
        return commands.add_parser(name, help=summary, description=summary)

    _study_commands(command)
    _model_commands(command)
    return parser


def _study_commands(command: Callable[[str, str], Parser]) -> None:
    init = command("init", "make a study in a new folder")
    init.add_argument("folder", type=Path)

    preset = command("preset", "replace params.yaml with a preset, keeping a copy of hand edits")
    preset.add_argument("name", help="one of pipeline/presets, such as smoke, quick or desk")

    command("rehearse", "take the params to a report in a few steps, and say what the study needs")
    command("plan", "say what would rerun, and at what cost")

    repro = command("repro", "`dvc repro`, with independent stages at once, even after a kill")
    repro.add_argument(
        "targets", nargs="*", help="stages or cells, such as train_a or probe_c@full-0"
    )
    repro.add_argument("-j", "--jobs", type=int, help="default: one for each GPU, or else core")

    report = command("report", "write a report of what has finished, which says what is missing")
    report.add_argument("--stale", action="store_true", help="with results of other params or code")

    ui = command("ui", "start the MLflow UI on this machine and print links to the runs")
    ui.add_argument("--port", type=int, default=5000)

    levels = command("levels", "list a variant's parts and optimizers by how often they update")
    levels.add_argument("variant", nargs="?", default="full", help="default: full")
    levels.add_argument("--adapt", action="store_true", help="with the levels of cms.reading")

    bench = command("bench", "time training and generation at the size that params.yaml sets")
    bench.add_argument(
        "--models", nargs="+", metavar="NAME", help="variants, gpt2, hf_gated_deltanet or hf_mamba2"
    )
    bench.add_argument("--lengths", nargs="+", type=positive, metavar="TOKENS")
    bench.add_argument("--batch-tokens", type=positive, help="a step; never less than one row")
    bench.add_argument("--sequences", type=positive, help="decoded together (default: 32)")
    bench.add_argument("--optimizer", choices=["muon", "adamw"], help="for the hidden matrices")
    bench.add_argument("--threads", type=positive, help="default: runtime.threads")
    bench.add_argument("--compile", action=BooleanOptionalAction, help="default: as in a long run")
    bench.add_argument("--seconds", type=float, default=2, help="of timed steps for each case")
    bench.add_argument("--out", type=Path, metavar="FOLDER", help="default: reports/bench")


def _model_commands(command: Callable[[str, str], Parser]) -> None:
    def with_model(name: str, summary: str, takes: str = CHECKPOINT) -> Parser:
        parser = command(name, summary)
        parser.add_argument("checkpoint", help=takes)
        parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
        parser.add_argument("--threads", type=positive, help="default: one for each core")
        return parser

    def with_text(parser: Parser, required: bool) -> Parser:
        either = parser.add_mutually_exclusive_group(required=required)
        either.add_argument("text", nargs="?", default="")
        either.add_argument("--file", type=Path, help="in place of the text")
        return parser

    def with_precision(parser: Parser) -> Parser:
        choices, usual = ["auto", "float32", "bfloat16"], "default: bfloat16 where that is faster"
        parser.add_argument("--precision", choices=choices, default="auto", help=usual)
        return parser

    def with_source(parser: Parser, takes: str) -> None:
        parser.add_argument("source", help=takes)
        parser.add_argument("--text-field", default="text", help="in records and tables")
        parser.add_argument("--text-unit", choices=["file", "paragraph", "line"], default="file")

    generate = with_text(with_precision(with_model("generate", "continue a text")), required=False)
    generate.add_argument("--max-tokens", type=positive, default=200)
    generate.add_argument("--temperature", type=float, default=0.8, help="0 is greedy")
    generate.add_argument("--top-p", type=float, default=0.95)
    generate.add_argument("--seed", type=int)

    score = with_precision(with_model("eval", "loss and bits per byte on any text", ANY_MODEL))
    with_source(score, SOURCE)
    score.add_argument("--limit", type=positive, metavar="DOCUMENTS")
    score.add_argument("--adapt", action="store_true", help="learn from what has been scored")
    score.add_argument("--periods", nargs="+", type=period, help="a level each: tokens, or never")
    score.add_argument(
        "--rate", type=float, help="a step's norm over its matrix's (default: found)"
    )
    score.add_argument("--json", dest="as_json", action="store_true")

    probe = with_model("probe", "state identifiers, and ask for them after a gap", ANY_MODEL)
    with_precision(probe)
    probe.add_argument("--gaps", nargs="+", type=positive, metavar="TOKENS")
    probe.add_argument("--identifiers", nargs="+", type=positive, default=[1], metavar="COUNT")
    conditions = [name for name in get_args(Condition) if name != "standard"]
    listed = f"any of {', '.join(conditions)}"
    probe.add_argument(
        "--conditions", nargs="+", choices=conditions, default=[], metavar="NAME", help=listed
    )
    probe.add_argument("--prompts", type=positive, default=200)
    probe.add_argument("--share", type=positive, default=1, help="prompts stated in one text")
    probe.add_argument("--filler", default="long", help=f"{SOURCE} (default: long)")
    probe.add_argument("--seed", type=int, default=0)
    probe.add_argument("--json", dest="as_json", action="store_true")

    finetune = with_precision(with_model("finetune", "go on training a model, on your own text"))
    with_source(finetune, SOURCE.replace("held-out", "training"))
    finetune.add_argument("--tokens", type=amount, required=True, help="such as 200000 or 2e5")
    finetune.add_argument("--output", type=Path, required=True, metavar="FILE")
    finetune.add_argument("--lr", type=float, help="Muon's peak (default: by the model's width)")
    finetune.add_argument("--length", type=positive, help="of a row (default: as it was trained)")
    finetune.add_argument("--batch-tokens", type=positive, help="default: by the model's width")
    finetune.add_argument("--held-out-share", type=float, default=0.1)
    finetune.add_argument("--seed", type=int, default=0)
    finetune.add_argument("--track", action=BooleanOptionalAction, default=True, help="in MLflow")

    inspect = with_model("inspect", "draw each token's mismatch, sparse ratio and memory writes")
    with_text(inspect, required=True).add_argument("--out", type=Path, default="inspect.html")

    export = command("export", "write a folder that Hugging Face transformers loads")
    export.add_argument("checkpoint", type=Path)
    export.add_argument("folder", type=Path)


def main(argv: list[str] | None = None) -> None:
    arguments = vars(build_parser().parse_args(argv))
    with exit_with_message():
        import_module(f"lpcsm.commands.{arguments.pop('command')}").run(**arguments)
