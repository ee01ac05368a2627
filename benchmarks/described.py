"""Titles, descriptions and queries in generated words, whose frequencies follow Zipf's law."""

import numpy as np

VOCABULARY, TITLE_WORDS = 60_000, 3
SYLLABLES = [
    first + second for first in "bcdfghklmnprstvz" for second in ("a", "e", "i", "o", "u", "an", "or")
]


def _vocabulary() -> np.ndarray:
    rng = np.random.default_rng(0)
    made = ("".join(rng.choice(SYLLABLES, rng.integers(2, 5))) for _ in range(VOCABULARY))
    return np.array(list(dict.fromkeys(made)), object)


def texts(count: int, length: int) -> tuple[list[str], list[str]]:
    """Titles and descriptions. The commonest word is in one description of ten, as after stop words."""
    rng, words = np.random.default_rng(0), _vocabulary()
    chances = 1 / (np.arange(len(words)) + 50)
    drawn = rng.choice(words, (count, TITLE_WORDS + length), p=chances / chances.sum())
    return [" ".join(row[:TITLE_WORDS]) for row in drawn], [" ".join(row[TITLE_WORDS:]) for row in drawn]


def queries(titles: list[str], descriptions: list[str], count: int) -> list[str]:
    """In equal parts: a title, one with a slip, one half typed, a word, and three of a description."""
    found = []
    for turn, at in enumerate(np.random.default_rng(0).integers(len(titles), size=count)):
        title, words = titles[at], descriptions[at].split()
        found.append(
            (title, title[:2] + title[3:], title[: 2 * len(title) // 3], words[0], " ".join(words[:3]))[
                turn % 5
            ]
        )
    return found
