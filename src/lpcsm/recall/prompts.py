"""The probe's prompts: an identifier stated, a gap of held-out text, and the question."""

from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpcsm.config.probe import Condition
from lpcsm.data.token_files import Tokens
from lpcsm.data.tokenizer import END, Tokenizer
from lpcsm.recall.identifiers import ANSWER, STANDARD, UNSEEN, draw_identifier, draw_names, sentence

MAX_LEAD = 16  # Tokens of text before the first statement, at least one and at most this many.


class Cell(NamedTuple):
    gap: int  # Tokens from the end of the statement to the start of the question.
    identifiers: int
    condition: Condition


class Prompts(NamedTuple):
    """Prompts whose questions start at the same position, so that they can be read together."""

    stated: NDArray[np.int64]  # [prompts, length], up to the question.
    control: NDArray[np.int64]  # The same, with another identifier stated.
    question: NDArray[np.int64]  # [prompts, length], with the answer, padded on the right.
    answer_at: NDArray[np.int64]  # [prompts, symbols]: positions in `question`.


class _Draft(NamedTuple):
    before: list[int]  # Ends with the statement that is asked for.
    after: list[list[int]]  # Other statements, which stand inside the gap.
    other_identifier: list[int]
    question: list[int]
    room: int  # The gap that the other statements need, should the first be asked for.


def build_prompts(
    tokenizer: Tokenizer, text: Tokens, cell: Cell, count: int, random: Random
) -> Prompts | None:
    """`count` prompts, or None where the other identifiers' statements cannot fit in the gap."""
    drafts = [_draft(tokenizer, cell, random) for _ in range(count)]
    if max(draft.room for draft in drafts) > cell.gap:
        return None
    # A random lead moves the statement and the question about within their chunks.
    gap_start = max(len(draft.before) for draft in drafts) + random.randint(1, MAX_LEAD)
    stated = np.empty((count, gap_start + cell.gap), np.int64)
    question = np.full((count, max(len(draft.question) for draft in drafts)), END)
    answer_at = []
    for row, draft in enumerate(drafts):
        lead = _filler(text, gap_start - len(draft.before), random)
        stated[row] = np.concatenate([lead, draft.before, _gap(text, draft.after, cell, random)])
        question[row, : len(draft.question)] = draft.question
        answer_at.append(range(len(draft.question))[ANSWER])
    control = stated.copy()
    control[:, :gap_start][:, ANSWER] = [draft.other_identifier for draft in drafts]
    return Prompts(stated, control, question, np.array(answer_at))


def _draft(tokenizer: Tokenizer, cell: Cell, random: Random) -> _Draft:
    phrasing = UNSEEN if cell.condition == "unseen_phrasing" else STANDARD
    names = draw_names(random, "probe", cell.identifiers)
    # Any statement may be the one asked for, so that neither the first nor the last is a safe bet.
    asked = random.randrange(len(names))
    room_from = 1
    if cell.condition == "reassigned":
        names.insert(0, names[asked])
        asked, room_from = asked + 1, 2
    identifiers = [draw_identifier(random, "probe") for _ in names]
    statements = [
        sentence(tokenizer, phrasing.statement, name, identifier)
        for name, identifier in zip(names, identifiers, strict=True)
    ]
    return _Draft(
        before=[token for statement in statements[: asked + 1] for token in statement],
        after=statements[asked + 1 :],
        other_identifier=tokenizer.encode(draw_identifier(random, "probe")),
        question=sentence(tokenizer, phrasing.question, names[asked], identifiers[asked]),
        room=sum(map(len, statements[room_from:])),
    )


def _gap(text: Tokens, statements: list[list[int]], cell: Cell, random: Random) -> Tokens:
    filler = _filler(text, cell.gap - sum(map(len, statements)), random)
    cuts = sorted(random.randint(0, len(filler)) for _ in statements)
    places = np.repeat(cuts, [len(statement) for statement in statements]).astype(np.int64)
    return np.insert(filler, places, [token for statement in statements for token in statement])


def _filler(text: Tokens, length: int, random: Random) -> Tokens:
    return np.take(text, random.randrange(len(text)) + np.arange(length), mode="wrap")
