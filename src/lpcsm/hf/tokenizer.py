"""A `transformers` tokenizer that gives the very ids of a sentencepiece one of ours."""

from itertools import chain
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizer

from lpcsm.data.tokenizer_kinds import SentencePiece

FILE = "tokenizer.model"


class LpcsmTokenizer(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": FILE}  # noqa: RUF012
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(self, vocab_file: str, **settings: Any) -> None:
        self.ours = SentencePiece(Path(vocab_file).read_bytes())
        self.ids = {piece: token for token, piece in enumerate(self.ours.pieces)}
        end = self.ours.pieces[self.ours.end]
        # Text that spells the end token is text, as it is in training.
        usual = {"eos_token": end, "pad_token": end, "split_special_tokens": True}
        super().__init__(**usual | settings)

    @property
    def vocab_size(self) -> int:
        return len(self.ours)

    def get_vocab(self) -> dict[str, int]:
        return dict(self.ids)

    def _tokenize(self, text: str, **unused: Any) -> list[str]:
        return [self.ours.pieces[token] for token in self.ours.encode(text)]

    def _convert_token_to_id(self, token: str) -> int:
        return self.ids[token]

    def _convert_id_to_token(self, index: int) -> str:
        return self.ours.pieces[index]

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        """The end token is spelled out, as tools use its text to stop generating."""
        end = self.ours.pieces[self.ours.end]
        spelled = (self.ours.encode_within(x) if x == end else [self.ids[x]] for x in tokens)
        return self.ours.decode(chain.from_iterable(spelled))

    def save_vocabulary(
        self, save_directory: str, filename_prefix: str | None = None
    ) -> tuple[str]:
        path = Path(save_directory) / "-".join(filter(None, [filename_prefix, FILE]))
        path.write_bytes(self.ours.stored)
        return (str(path),)
