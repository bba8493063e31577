"""The names, and the values of several kinds that are stated under them.

Training and the probe draw from two pools that share no name and no value.
"""

import zlib
from collections.abc import Callable
from random import Random
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits, punctuation
from typing import Literal

Pool = Literal["train", "probe"]
Spell = Callable[[Random], str]

CODE_SYMBOLS = 6


def _symbols(random: Random, alphabet: str, fewest: int, most: int) -> str:
    return "".join(random.choices(alphabet, k=random.randint(fewest, most)))


def syllables(random: Random, count: int) -> str:
    return "".join(random.choice("bdfgklmnprstvz") + random.choice("aeiou") for _ in range(count))


def _code(random: Random) -> str:
    """Such as 4K7R2X. Digits never join a token of ours, so each symbol is a token of its own."""
    return "".join(map(random.choice, (digits, ascii_uppercase) * (CODE_SYMBOLS // 2)))


def _word(random: Random) -> str:
    word = syllables(random, random.randint(2, 4)) + _symbols(random, ascii_lowercase, 0, 1)
    return word.capitalize() if random.random() < 0.3 else word


def _mixed(random: Random) -> str:
    """Groups of letters or digits with marks between and around them, such as q7Zt_40."""
    alphabets = (digits, digits, ascii_lowercase, ascii_uppercase, ascii_letters + digits, "")
    chosen = random.choices(alphabets, k=random.randint(2, 4))
    groups = [_symbols(random, x, 2, 4) if x else _word(random) for x in chosen]
    marks = random.choices(["", "", ".", *"-_/.:,", random.choice(punctuation)], k=len(groups) - 1)
    for index, alphabet in enumerate(chosen[1:]):
        # After a space, small letters could not be told from the rest of the sentence.
        if alphabet in (digits, ascii_uppercase) and random.random() < 0.2:
            marks[index] = " "
    ends = [("", "")] * 12 + list(zip("([<\"'", ")]>\"'", strict=True))
    ends += [(random.choice(punctuation), ""), ("", random.choice("%*+=/"))] * 2
    opening, closing = random.choice(ends)
    return opening + "".join(map(str.__add__, groups, [*marks, closing]))


TRAINED_KINDS: dict[str, Spell] = {
    "code": _code,
    "number": lambda random: _symbols(random, digits, 4, 10),
    "word": _word,
    "letters": lambda random: _symbols(random, ascii_uppercase, 4, 8),
    "mixed": _mixed,
}

# Only the probe has these: a book number, a network address, a file's path and a measurement.
UNSEEN_KINDS: tuple[Spell, ...] = (
    lambda r: (
        f"978-{r.randrange(10)}-{r.randrange(1000):03}-{r.randrange(10**5):05}-{r.randrange(10)}"
    ),
    lambda r: ".".join(str(r.randrange(256)) for _ in range(4)) + f":{r.randrange(10**4)}",
    lambda r: f"/srv/{syllables(r, 2)}/{syllables(r, 2)}.txt",
    lambda r: f"{r.randrange(1000)}.{r.randrange(1000):03}{r.choice(['mm', 'kg', 'ms', 'kHz'])}",
)


def draw(spell: Spell, random: Random, pool: Pool) -> str:
    while True:
        text = spell(random)
        if (zlib.crc32(text.encode()) % 5 == 0) == (pool == "probe"):
            return text


def usual_name(random: Random) -> str:
    """A made-up word of three syllables, such as Bakoru."""
    return syllables(random, 3).capitalize()


def draw_names(random: Random, pool: Pool, count: int, spell: Spell = usual_name) -> list[str]:
    names: dict[str, None] = {}
    while len(names) < count:
        names[draw(spell, random, pool)] = None
    return list(names)
