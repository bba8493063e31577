"""The fast paths for using a trained model, once they have agreed with the plain path on it."""

from dataclasses import replace
from functools import cache
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from lpcsm.config.runtime import Runtime
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.predictor import Predictor
from lpcsm.ops.precision import widen
from lpcsm.runtime.choice import proven_paths, wanted_paths
from lpcsm.runtime.fast_paths import PLAIN, FastPaths, autocast
from lpcsm.usage import metered

CHUNKS = 2  # In the check, so that the slow memory is written and read.
# Relative errors. In bfloat16, sparse control keeps other channels for some tokens.
FLOAT32_LIMITS = {"output": 1e-2, "gradient": 5e-2}
BFLOAT16_LIMITS = {"output": 0.25, "gradient": 0.6}

_proven: WeakKeyDictionary[Predictor, dict[object, FastPaths]] = WeakKeyDictionary()


def scoring_paths(model: Predictor, runtime: Runtime, adapting: bool = False) -> FastPaths:
    """Checked once for each model. `adapting` needs gradients, so those are compared too."""
    wanted = wanted_paths(runtime, model.device, model.embedding.shape[1], 0)
    wanted = replace(wanted, cuda_graph=False)
    known, key = _proven.setdefault(model, {}), (wanted, adapting, model.device)
    if key in known:
        return known[key]
    plain = cache(lambda: _results(model, PLAIN, adapting))

    def disagreement(paths: FastPaths) -> str:
        limits = BFLOAT16_LIMITS if paths.bfloat16 else FLOAT32_LIMITS
        for name, result in _results(model, paths, adapting).items():
            if not (error := relative_error(result, plain()[name])) <= limits[name]:
                return f"the {name} differs from the plain path's by {error:.1e}"
        return ""

    with metered("checking"):
        return known.setdefault(key, proven_paths(wanted, disagreement))


def relative_error(fast: Tensor, plain: Tensor) -> float:
    return float((widen(fast) - plain).norm() / widen(plain).norm().clamp_min(1e-30))


def _results(model: Predictor, paths: FastPaths, adapting: bool) -> dict[str, Tensor]:
    length = min(model.trained_length, 32)
    if isinstance(model, LanguageModel):
        length = min(CHUNKS * model.config.chunk + 1, 256)
    name = next(name for name, weight in model.named_parameters() if weight is model.embedding)
    random = torch.Generator().manual_seed(0)
    tokens = torch.randint(len(model.embedding), (1, length), generator=random).to(model.device)
    embedding = model.embedding.detach().requires_grad_(adapting)
    with paths.applied(), torch.set_grad_enabled(adapting):
        with autocast(model.device):
            hidden = torch.func.functional_call(model, {name: embedding}, tokens).hidden
        results = {"output": hidden.detach()}
        if adapting:  # The embedding's gradient has passed through every operation.
            direction = torch.randn(hidden.shape, generator=random).to(hidden)
            (results["gradient"],) = torch.autograd.grad(hidden, embedding, direction)
    return results
