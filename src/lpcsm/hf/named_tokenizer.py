"""Open a tokenizer that someone else has trained."""

from functools import cache
from pathlib import Path
from typing import Any

from lpcsm.config.data import TokenizerChoice
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.data.tokenizer_kinds import HuggingFaceTokenizer, SentencePiece
from lpcsm.errors import InputError
from lpcsm.hf.names import local_path, pretrained

USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]")


def open_tokenizer(name: str) -> Tokenizer:
    """A sentencepiece model, a `tokenizer.json`, a folder of `transformers`, or a Hub name."""
    if (path := local_path(name)) and path.is_file():
        if path.name == "tokenizer.json" and path.with_name("tokenizer_config.json").exists():
            return open_tokenizer(str(path.parent))
        try:
            return _from_json(path) if path.suffix == ".json" else SentencePiece(path.read_bytes())
        except Exception as error:  # `tokenizers` raises the base class itself.
            kind = "a tokenizer.json" if path.suffix == ".json" else "a sentencepiece model"
            raise InputError(f"cannot read {name} as {kind}: {error}") from None
    with pretrained(name, "a tokenizer") as place:
        from transformers import AutoTokenizer  # Imported late: it is optional.

        return from_transformers(AutoTokenizer.from_pretrained(**place))


@cache
def vocabulary_of(choice: TokenizerChoice) -> int:
    return len(open_tokenizer(choice)) if isinstance(choice, str) else choice.vocabulary


def from_transformers(tokenizer: Any) -> Tokenizer:
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # It makes one up if files are missing.
        raise ValueError("it has no tokenizer files")
    if not hasattr(tokenizer, "backend_tokenizer"):
        return SentencePiece(Path(tokenizer.vocab_file).read_bytes())
    return _with_end(tokenizer.backend_tokenizer, tokenizer.eos_token)


def _from_json(path: Path) -> Tokenizer:
    import tokenizers

    return _with_end(tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig")), None)


def _with_end(backend: Any, end: str | None) -> Tokenizer:
    """If none is stated, a token with one of the usual names; or else a new one."""
    known = (name for name in USUAL_ENDS if backend.token_to_id(name) is not None)
    end = end or next(known, USUAL_ENDS[0])
    backend.add_special_tokens([end])
    return HuggingFaceTokenizer.of(backend.to_str(), backend.token_to_id(end))
