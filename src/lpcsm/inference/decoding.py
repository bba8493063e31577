"""Read one token at a time: as a plain call, or on a GPU as the replay of a CUDA graph."""

from copy import deepcopy
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from lpcsm.evaluation.self_check import relative_error
from lpcsm.model.block import Block
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.output import Output, logits_at
from lpcsm.model.state import State
from lpcsm.ops.precision import widen
from lpcsm.runtime.choice import proven_paths
from lpcsm.runtime.cuda_graph import CudaGraph
from lpcsm.runtime.fast_paths import FastPaths

ROOM = 2048  # Tokens for which full attention's cache has space, before it is captured anew.
WARM_UP_CHUNKS = 2  # Each place in a chunk has its own graph, which is run once and then captured.


def next_logits(output: Output, end: int) -> Tensor:
    """[batch, vocabulary]."""
    logits = widen(logits_at(-1, output.hidden, output.embedding, output.copies))
    if output.stop_logits is None:
        return logits
    return ending_where_due(logits, output.stop_logits[:, -1], end)


def ending_where_due(logits: Tensor, stop_logits: Tensor, end: int) -> Tensor:
    """Where the stop head finds an end likelier than not, it is certain."""
    is_text = torch.arange(logits.shape[-1], device=logits.device) != end
    return logits.masked_fill((stop_logits[..., None] > 0) & is_text, -torch.inf)


def with_bfloat16_matrices(model: LanguageModel) -> LanguageModel:
    """A copy that computes the same under autocast, but need not cast its weights at each token."""
    matrices = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
    narrow = {id(x): nn.Parameter(x.detach().bfloat16()) for x in (model.embedding, *matrices)}
    shared = {id(tokenizer): tokenizer} if (tokenizer := getattr(model, "tokenizer", None)) else {}
    return deepcopy(model, narrow | shared)


class Decoder:
    """Call it with tokens, [batch, 1], for the next logits. Gradients must be off."""

    def __init__(self, model: LanguageModel, state: State) -> None:
        self.model, self.state = model, state

    def __call__(self, tokens: Tensor) -> Tensor:
        output = self.model(tokens, self.state)
        self.state = output.state
        return next_logits(output, self.model.end)


class GraphedDecoder(Decoder):
    """A graph needs fixed addresses and shapes, so this holds a state that is changed in place."""

    def __init__(self, model: LanguageModel, state: State) -> None:
        self.model = model
        self._hold(state)

    def __call__(self, tokens: Tensor) -> Tensor:
        if self.state.position == self._full_at:
            self._hold(self.state)
        offset = self.state.position % _period(self.model)
        if offset not in self._graphs:
            self._graphs[offset] = CudaGraph(self._step, 1, next(iter(self._graphs.values()), None))
        logits = self._graphs[offset](tokens=tokens)["logits"]
        self.state = replace(self.state, position=self.state.position + 1)
        return logits

    def _hold(self, state: State) -> None:
        position = state.position
        self._full_at = None if self.model.has_bounded_state else position + ROOM
        blocks = tuple(
            {
                name: tuple(x.clone() for x in part)
                for name, part in carried.items()
                if name != "mixer"
            }
            | {"mixer": cast(Block, block).mixer.fixed_state(carried["mixer"], position, ROOM)}
            for block, carried in zip(self.model.blocks, state.blocks, strict=True)
        )
        clock = torch.tensor(position, device=self.model.device)
        self.state = replace(state, blocks=blocks, clock=clock)
        self._graphs: dict[int, CudaGraph] = {}

    def _step(self, tokens: Tensor) -> dict[str, Tensor]:
        output = self.model(tokens, self.state)
        for held, new in zip(self.state.tensors, output.state.tensors, strict=True):
            if new is not held:
                held.copy_(new)
        return {"logits": next_logits(output, self.model.end)}


def _period(model: LanguageModel) -> int:
    return model.config.chunk if model.config.memory_names else 1


def warm_up_tokens(model: LanguageModel) -> int:
    return WARM_UP_CHUNKS * _period(model)


def proven_decoder(model: LanguageModel, wants_graph: bool) -> type[Decoder]:
    """The graphed decoder if it is wanted and agrees with the plain one, on the active paths.

    A table is looked up on the CPU, which a graph cannot capture.
    """

    def disagreement(_: FastPaths) -> str:
        count = warm_up_tokens(model) + _period(model) + 2
        tokens = torch.arange(count, device=model.device)[:, None, None] % len(model.embedding)
        state = model(tokens[0]).state
        graphed, plain = (
            torch.cat(list(map(kind(model, state), tokens[1:]))).nan_to_num(neginf=0)
            for kind in (GraphedDecoder, Decoder)
        )
        error = relative_error(graphed, plain)
        return "" if error <= 0.1 else f"the logits differ from the plain path's by {error:.1e}"

    proven = proven_paths(
        FastPaths(cuda_graph=wants_graph and not model.config.table_choice), disagreement
    )
    return GraphedDecoder if proven.cuda_graph else Decoder
