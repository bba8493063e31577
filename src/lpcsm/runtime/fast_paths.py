"""The fast paths that a run may take, and the switch that puts them in force."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import torch


@dataclass(frozen=True)
class FastPaths:
    """In the order in which they are tried. With all of them off, a run takes the plain path."""

    bfloat16: bool = False
    onednn: bool = False  # For a CPU's float32 matrix products, in place of MKL.
    compile: bool = False
    kernels: bool = False  # Those of `ops/kernels`, in Triton.
    flex_attention: bool = False
    cuda_graph: bool = False

    @property
    def names(self) -> list[str]:
        return [name for name, is_on in asdict(self).items() if is_on]

    def __str__(self) -> str:
        return " + ".join(self.names) or "plain"

    @contextmanager
    def applied(self) -> Iterator[None]:
        global active
        products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        before = active, products.fp32_precision
        # This setting is torch's one route to oneDNN for float32. It permits rounding to bfloat16,
        # which only AMX and Arm do: `auto` avoids those, and the self-check would notice.
        active, products.fp32_precision = self, "bf16" if self.onednn else "ieee"
        try:
            yield
        finally:
            active, products.fp32_precision = before


PLAIN = FastPaths()

# Global, not thread-local, because a GPU's backward pass runs in another thread.
active = PLAIN


def autocast(device: torch.device) -> torch.autocast:
    """For a forward pass, in the precision of the active paths."""
    # A CUDA graph cannot hold autocast's cache of weights.
    return torch.autocast(
        device.type, torch.bfloat16, active.bfloat16, cache_enabled=not active.cuda_graph
    )
