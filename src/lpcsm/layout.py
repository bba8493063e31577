"""Where a study keeps its files, from its root. `dvc.yaml` names the same paths."""

from pathlib import Path
from typing import Any, NamedTuple

from lpcsm.origin import origin

BASE = "full"  # The variant that the claims are about.
FIXED_ARM = "full_fixed"  # Its stage B with a fixed sparse ratio.
SHORT_ROWS_ARM = "full_short_rows"  # Its stage C with every row cut in two.
CONTROL_ARMS = (FIXED_ARM, SHORT_ROWS_ARM)
SHORT_A = "a_short"  # Stage A again, from scratch on a fraction of its budget.

FINETUNE = "finetune"  # In place of a stage, for the runs of `lpcsm finetune`.
PRETRAINED = "pretrained"  # In place of a stage, for the models of `references`.

META_ARMS = ("adapting", "control")  # Of the meta stage, whose runs are named VARIANT_ARM.

RESULT_FORMAT = 1

DATA = Path("data")
MANIFESTS = DATA / "code"
SCRATCH = DATA / "scratch"
PUBLISHED = Path("reports/published")
TOKENIZER = DATA / "tokenizer.model"


# The corpus of each training stage. Its parent is the checkpoint that `dvc.yaml` lists for it.
ROUTES = {
    "a": "general",
    "b": "math",
    "c": "long",
    "recall": "long",
    "continual": "math",
    "meta": "long",
}
TUNABLE = ("a", "b", "c", "recall")  # The stages that have a `tune_` stage before them.


def source_file(name: str) -> Path:
    return DATA / "sources" / f"{name}.json"


def hashes_file(name: str) -> Path:
    return SCRATCH / f"{name}.hashes"


def passed_over_file(name: str) -> Path:
    """Apart from the corpus, so that a stray file in a source changes the report and no model."""
    return DATA / "results" / "corpus" / f"{name}.json"


def corpus_folder(name: str) -> Path:
    return DATA / "corpora" / name


def tokens_folder(name: str) -> Path:
    return DATA / "tokens" / name


def tuned_file(route: str, variant: str) -> Path:
    """The chosen values alone, so that a sweep which chooses them again retrains nothing."""
    return DATA / "tuned" / route / f"{variant}.json"


class Run(NamedTuple):
    """One trained model, of which there may be results of several kinds."""

    stage: str
    variant: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.variant}-{self.seed}"

    @property
    def checkpoint(self) -> Path:
        return DATA / "models" / f"{self.name}.safetensors"

    def result(self, kind: str) -> Path:
        return DATA / "results" / kind / f"{self.name}.json"

    @property
    def route(self) -> str:
        """Its key in `ROUTES` and in the `train` section of the params."""
        return "a" if self.stage == SHORT_A else self.stage

    def about(self, kind: str, fingerprint: str, params: dict[str, Any]) -> dict[str, Any]:
        """What heads a result file of this run, and describes it in MLflow."""
        name = self.name if kind in ("train", self.stage) else f"{kind}/{self.name}"
        head = {"format": RESULT_FORMAT, "name": name, "kind": kind, "fingerprint": fingerprint}
        return head | self._asdict() | {"origin": origin(), "params": self._asdict() | params}


TRADEOFF = Run("cms", "linear", 0)  # Names the one result that is about no language model.
