"""A `transformers` causal language model that holds ours, and adds no computation of its own."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from lpcsm.config.model import ModelConfig
from lpcsm.inference.decoding import next_logits
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.state import State


class LpcsmConfig(PreTrainedConfig):
    """`network` holds the keys of `model` in params.yaml."""

    model_type = "lpcsm"


@dataclass
class LpcsmOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None
    cache: State | None = None


class LpcsmForCausalLM(PreTrainedModel, GenerationMixin):
    config_class = LpcsmConfig
    base_model_prefix = "model"
    _is_stateful = True

    def __init__(self, config: LpcsmConfig) -> None:
        super().__init__(config)
        self.model = LanguageModel(ModelConfig(**config.network), config.vocab_size)
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: State | None = None,
        generating: bool = False,
        **unused: Any,
    ) -> LpcsmOutput:
        if attention_mask is not None:
            padded = attention_mask == 0
            if (padded[:, :-1] & ~padded[:, 1:]).any() or (generating and padded.any()):
                raise ValueError(
                    "lpcsm's memories cannot skip padding: pad on the right to score, and "
                    "generate from one prompt at a time, or from prompts of one length"
                )
        output = self.model(input_ids, cache)
        if generating:
            return LpcsmOutput(logits=next_logits(output)[:, None], cache=output.state)
        loss = None if labels is None else F.cross_entropy(output.logits[:, :-1].mT, labels[:, 1:])
        return LpcsmOutput(loss, output.logits, output.state)

    def prepare_inputs_for_generation(
        self,
        input_ids: Tensor,
        cache: State | None = None,
        attention_mask: Tensor | None = None,
        **unused: Any,
    ) -> dict[str, Any]:
        unread = input_ids[:, cache.position if cache else 0 :]
        mask = None if cache else attention_mask
        return {"input_ids": unread, "attention_mask": mask, "cache": cache, "generating": True}

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    def _reorder_cache(self, cache: State, rows: Tensor) -> State:
        return cache.select(rows)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        """Weights come from the file. Only the fixed ratios, which are config, need filling in."""
        for index, ratio in enumerate(self.model.config.fixed_ratios or ()):
            self.model.get_buffer(f"blocks.{index}.control.fixed_ratio").fill_(ratio)
