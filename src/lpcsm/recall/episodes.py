"""Training rows of real text in which values are stated under names, and later asked for."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from lpcsm.config.episodes import Episodes
from lpcsm.data.batches import Batch, TextBatches
from lpcsm.data.token_files import Tokens
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.recall.values import TRAINED_KINDS, draw, draw_names
from lpcsm.recall.wordings import Wording, Writer, sentence

HEAD_START_SHARE = 0.2
CHARGE_START_SHARE = 1 / 3  # Charged from the start, a memory would shut before it was of use.


class Insert(NamedTuple):
    time: float  # How far into the row's text it stands, from 0 to 1.
    tokens: list[int]
    answer: slice = slice(0)
    is_plain: bool = False  # Whether it is filler, which a memory should pass over.


class EpisodeBatches:
    def __init__(
        self,
        text: TextBatches,
        tokenizer: Tokenizer,
        config: Episodes,
        answer_weight: float,
        steps: int,
    ) -> None:
        self.text, self.tokenizer, self.config, self.steps = text, tokenizer, config, steps
        self.answer_weight = answer_weight

    def __call__(self, step: int) -> Batch:
        random, batch = Random(repr((self.text.seed, step))), self.text(step)
        head_start = self.config.head_start * max(0, 1 - step / (HEAD_START_SHARE * self.steps))
        charges = np.full_like(batch.weights, step >= CHARGE_START_SHARE * self.steps)
        for tokens, weights, row_charges in zip(batch.tokens, batch.weights, charges, strict=True):
            inserts = _Row(self.tokenizer, self.config, random, tokens).inserts()
            text = tokens[: len(tokens) - sum(len(each.tokens) for each in inserts)].copy()
            end = used = 0
            for insert in inserts:
                cut = round(insert.time * len(text))
                piece = np.concatenate([text[used:cut], insert.tokens])
                tokens[end : end + len(piece)] = piece
                end, used = end + len(piece), cut
                start = end - len(insert.tokens)
                # Random names and values cannot be predicted: their loss is only noise.
                weights[max(0, start - 1) : end - 1] = 0
                weights[max(0, start - 1) : end - 1][insert.answer] = (
                    self.answer_weight + head_start
                )
                row_charges[start:end] *= insert.is_plain
            tokens[end:] = text[used:]
        return batch._replace(charges=charges)


class _Row:
    """What is put into one row: episodes, and distractions from them."""

    def __init__(self, tokenizer: Tokenizer, config: Episodes, random: Random, text: Tokens):
        self.tokenizer, self.config, self.random, self.text = tokenizer, config, random, text
        self.writer = Writer(random, tokenizer.decode(text))

    def inserts(self) -> list[Insert]:
        """As many whole episodes as were drawn and fit, interleaved in the order of reading."""
        random, inserts, room = self.random, list[Insert](), len(self.text)
        count, is_uniform = random.randint(1, self.config.max_identifiers), random.random() < 0.5
        kind, wording = self._style()
        for name in draw_names(random, "train", count, self.writer.name):
            kind, wording = (kind, wording) if is_uniform else self._style()
            episode = list(self._episode(name, kind, wording))
            if (size := sum(len(each.tokens) for each in episode)) <= room:
                inserts, room = inserts + episode, room - size
        return sorted(inserts, key=lambda each: each.time)

    def _style(self) -> tuple[str, Wording]:
        kind = self.random.choice([*TRAINED_KINDS, "word"])  # Words are the hardest to pick out.
        return kind, self.writer.wording(value_is_a_word=kind == "word")

    def _value(self, kind: str) -> str:
        if kind == "word" and self.random.random() < 0.3:
            return max(self.writer.word(), self.writer.word(), key=len)
        return draw(TRAINED_KINDS[kind], self.random, "train")

    def _episode(self, name: str, kind: str, wording: Wording) -> Iterator[Insert]:
        random = self.random
        # Drawing the gap first makes long gaps as common as short ones.
        gap, apart = random.random(), random.random() < 0.1
        stated = random.uniform(0, 1 - gap)
        times, asked = [stated], stated + gap
        if random.random() < self.config.reassigned_share:
            times.append(random.uniform(stated, asked))
        for time in times:
            value = self._value(kind)
            yield Insert(
                time, sentence(self.tokenizer, wording.statement, name, value, apart).tokens
            )
        yield from self._distractions(name, stated, asked)
        question, answer = sentence(self.tokenizer, wording.question, name, value, apart)
        yield Insert(asked, question, slice(answer.start, None))

    def _distractions(self, name: str, stated: float, asked: float) -> Iterator[Insert]:
        random, share = self.random, self.config.distractor_share
        if random.random() < share:  # A value that belongs to no name.
            stray = " " + self._value(random.choice([*TRAINED_KINDS]))
            yield Insert(random.random(), self.tokenizer.encode_within(stray), is_plain=True)
        if random.random() < share / 3:  # The name, without a value.
            mention = self.tokenizer.encode_within(f" {name}{self.writer.phrase(1, 3)}.")
            yield Insert(random.uniform(stated, asked), mention)
        if random.random() < share:  # Text that repeats, as much does in a long past.
            start = random.randrange(1 + len(self.text) // 4)
            yield Insert(
                asked, self.text[start : start + random.randint(4, 20)].tolist(), is_plain=True
            )
