"""What training minimises: the language-model loss plus the weighted auxiliary ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.config.train import LossWeights
from lpcsm.data.tokenizer import END
from lpcsm.model.language_model import LanguageModel, Output
from lpcsm.ops.cross_entropy import weighted_loss
from lpcsm.training.device import autocast

# The signal whose mean each auxiliary loss is.
CHARGED_SIGNALS = {"prediction": "mismatch", "sparsity": "sparse_ratio"}


class Objective(nn.Module):
    """A module, since DistributedDataParallel must see every use of a weight within one call."""

    def __init__(self, model: LanguageModel, loss_weights: LossWeights, compiled: bool) -> None:
        super().__init__()
        self.model, self.loss_weights = model, loss_weights
        self.losses = torch.compile(losses, dynamic=False) if compiled else losses
        if compiled:
            for block in model.blocks:  # One by one: all share one graph, so compiling is quick.
                block.compile(dynamic=False)

    def forward(self, tokens: Tensor, weights: Tensor) -> dict[str, Tensor]:
        with autocast(self.model.device):
            return self.losses(
                self.model(tokens[:, :-1]), tokens[:, 1:], weights, self.loss_weights
            )


def losses(
    output: Output, targets: Tensor, weights: Tensor, loss_weights: LossWeights
) -> dict[str, Tensor]:
    """`loss`, each of its terms and the mean of each signal. `weights` should have mean 1."""
    language = weighted_loss(output.hidden, output.embedding, targets, weights / targets.numel())
    means = {name: signal.mean() for name, signal in output.signals.items()}
    terms = {term: means[name] for term, name in CHARGED_SIGNALS.items() if name in means}
    if output.stop_logits is not None:
        ends = (targets == END).to(output.stop_logits.dtype)
        terms["stop"] = F.binary_cross_entropy_with_logits(output.stop_logits, ends)
    total = sum((getattr(loss_weights, term) * value for term, value in terms.items()), language)
    named = {f"{term}_loss": value for term, value in terms.items()}
    return {"loss": total, "lm_loss": language} | named | means
