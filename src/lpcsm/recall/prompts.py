"""The probe's prompts: a value stated under a name, a gap of filler, and the question."""

from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpcsm.config.conditions import Condition
from lpcsm.data.token_files import Tokens
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.recall.values import TRAINED_KINDS, UNSEEN_KINDS, draw, draw_names, usual_name
from lpcsm.recall.wordings import STANDARD, UNSEEN_PHRASING, UNSEEN_WORDINGS, Sentence, sentence

MAX_LEAD = 16  # Tokens of text before each prompt's first statement, from one to this many.
LOG_LINES = 2000


class Cell(NamedTuple):
    gap: int  # Tokens from the end of the statement to the start of the question.
    identifiers: int
    condition: Condition


class Prompts(NamedTuple):
    """Texts of one length, so that they can be read together, and the questions after each."""

    stated: NDArray[np.int64]  # [texts, length]
    control: NDArray[np.int64]  # The same, with other values stated.
    question: NDArray[np.int64]  # [texts, questions, length], with the answer, padded on the right.
    is_answer: NDArray[np.bool_]  # Of the same shape.
    distance: int  # The farthest that any token of an answer must be copied from.


class _Draft(NamedTuple):
    before: list[int]  # Ends with the statement that is asked for.
    control: list[int]  # The same, with another value in that statement.
    after: list[list[int]]  # Other statements, which stand inside the gap.
    question: Sentence
    lag: int  # From the value to the token before its answer, were nothing between the two.
    room: int  # The gap that the other statements need, should the first be asked for.


def build_prompts(
    tokenizer: Tokenizer, filler: Tokens, cell: Cell, texts: int, random: Random, questions: int = 1
) -> Prompts | None:
    """None where the other identifiers' statements cannot fit in the gap.

    With several `questions`, all their statements come before the one gap.
    """
    drafts, openings = [], []
    for _ in range(texts):
        names = draw_names(random, "probe", questions * cell.identifiers)
        drafts.append(
            [_draft(tokenizer, cell, names[n::questions], random) for n in range(questions)]
        )
        # A random lead moves the statement and the question about within their chunks.
        leads = [_filler(filler, random.randint(1, MAX_LEAD), random) for _ in range(questions)]
        parts = [
            np.concatenate([[lead, lead], [draft.before, draft.control]], 1)
            for lead, draft in zip(leads, drafts[-1], strict=True)
        ]
        openings.append(np.concatenate(parts, 1))
    if max(sum(draft.room for draft in own) for own in drafts) > cell.gap:
        return None

    gap_start = max(opening.shape[1] for opening in openings)
    contexts = np.empty((2, texts, gap_start + cell.gap), np.int64)
    longest = max(len(draft.question.tokens) for own in drafts for draft in own)
    question = np.full((texts, questions, longest), tokenizer.end)
    is_answer, distance = np.zeros(question.shape, bool), 0
    for row, (own, opening) in enumerate(zip(drafts, openings, strict=True)):
        start = gap_start - opening.shape[1]
        contexts[:, row, :start] = _filler(filler, start, random)
        contexts[:, row, start:gap_start] = opening
        contexts[:, row, gap_start:] = _gap(filler, [s for d in own for s in d.after], cell, random)
        for column, draft in enumerate(own):
            question[row, column, : len(draft.question.tokens)] = draft.question.tokens
            is_answer[row, column, draft.question.value] = True
            later = sum(MAX_LEAD + len(each.before) for each in own[column + 1 :])
            distance = max(distance, cell.gap + draft.lag + later)
    return Prompts(contexts[0], contexts[1], question, is_answer, distance)


def _draft(tokenizer: Tokenizer, cell: Cell, names: list[str], random: Random) -> _Draft:
    wordings = {"unseen_phrasing": [UNSEEN_PHRASING], "unseen_wording": UNSEEN_WORDINGS}
    wording = random.choice(wordings.get(cell.condition, [STANDARD]))
    code = TRAINED_KINDS["code"]
    spell = TRAINED_KINDS.get(cell.condition, code)
    spell = random.choice(UNSEEN_KINDS) if cell.condition == "unseen_kind" else spell
    # Any statement may be the one asked for, so that neither the first nor the last is a safe bet.
    asked, room_from = random.randrange(len(names)), 1
    if cell.condition == "reassigned":
        names, asked, room_from = [names[asked], *names], asked + 1, 2

    # Where a space never joins a digit, it is no part of the answer.
    apart = spell is code and len(tokenizer.encode_within(" 4")) > 1

    def say(template: str, name: str, value: str) -> Sentence:
        return sentence(tokenizer, template, name, value, apart)

    values = [draw(spell, random, "probe") for _ in names]
    statements = [say(wording.statement, *pair) for pair in zip(names, values, strict=True)]
    # The control must be as long. Both are drawn anew, as a rare length may have no second value.
    other = true = statements[asked]
    while other.tokens == true.tokens or len(other.tokens) != len(true.tokens):
        values[asked], unused = (draw(spell, random, "probe") for _ in range(2))
        true, other = (say(wording.statement, names[asked], x) for x in (values[asked], unused))
    question = say(wording.question, names[asked], values[asked])
    if spell is not code:  # Its length varies, so knowing where it ends is part of the answer.
        question = question._replace(value=slice(question.value.start, len(question.tokens)))
    earlier = [token for statement in statements[:asked] for token in statement.tokens]
    return _Draft(
        before=earlier + true.tokens,
        control=earlier + other.tokens,
        after=[statement.tokens for statement in statements[asked + 1 :]],
        question=question,
        lag=len(true.tokens) - true.value.start + question.value.start - 1,
        room=sum(len(statement.tokens) for statement in statements[room_from:]),
    )


def log_filler(tokenizer: Tokenizer, random: Random) -> Tokens:
    """Filler unlike any training text: a log in which every line has a name and several values."""

    def line() -> str:
        name, code = (draw(spell, random, "train") for spell in (usual_name, TRAINED_KINDS["code"]))
        time = f"{random.randrange(24):02}:{random.randrange(60):02}"
        return f"[{time}] {name} sent {random.randrange(10**7)} bytes, batch {code}\n"

    lines = (line() for _ in range(LOG_LINES))
    return np.fromiter(tokenizer.encode_stream(lines), np.int64)


def _gap(text: Tokens, statements: list[list[int]], cell: Cell, random: Random) -> Tokens:
    filler = _filler(text, cell.gap - sum(map(len, statements)), random)
    cuts = sorted(random.randint(0, len(filler)) for _ in statements)
    places = np.repeat(cuts, [len(statement) for statement in statements]).astype(np.int64)
    return np.insert(filler, places, [token for statement in statements for token in statement])


def _filler(text: Tokens, length: int, random: Random) -> Tokens:
    return np.take(text, random.randrange(len(text)) + np.arange(length), mode="wrap")
