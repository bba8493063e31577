"""What training minimises: the language-model loss plus the weighted auxiliary ones."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.train import LossWeights
from lpcsm.model.copies import Copies
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.output import Output, needed_tokens
from lpcsm.model.state import State
from lpcsm.ops.cross_entropy import weighted_loss
from lpcsm.runtime.compiler import Compile, compiler, uncompiled
from lpcsm.runtime.fast_paths import autocast
from lpcsm.training.test_time import DocumentScorer

# The signal whose mean each auxiliary loss is.
CHARGED_SIGNALS = {"prediction": "mismatch", "sparsity": "sparse_ratio"}


class Objective(nn.Module):
    """A module, since DistributedDataParallel must see every use of a weight within one call."""

    def __init__(
        self,
        model: LanguageModel,
        loss_weights: LossWeights,
        adaptation: Adaptation | None,
    ) -> None:
        super().__init__()
        self.model, self.loss_weights, self.adaptation = model, loss_weights, adaptation
        self.compiled: Compile = uncompiled

    def set_compiled(self, compiled: bool) -> None:
        self.compiled = compiler() if compiled else uncompiled

    def forward(
        self,
        tokens: Tensor,
        weights: Tensor,
        past: Tensor | None = None,
        charges: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """The arguments are the fields of a `Batch`."""
        inputs, targets, table = tokens[:, :-1], tokens[:, 1:], self.model.table
        with autocast(self.model.device):
            if self.adaptation:
                output = self._adapting(inputs, targets)
            else:
                state = State(table=table.remember(past)) if table and past is not None else None
                output = self.model(inputs, state, keep_state=False, compile=self.compiled)
            # The lookups have shapes that depend on the text, so they stay out of compiled code.
            copies = output.copies
            return self.compiled(losses)(
                output, copies, targets, weights, charges, self.loss_weights, self.model.end
            )

    def _adapting(self, inputs: Tensor, targets: Tensor) -> Output:
        """The output under test-time training on each row, differentiable through its updates."""
        scorer = DocumentScorer(self.model, len(inputs), self.adaptation, through_updates=True)
        outputs: list[Output] = []
        with sdpa_kernel(SDPBackend.MATH):  # The only attention with a second derivative.
            while scorer.position < inputs.shape[1]:
                if outputs:
                    scorer.advance()
                piece = slice(scorer.position, scorer.position + scorer.room)
                outputs.append(scorer.score(inputs[:, piece], targets[:, piece])[0])
        return Output.joined(outputs)


def losses(
    output: Output,
    copies: Copies | None,
    targets: Tensor,
    weights: Tensor,
    charges: Tensor | None,
    loss_weights: LossWeights,
    end: int,
) -> dict[str, Tensor]:
    """`loss`, each of its terms and the mean of each signal. `weights` should have mean 1."""
    weights, needed = weights / targets.numel(), needed_tokens(targets, copies)
    language, log_probs = weighted_loss(output.hidden, output.embedding, needed, weights)
    means = {name: signal.mean() for name, signal in output.signals.items()}
    terms = {term: means[name] for term, name in CHARGED_SIGNALS.items() if name in means}
    gates = output.signals.get("write_gate")
    if charges is not None and gates is not None and gates.shape[1:] == charges.shape:
        terms["write"] = (gates * charges).mean()
    if output.stop_logits is not None:
        ends = (targets == end).to(output.stop_logits.dtype)
        terms["stop"] = F.binary_cross_entropy_with_logits(output.stop_logits, ends)
    total = sum((getattr(loss_weights, term) * value for term, value in terms.items()), language)
    named = {f"{term}_loss": value for term, value in terms.items()}
    if copies:
        # The network keeps a loss of its own. Trained only through the mixture, it would leave to
        # the table what it could have learned, and do worse where there is little past to look in.
        named["network_loss"], language = (
            language,
            (weights * copies.losses(targets, log_probs)).sum(),
        )
        total = total + language
    return {"loss": total, "lm_loss": language} | named | means
