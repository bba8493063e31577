"""What the papers claim, and the figures that they give for it."""

from typing import NamedTuple

from lpcsm.layout import BASE, FIXED_ARM, SHORT_ROWS_ARM

HIGHER, LOWER = 1, -1


class Arm(NamedTuple):
    stage: str
    variant: str


class Claim(NamedTuple):
    """That a measure is `HIGHER` or `LOWER` in the second arm than in the first, its control."""

    kind: str  # Which evidence it is judged on.
    statement: str
    first: Arm
    second: Arm
    sign: int
    paper: str = "no figure known"
    paper_share: float | None = None  # The paper's effect, as a share of its control's loss.


A, B, C = (Arm(stage, BASE) for stage in "abc")


def _without(part: str) -> Arm:
    return Arm("a", f"no_{part}")


# A probe's effect is a change in the gain over its control, which rises as cross-entropy falls.
# fmt: off
PAPER_CLAIMS = {
    "mhc": Claim(
        "loss", "Removing mHC raises stage A loss",
        A, _without("mhc"), HIGHER, "12.630 → 15.127", 15.127 / 12.630 - 1),
    "slow_memory": Claim(
        "loss", "Removing slow memory raises stage A loss",
        A, _without("slow_memory"), HIGHER, "0.32% higher", 0.0032),
    "predictive_coding": Claim(
        "loss", "Removing predictive coding lowers stage A loss",
        A, _without("predictive_coding"), LOWER),
    "ont": Claim(
        "loss", "Removing ONT lowers stage A loss",
        A, _without("ont"), LOWER),
    "stop_head": Claim(
        "loss", "Removing the stop head lowers stage A loss",
        A, _without("stop_head"), LOWER),
    "adaptive_control": Claim(
        "sparsity", "Fixing the sparse ratio raises stage B loss",
        B, Arm("b", FIXED_ARM), HIGHER, "10.787 → 12.137", 12.137 / 10.787 - 1),
    "long_context": Claim(
        "stability", "Stage C trains stably, to a lower loss than the same tokens in short rows",
        Arm("c", SHORT_ROWS_ARM), C, LOWER, "final loss 11.582"),
    "probe_stage_c": Claim(
        "probe", "Stage C improves distant recall",
        A, C, HIGHER, "14.396 → 12.031", 1 - 12.031 / 14.396),
    "probe_ont": Claim(
        "probe", "Removing ONT harms distant recall",
        A, _without("ont"), LOWER, "14.396 → 15.427", 1 - 15.427 / 14.396),
    "probe_predictive_coding": Claim(
        "probe", "Removing predictive coding harms distant recall",
        A, _without("predictive_coding"), LOWER),
    "cms_frontier": Claim(
        "frontier", "Nested Learning's several periods together beat any single one",
        A, A, LOWER),
}
# fmt: on
