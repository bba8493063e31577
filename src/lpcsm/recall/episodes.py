"""Training rows of real text in which identifiers are stated, and later asked for."""

from random import Random
from typing import NamedTuple

import numpy as np

from lpcsm.config.episodes import Episodes
from lpcsm.data.batches import Batch, TextBatches
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.recall.identifiers import ANSWER, draw_identifier, draw_names, draw_phrasing, sentence

HEAD_START_SHARE = 0.2


class Sentence(NamedTuple):
    time: float  # How far into the row's text it stands, from 0 to 1.
    tokens: list[int]
    is_question: bool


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
        random = Random(repr((self.text.seed, step)))
        batch = self.text(step)
        head_start = self.config.head_start * max(0, 1 - step / (HEAD_START_SHARE * self.steps))
        answer_weight = self.answer_weight + head_start
        for tokens, weights in zip(*batch, strict=True):
            sentences = self._sentences(random, room=len(tokens))
            text = tokens[: len(tokens) - sum(len(s.tokens) for s in sentences)].copy()
            end = used = 0
            for time, ids, is_question in sentences:
                cut = round(time * len(text))
                piece = np.concatenate([text[used:cut], ids])
                tokens[end : end + len(piece)] = piece
                end, used = end + len(piece), cut
                # Random names and identifiers cannot be predicted: their loss is only noise.
                weights[max(0, end - len(ids) - 1) : end - 1] = 0
                if is_question:
                    weights[: end - 1][ANSWER] = answer_weight
            tokens[end:] = text[used:]
        return batch

    def _sentences(self, random: Random, room: int) -> list[Sentence]:
        """As many whole episodes as were drawn and fit, interleaved in the order of reading."""
        sentences: list[Sentence] = []
        for name in draw_names(random, "train", random.randint(1, self.config.max_identifiers)):
            episode = self._episode(random, name)
            room -= sum(len(s.tokens) for s in episode)
            if room < 0:
                break
            sentences += episode
        return sorted(sentences, key=lambda s: s.time)

    def _episode(self, random: Random, name: str) -> list[Sentence]:
        # Drawing the gap first makes long gaps as common as short ones.
        gap = random.random()
        stated = random.uniform(0, 1 - gap)
        times = [stated]
        if random.random() < self.config.reassigned_share:
            times.append(stated + random.uniform(0, gap))
        phrasing = draw_phrasing(random)
        episode = []
        for time in times:
            identifier = draw_identifier(random, "train")
            statement = sentence(self.tokenizer, phrasing.statement, name, identifier)
            episode.append(Sentence(time, statement, False))
        question = sentence(self.tokenizer, phrasing.question, name, identifier)
        return [*episode, Sentence(stated + gap, question, True)]
