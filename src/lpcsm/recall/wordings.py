"""The sentences that state a value under a name, and ask for it."""

import re
from random import Random
from typing import NamedTuple

from lpcsm.data.tokenizer import Tokenizer
from lpcsm.recall.values import TRAINED_KINDS, syllables, usual_name

WORD = re.compile(r"(?<= )[A-Za-z]+")


class Wording(NamedTuple):
    """Templates of `{name}` and `{value}`. A question ends with the value and a full stop."""

    statement: str
    question: str


class Sentence(NamedTuple):
    tokens: list[int]
    value: slice


def sentence(
    tokenizer: Tokenizer, template: str, name: str, value: str, apart: bool = False
) -> Sentence:
    """The space before the value counts as part of it, unless that is encoded `apart`."""
    before, after = template.replace("{name}", name).split(" {value}")
    opening = tokenizer.encode_within(before + " " * apart)
    stated = tokenizer.encode_within(" " * (not apart) + value)
    tokens = opening + stated + tokenizer.encode_within(after)
    return Sentence(tokens, slice(len(opening), len(opening) + len(stated)))


STANDARD = Wording(" The code for {name} is {value}.", " Recall the code for {name}: {value}.")

# Only the probe has these. The first is close in shape to the standard one, and the rest are not.
UNSEEN_PHRASING = Wording(
    " Our records list {name} with serial {value}.",
    " Please repeat the serial listed with {name}: {value}.",
)
UNSEEN_WORDINGS = (
    Wording(
        " When {name} arrived, the clerk wrote down {value} and left.",
        " What did the clerk write when {name} came in? The answer: {value}.",
    ),
    Wording(
        " Keep {value} safe, as it belongs to {name}.",
        " If {name} should ever ask you for it, reply {value}.",
    ),
    Wording(
        "\nAccount holder: {name}\nReference: {value}\n",
        " Look up {name} in the ledger above and you will find {value}.",
    ),
    Wording(
        " Yesterday {name} received locker {value}, on the second floor.",
        " Q: Which locker did {name} get?\nA: {value}.",
    ),
    Wording(
        " Entry for {name} -> {value};",
        " I forget what {name} had, though I believe it was {value}.",
    ),
)

NOUNS = ("code", "key", "number", "mark", "pass", "label", "seat", "tag", "sign", "order", "card")
STATEMENTS = (
    " The {noun} for {name} is {value}.",
    " The {noun} of {name} reads {value}.",
    " {name} has the {noun} {value}.",
    " We gave {name} the {noun} {value}.",
    " Note the {noun}: {name} = {value}.",
    " For {name}, use {noun} {value}.",
    " File the {noun} of {name} under {value}.",
    " A new {noun} for {name}: {value}.",
    " By {noun}, {name} is known as {value}.",
    " Let the {noun} of {name} be {value}.",
)
QUESTIONS = (
    " Recall the {noun} for {name}: {value}.",
    " What is the {noun} of {name}? {value}.",
    " {name} had the {noun} {value}.",
    " The {noun} of {name} was {value}.",
    " As noted, {name} = {value}.",
    " Which {noun} has {name}? It is {value}.",
    " Give the {noun} of {name}. {value}.",
    " For {name} we used {value}.",
    " So the {noun} of {name} must be {value}.",
    " Say it again for {name}, {value}.",
)
LINKS = (" is", " is", " was", " are", ":", ":", " =", ",", "", "", "", " as", " of", " to", " -")
STOPS = (".", ".", ".", ".", ",", ";", "\n", "!", ".\n")


class Writer:
    """Draws the names and wordings of training, out of the words of some text."""

    def __init__(self, random: Random, text: str) -> None:
        self.random, self.words = random, WORD.findall(text)

    def word(self) -> str:
        if self.words and self.random.random() < 0.9:
            return self.random.choice(self.words)
        return syllables(self.random, 1)

    def phrase(self, fewest: int, most: int) -> str:
        """Half are quoted from the text, and so match it as common phrases match a long past."""
        count, start = self.random.randint(fewest, most), self.random.randint(0, len(self.words))
        words = self.words[start : start + count * (self.random.random() < 0.5)]
        words += [self.word() for _ in range(count - len(words))]
        return "".join(self._sometimes(0.06, ",.:\n") + " " + word for word in words)

    def name(self, random: Random) -> str:
        """Mostly made-up; or a rare pair of real words, or a word with a number."""
        chance = random.random()
        if chance < 0.5:
            return usual_name(random)
        if chance < 0.65:
            return TRAINED_KINDS["word"](random)
        first, second = (max(self.word(), self.word(), key=len) for _ in range(2))
        return (
            first + random.choice(" -_") + (second if chance < 0.9 else str(random.randrange(999)))
        )

    def wording(self, value_is_a_word: bool) -> Wording:
        """A word would be lost among the others, so it always ends its statement."""
        random, noun = self.random, self.random.choice([self.random.choice(NOUNS), self.word()])
        statement, question = (
            self._varied(random.choice(forms).replace("{noun}", noun))
            for forms in (STATEMENTS, QUESTIONS)
        )
        # Words beside the name that both sentences share make its match longer than the name.
        name = self._maybe(0.5, self.phrase(1, 3)) + " {name}" + self._maybe(0.2, self.phrase(1, 2))
        if random.random() < 0.6:
            statement = self._statement(name, value_is_a_word)
        if random.random() < 0.6:
            question = self._question(name)
        lead_in = statement.partition(" {value}")[0]
        if "{name}" in lead_in and random.random() < 0.15:  # It is asked in the very same words.
            question = self._maybe(0.5, f"{self.phrase(1, 2)}{name}?") + lead_in + " {value}."
        return Wording(statement, question)

    def _statement(self, name: str, value_is_a_word: bool) -> str:
        opening, stop = self.phrase(0, 2), self.random.choice(STOPS)
        if not value_is_a_word and self.random.random() < 0.25:
            return f"{opening} {{value}}{self.phrase(1, 6)}{name}{self.phrase(0, 1)}{stop}"
        middle = self._sometimes(0.15, ",:\n") + self.phrase(0, 5) + self.random.choice(LINKS)
        closing = self._maybe(0.3 * (not value_is_a_word), self.phrase(1, 3))
        return f"{opening}{name}{middle} {{value}}{closing}{stop}"

    def _question(self, name: str) -> str:
        asked = name + self.phrase(0, 5)
        again = self._maybe(
            0.3, "?" + self._maybe(0.5, self.phrase(0, 1) + asked) + self.phrase(0, 2)
        )
        return f"{self.phrase(0, 2)}{asked}{again}{self.random.choice(LINKS)} {{value}}."

    def _varied(self, form: str) -> str:
        """Other words keep a model from writing and asking only after the few that it knows."""
        share = self.random.choice([0, 0.5])
        return WORD.sub(lambda word: self._maybe(share, self.word()) or word[0], form)

    def _maybe(self, chance: float, text: str) -> str:
        return text if self.random.random() < chance else ""

    def _sometimes(self, chance: float, marks: str) -> str:
        return self._maybe(chance, self.random.choice(marks))
