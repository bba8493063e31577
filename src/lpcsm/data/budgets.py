"""Whether a corpus is large enough for a stage."""

from typing import Any

from lpcsm.config.train import Budget


def shortfall(stage: str, budget: Budget, corpus: dict[str, Any], max_epochs: float) -> str:
    """What is wrong, if anything. `corpus` is the `about.json` of its token files."""
    name = f"data.{corpus['name']} ({corpus['source']})"
    for side in ("train", "held_out"):
        if (size := corpus[f"{side}_tokens"]) <= budget.length:
            return (
                f"{name} has {size} {side} tokens, too few for a row of "
                f"train.{stage}.length = {budget.length}"
            )
    if (epochs := budget.tokens / corpus["train_tokens"]) > max_epochs:
        return (
            f"train.{stage}.tokens would read {name} {epochs:.2f} times, and data.max_epochs "
            f"is {max_epochs:g}. Train on fewer tokens, draw more text, or raise the limit"
        )
    return ""


def lacks_development(user: str, length: int, corpus: dict[str, Any]) -> str:
    """What is wrong, if anything, for a `user` that chooses its settings on rows of `length`."""
    if (size := corpus["development_tokens"]) > length:
        return ""
    return (
        f"{user} chooses on development text, of which data.{corpus['name']} has {size} tokens. "
        "Use more documents, or raise data.split.development_share"
    )
