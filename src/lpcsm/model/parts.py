"""Small pieces that several parts of the block share."""

from torch import Tensor, nn

Carried = tuple[Tensor, ...]
"""What a part keeps of the tokens before this call."""

Signals = dict[str, Tensor]
"""What a block measures on the way, each [batch, length] or [batch, chunks]."""


def matrix(inputs: int, outputs: int, *, zero: bool = False) -> nn.Linear:
    """A hidden matrix: what Muon trains. One that writes to the residual starts at zero."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=0.0 if zero else inputs**-0.5)
    return layer


def matrix_flops(module: nn.Module) -> float:
    """Of one token through each of the module's matrices, once."""
    return 2 * sum(x.weight.numel() for x in module.modules() if isinstance(x, nn.Linear))
