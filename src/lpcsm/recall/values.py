"""The names, and the values of several kinds that are stated under them.

Training and the probe draw from two pools that share no name and no value.
"""

import zlib
from collections.abc import Callable
from random import Random
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits, hexdigits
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
    """Groups of letters or digits with marks between them, such as q7Zt_40."""
    alphabets = (digits, digits, ascii_lowercase, ascii_uppercase, ascii_letters + digits)
    groups = [_symbols(random, random.choice(alphabets), 2, 4) for _ in range(random.randint(2, 3))]
    marks = [random.choice(["", "", "", "", "#", "+", "("])]
    marks += random.choices(["", "", *"-_/.:,+#"], k=len(groups) - 1)
    return "".join(map(str.__add__, marks, groups)) + ")" * (marks[0] == "(")


TRAINED_KINDS: dict[str, Spell] = {
    "code": _code,
    "number": lambda random: _symbols(random, digits, 4, 10),
    "word": _word,
    "letters": lambda random: _symbols(random, ascii_uppercase, 4, 8),
    "mixed": _mixed,
}

# Only the probe has these: a date, an amount, a hexadecimal number and an e-mail address.
UNSEEN_KINDS: tuple[Spell, ...] = (
    lambda r: f"{r.randint(1000, 2999)}-{r.randint(1, 12):02}-{r.randint(1, 28):02}",
    lambda r: f"${r.randint(1000, 999_999):,}.{r.randrange(100):02}",
    lambda r: "0x" + _symbols(r, hexdigits[:16], 8, 12),
    lambda r: f"{syllables(r, 2)}@{syllables(r, 2)}.example",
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
