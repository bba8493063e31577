"""Names, identifiers, and the sentences that state them and ask for them.

Training and the probe draw from two pools that share no name and no identifier.
"""

import re
import zlib
from collections.abc import Callable
from random import Random
from string import ascii_uppercase, digits
from typing import Literal, NamedTuple

from lpcsm.data.tokenizer import Tokenizer

Pool = Literal["train", "probe"]

SYMBOLS = 6
WORD = re.compile(r"(?<= )[A-Za-z]+")


class Phrasing(NamedTuple):
    """Each sentence stops where the identifier begins."""

    statement: str
    question: str


STANDARD = Phrasing(" The code for {name} is ", " Recall the code for {name}: ")
UNSEEN = Phrasing(
    " Our records list {name} with serial ", " Please repeat the serial listed with {name}: "
)

NOUNS = ("code", "key", "number", "mark", "pass", "label", "seat", "tag", "sign", "order", "card")
STATEMENTS = (
    " The {noun} for {{name}} is ",
    " The {noun} of {{name}} reads ",
    " {{name}} has the {noun} ",
    " We gave {{name}} the {noun} ",
    " Note the {noun}: {{name}} = ",
    " For {{name}}, use {noun} ",
    " File the {noun} of {{name}} under ",
    " A new {noun} for {{name}}: ",
    " By {noun}, {{name}} is known as ",
    " Let the {noun} of {{name}} be ",
)
QUESTIONS = (
    " Recall the {noun} for {{name}}: ",
    " What is the {noun} of {{name}}? ",
    " {{name}} had the {noun} ",
    " The {noun} of {{name}} was ",
    " As noted, {{name}} = ",
    " Which {noun} has {{name}}? It is ",
    " Give the {noun} of {{name}}. ",
    " For {{name}} we used ",
    " So the {noun} of {{name}} must be ",
    " Say it again for {{name}}, ",
)


def draw_phrasing(random: Random) -> Phrasing:
    """A phrasing to train on. `STANDARD` is among them, and no sentence of `UNSEEN` is."""

    def made_up() -> str:
        return "".join(random.choices("etaoinshrdlucmfwypvbg", k=random.randint(2, 4)))

    def vary(form: str) -> str:
        """Made-up words keep a model from writing and asking only after the few that it knows."""
        if random.random() < 0.5:
            return form
        return WORD.sub(lambda word: made_up() if random.random() < 0.5 else word[0], form)

    noun = random.choice([random.choice(NOUNS), made_up()])
    forms = (random.choice(forms).format(noun=noun) for forms in (STATEMENTS, QUESTIONS))
    return Phrasing(*map(vary, forms))


def draw_names(random: Random, pool: Pool, count: int) -> list[str]:
    """Different made-up words of three syllables, such as Bakoru."""

    def spell() -> str:
        syllables = (random.choice("bdfgklmnprstvz") + random.choice("aeiou") for _ in range(3))
        return "".join(syllables).capitalize()

    names: dict[str, None] = {}
    while len(names) < count:
        names[_draw(spell, pool)] = None
    return list(names)


def draw_identifier(random: Random, pool: Pool) -> str:
    """Such as 4K7R2X. Digits never join a token, so each symbol is a token of its own."""
    alphabets = (digits, ascii_uppercase) * (SYMBOLS // 2)
    return _draw(lambda: "".join(map(random.choice, alphabets)), pool)


def _draw(spell: Callable[[], str], pool: Pool) -> str:
    while True:
        word = spell()
        if (zlib.crc32(word.encode()) % 5 == 0) == (pool == "probe"):
            return word


def sentence(tokenizer: Tokenizer, template: str, name: str, identifier: str) -> list[int]:
    """The sentence's tokens. It ends with the identifier's `SYMBOLS` tokens and a full stop."""
    opening = tokenizer.encode(template.format(name=name))
    return opening + tokenizer.encode(identifier) + tokenizer.encode(".")


ANSWER = slice(-SYMBOLS - 1, -1)
"""Where the identifier stands in a sentence."""
