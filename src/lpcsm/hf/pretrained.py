"""Any causal language model of `transformers`, behind the interface that we score and probe."""

from collections.abc import Sequence
from copy import deepcopy
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig
from transformers.cache_utils import Cache

from lpcsm.data.tokenizer import Tokenizer
from lpcsm.errors import InputError
from lpcsm.evaluation.self_check import relative_error
from lpcsm.hf.attention import use_our_attention
from lpcsm.hf.cache import Context
from lpcsm.hf.export import load_export
from lpcsm.hf.levels import cut_mlps
from lpcsm.hf.model import LpcsmConfig
from lpcsm.hf.named_tokenizer import from_transformers
from lpcsm.hf.names import fetched_revision, pretrained
from lpcsm.model.predictor import Predictor
from lpcsm.ops.precision import widen

PIECE_TOKENS = {"cpu": 1024, "cuda": 8192}  # All their logits are held at once.
CACHE_BYTES = 1e9  # For the texts that are read together.
CONTEXT_KEYS = ("n_positions", "max_position_embeddings", "n_ctx", "max_seq_len")
MIN_READ_TOKENS = 256  # Of each row in a call that needs no logits.
TOLERANCE = 1e-3  # Of logits that should be equal, in float32.
UNSTATED_CONTEXT = 2048  # As in lm-evaluation-harness.


def load_pretrained(name: str) -> Predictor:
    with pretrained(name, "a causal language model") as place:
        config, _ = PreTrainedConfig.get_config_dict(**place)
        if config.get("model_type") == LpcsmConfig.model_type:
            return load_export(Path(place["pretrained_model_name_or_path"]))
        auto: Any = AutoModelForCausalLM
        network, loaded = auto.from_pretrained(
            **place, dtype=torch.float32, output_loading_info=True
        )
        if missing := sorted(loaded["missing_keys"]):  # They would be left random.
            raise ValueError(f"its files lack {len(missing)} weights, such as {missing[0]}")
        tokenizer = AutoTokenizer.from_pretrained(**place)
        model = PretrainedModel(network, from_transformers(tokenizer), tokenizer.bos_token_id)
        model.revision = fetched_revision(name)
        return model


class Prediction(NamedTuple):
    logits: Tensor
    state: Context

    @property
    def hidden(self) -> Tensor:
        """What the check of fast paths compares. An offset common to all logits means nothing."""
        return self.logits - self.logits.mean(-1, keepdim=True)

    def losses(self, targets: Tensor) -> Tensor:
        flat = F.cross_entropy(self.logits.flatten(0, 1), targets.flatten(), reduction="none")
        return flat.view(targets.shape)


class PretrainedModel(Predictor):
    """Its state grows up to its context, `trained_length`, and it can read no further."""

    top_blocks: int | None = None  # Those whose MLPs get levels; by default, a third.
    revision: str | None = None  # The commit that it was fetched at, if from the Hub.

    def __init__(self, network: Any, tokenizer: Tokenizer, opener: int | None) -> None:
        super().__init__()
        self.network, self.tokenizer = network.requires_grad_(False), tokenizer
        self.end = tokenizer.end
        self.opener = self.end if opener is None else opener
        stated = (getattr(network.config.get_text_config(), key, None) for key in CONTEXT_KEYS)
        self.trained_length = next((n for n in stated if n and n > 0), UNSTATED_CONTEXT)
        self._uses_cache = True
        self._can_skip_logits = "logits_to_keep" in signature(network.forward).parameters
        if isinstance(head := network.get_output_embeddings(), nn.Linear):
            head.__class__ = _WideHead
        use_our_attention(network)
        self.eval()
        self._check_reading()

    @property
    def embedding(self) -> Tensor:  # type: ignore[override]
        return self.network.get_input_embeddings().weight

    @property
    def attention_reach(self) -> int:
        return self.trained_length

    @property
    def window(self) -> int:
        return self.trained_length

    has_bounded_state = has_slow_memory = False
    level_count = 1

    @property
    def piece_tokens(self) -> int:
        return PIECE_TOKENS[self.device.type]

    def rows_at_once(self, length: int) -> int:
        return max(1, int(CACHE_BYTES / self._token_bytes / min(length, self.trained_length)))

    def with_levels(self, periods: Sequence[int | None]) -> Self:
        shared = {id(each): each for each in (*self.parameters(), self.tokenizer)}
        copy = deepcopy(self, shared)
        cut_mlps(copy.network, len(periods), self.top_blocks)
        return copy

    def read(self, context: Tensor, following: int) -> Context | None:
        if following >= self.trained_length:
            raise InputError(f"a question does not fit the context of {self.trained_length} tokens")
        visible = F.pad(context[:, following - self.trained_length :], (1, 0), value=self.opener)
        state = None
        for piece in visible.split(max(MIN_READ_TOKENS, self.piece_tokens // len(visible)), 1):
            state = self(piece, state, last_only=True).state
        return state

    def forward(
        self, tokens: Tensor, state: Context | None = None, *, last_only: bool = False
    ) -> Prediction:
        whole = tokens if state is None else torch.cat([state.tokens, tokens], 1)
        if whole.shape[1] > self.trained_length:
            raise InputError(f"this model can read at most {self.trained_length:,} tokens at once")
        cache = state and state.cache_to_update()
        kept = 1 if last_only else tokens.shape[1]
        arguments: dict[str, Any] = {} if cache is None else {"cache": cache}
        arguments |= {"logits_to_keep": kept} if self._can_skip_logits else {}
        unread = whole if cache is None else tokens
        output = self.network(input_ids=unread, use_cache=self._uses_cache, **arguments)
        cache = output.get("cache") if self._uses_cache else None
        state = Context(whole, cache if isinstance(cache, Cache) else None)
        return Prediction(widen(output.logits[:, -kept:]), state)

    @torch.no_grad()
    def _check_reading(self) -> None:
        """Refuse a model that sees ahead, and do without a cache that changes its logits."""
        if max(self.end + 1, len(self.tokenizer)) > len(self.embedding):
            raise ValueError("its tokenizer has tokens that the model lacks")
        random = torch.Generator().manual_seed(0)
        length = min(8, self.trained_length)
        tokens = torch.randint(len(self.tokenizer), (2, length), generator=random).to(self.device)
        whole, first = self(tokens).hidden, self(tokens[:, : length // 2])
        self._token_bytes = first.state.nbytes / first.state.tokens.numel()
        if relative_error(first.hidden, whole[:, : length // 2]) > TOLERANCE:
            raise ValueError("its logits depend on later tokens")
        try:
            rest = self(tokens[:, length // 2 :], first.state.select(torch.arange(2))).hidden
            self._uses_cache = relative_error(rest, whole[:, length // 2 :]) <= TOLERANCE
        except Exception:  # Some recurrent models go on from a cache by only one token a call.
            self._uses_cache = False


class _WideHead(nn.Linear):
    """GPT-2's logits lie near −100, where bfloat16 would round them by a quarter of a nat."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.to(self.weight.dtype))
