"""Write a folder that `AutoModelForCausalLM` and `AutoTokenizer` load."""

from pathlib import Path

from lpcsm.data.tokenizer import END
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
        "bos_token_id": END,
        "eos_token_id": END,
        "pad_token_id": END,
        "auto_map": {
            "AutoConfig": "modeling_lpcsm.LpcsmConfig",
            "AutoModelForCausalLM": "modeling_lpcsm.LpcsmForCausalLM",
        },
    }
    wrapped = LpcsmForCausalLM(LpcsmConfig.from_dict(settings))
    wrapped.model = model
    wrapped.save_pretrained(folder)

    write_whole(folder / FILE, model.tokenizer.proto)
    LpcsmTokenizer(str(folder / FILE)).save_pretrained(folder)
    pointer = {"auto_map": {"AutoTokenizer": ["modeling_lpcsm.LpcsmTokenizer", None]}}
    config = folder / "tokenizer_config.json"
    write_json(config, read_json(config) | pointer)
