"""A `transformers` causal language model that holds ours."""

from contextlib import ExitStack
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from lpcsm.config.model import ModelConfig
from lpcsm.hf.padding import LpcsmCache, read_without_padding
from lpcsm.inference.decoding import ending_where_due
from lpcsm.inference.precision import fast_kernels
from lpcsm.model.copies import Copies
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.mixers.base import Part
from lpcsm.model.output import logits_at
from lpcsm.model.state import State

IGNORED_LABEL = -100


class LpcsmConfig(PreTrainedConfig):
    """`network` holds the keys of `model` in params.yaml."""

    model_type = "lpcsm"
    keys_to_ignore_at_inference = ["cache"]  # noqa: RUF012


class LpcsmForCausalLM(PreTrainedModel, GenerationMixin):
    config_class = LpcsmConfig
    base_model_prefix = "model"
    accepts_loss_kwargs = True  # So that `Trainer` passes `num_items_in_batch`.
    _is_stateful = True

    def __init__(self, config: LpcsmConfig) -> None:
        network = ModelConfig(**config.network)
        config.update({"hidden_size": network.width, "num_hidden_layers": network.blocks})
        super().__init__(config)
        self.model = LanguageModel(network, config.vocab_size, config.eos_token_id)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: LpcsmCache | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        num_items_in_batch: Tensor | int | None = None,
        past_key_values: LpcsmCache | None = None,
        use_stop_head: bool = False,
    ) -> CausalLMOutputWithPast:
        """There is no `**kwargs`, so that an argument that we would not honour is an error."""
        if output_attentions:
            raise ValueError("output_attentions: lpcsm never holds its attention weights")
        tokens = self._tokens(input_ids, inputs_embeds)
        if use_cache is None:
            use_cache = labels is None and getattr(self.config, "use_cache", True)
        cache = _cache_of(cache, past_key_values, use_cache)
        real = _real_tokens(tokens, attention_mask, position_ids, cache)
        with_layers = output_hidden_states or (
            output_hidden_states is None and self.config.output_hidden_states
        )

        def read(rows: Tensor, columns: Tensor, state: State | None) -> tuple[list[Tensor], State]:
            embedded = None if inputs_embeds is None else inputs_embeds[rows, columns]
            return self._read(tokens[rows, columns], embedded, state, bool(with_layers))

        stops, *layers = read_without_padding(read, real, cache)
        copies = None
        if self.model.table is not None:
            copies, layers = Copies(*layers[: len(Copies._fields)]), layers[len(Copies._fields) :]
        kept = slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep
        logits = logits_at(kept, layers[-1], self.model.embedding, copies)
        if use_stop_head:
            logits = ending_where_due(logits, stops[:, kept], self.model.end)
        loss = None
        if labels is not None:
            # Neither padding nor a row's first token is a target, as in a run of the row alone.
            labels = labels.masked_fill(~real | (real.cumsum(1) < 2), IGNORED_LABEL)
            loss = self.loss_function(logits, labels, logits.shape[-1], num_items_in_batch)
        hidden_states = tuple(layers) if with_layers else None
        return CausalLMOutputWithPast(loss, logits, cache, hidden_states)  # type: ignore[arg-type]

    def _tokens(self, input_ids: Tensor | None, inputs_embeds: Tensor | None) -> Tensor:
        if inputs_embeds is None and input_ids is not None:
            return input_ids
        if inputs_embeds is None or input_ids is not None:
            raise ValueError("give exactly one of input_ids and inputs_embeds")
        if any(isinstance(part, Part) and part.reads_tokens for part in self.model.modules()):
            raise ValueError("inputs_embeds: a part of this model needs the tokens themselves")
        return inputs_embeds.new_zeros(inputs_embeds.shape[:2], dtype=torch.long)

    def _read(
        self, tokens: Tensor, embedded: Tensor | None, state: State | None, with_layers: bool
    ) -> tuple[list[Tensor], State]:
        """The stop logits, any copies, any layers' inputs with merged streams, and the output."""
        model, layers = self.model, []
        with ExitStack() as stack:
            if tokens.is_cuda and self.dtype == torch.float32:
                stack.enter_context(fast_kernels(model))
            for block in model.blocks[1:] if with_layers else ():
                stack.enter_context(
                    block.register_forward_pre_hook(lambda _, x: layers.append(x[0]))
                )
            output = model(tokens, state, embedded=embedded)
        copies = output.copies
        layers = [x if model.ends is None else model.ends.merge(x) for x in layers]
        if with_layers:
            layers.insert(0, F.embedding(tokens, model.embedding) if embedded is None else embedded)
        stops = output.stop_logits
        stops = output.hidden.new_zeros(tokens.shape) if stops is None else stops
        return [stops, *(copies or ()), *layers, output.hidden], output.state

    def prepare_inputs_for_generation(
        self, input_ids: Any, inputs_embeds: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        inputs = super().prepare_inputs_for_generation(
            input_ids, inputs_embeds=inputs_embeds, **kwargs
        )
        return inputs | {"use_stop_head": True}

    def get_input_embeddings(self) -> nn.Module:
        vocabulary, width = self.model.embedding.shape
        return self._sharing_the_embedding(nn.Embedding(vocabulary, width, device="meta"))

    def get_output_embeddings(self) -> nn.Module:
        vocabulary, width = self.model.embedding.shape
        return self._sharing_the_embedding(nn.Linear(width, vocabulary, bias=False, device="meta"))

    def set_input_embeddings(self, value: Any) -> None:
        self.model.embedding = value.weight

    def set_output_embeddings(self, new_embeddings: Any) -> None:
        self.set_input_embeddings(new_embeddings)  # They are tied.

    def _sharing_the_embedding(self, module: nn.Module) -> nn.Module:
        module.weight = self.model.embedding
        return module

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        """Weights come from the file. Only the fixed ratios, which are config, need filling in."""
        for index, ratio in enumerate(self.model.config.fixed_ratios or ()):
            self.model.get_buffer(f"blocks.{index}.control.fixed_ratio").fill_(ratio)


def _cache_of(cache: object, past_key_values: object, use_cache: bool) -> LpcsmCache | None:
    if cache is not None and past_key_values is not None:
        raise ValueError("give only one of cache and past_key_values")
    cache = past_key_values if cache is None else cache
    if cache is None:
        return LpcsmCache() if use_cache else None
    if not isinstance(cache, LpcsmCache):
        raise TypeError(
            f"the cache must be one that this model returned, not a {type(cache).__name__}"
        )
    return cache


def _real_tokens(
    tokens: Tensor, mask: Tensor | None, positions: Tensor | None, cache: LpcsmCache | None
) -> Tensor:
    """[batch, length]. A mask may also cover what the cache has read."""
    batch, length = tokens.shape
    shapes = {(batch, length), (batch, length + (cache.columns if cache else 0))}
    if mask is not None and mask.shape not in shapes:
        raise ValueError(f"attention_mask should be [batch, length], not {list(mask.shape)}")
    real = torch.ones_like(tokens, dtype=torch.bool) if mask is None else mask[:, -length:] != 0
    if positions is not None and (real[:, 1:] & real[:, :-1] & (positions.diff() != 1)).any():
        raise ValueError("position_ids must count up by one: lpcsm cannot part packed sequences")
    return real
