"""Write a folder that `AutoModelForCausalLM` and `AutoTokenizer` load, and read it back."""

from copy import deepcopy
from pathlib import Path

import torch
from transformers import PreTrainedTokenizerFast

from lpcsm.data.tokenizer import Tokenizer
from lpcsm.data.tokenizer_kinds import HuggingFaceTokenizer, SentencePiece
from lpcsm.files import read_json, write_json, write_whole
from lpcsm.hf.model import LpcsmConfig, LpcsmForCausalLM
from lpcsm.hf.tokenizer import FILE, LpcsmTokenizer
from lpcsm.model.language_model import LanguageModel

POINTER = b'''"""The classes are those of the installed lpcsm package."""

from lpcsm.hf.model import LpcsmConfig, LpcsmForCausalLM
from lpcsm.hf.tokenizer import LpcsmTokenizer
'''
# Our memories have no limit, but tools that read this hold the logits of so many tokens at once.
POSITIONS = 32_768


def export(model: LanguageModel, folder: Path) -> None:
    write_whole(folder / "modeling_lpcsm.py", POINTER)
    settings = {
        "network": model.config.model_dump(),
        "vocab_size": len(model.tokenizer),
        "max_position_embeddings": POSITIONS if model.has_bounded_state else model.trained_length,
        "trained_length": model.trained_length,
        "bos_token_id": model.end,
        "eos_token_id": model.end,
        "pad_token_id": model.end,
        "auto_map": {
            "AutoConfig": "modeling_lpcsm.LpcsmConfig",
            "AutoModelForCausalLM": "modeling_lpcsm.LpcsmForCausalLM",
        },
    }
    wrapped = LpcsmForCausalLM(LpcsmConfig.from_dict(settings))
    wrapped.model = model
    wrapped.save_pretrained(folder)
    _export_tokenizer(model.tokenizer, folder)


def _export_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    if isinstance(tokenizer, HuggingFaceTokenizer):
        end, backend = tokenizer.pieces[tokenizer.end], deepcopy(tokenizer.backend)
        backend.post_processor = None  # It would add special tokens that training never saw.
        PreTrainedTokenizerFast(
            tokenizer_object=backend,
            eos_token=end,
            pad_token=end,
            split_special_tokens=True,
            model_input_names=LpcsmTokenizer.model_input_names,
        ).save_pretrained(folder)
        return
    write_whole(folder / FILE, tokenizer.stored)
    LpcsmTokenizer(str(folder / FILE)).save_pretrained(folder)
    pointer = {"auto_map": {"AutoTokenizer": ["modeling_lpcsm.LpcsmTokenizer", None]}}
    config = folder / "tokenizer_config.json"
    write_json(config, read_json(config) | pointer)


def load_export(folder: Path) -> LanguageModel:
    """Our own model again, without running the folder's code."""
    wrapped = LpcsmForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model, config = wrapped.model, wrapped.config
    model.trained_length = getattr(config, "trained_length", config.max_position_embeddings)
    if (folder / FILE).exists():
        model.tokenizer = SentencePiece((folder / FILE).read_bytes())
    else:
        stored = (folder / "tokenizer.json").read_text("utf-8")
        model.tokenizer = HuggingFaceTokenizer.of(stored, model.end)
    return model.eval()
