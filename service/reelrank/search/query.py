"""Read a query: which terms may stand for each of its words, and how well."""

import math
from itertools import pairwise
from typing import NamedTuple

from reelrank.search.index import Index
from reelrank.search.terms import rarity
from reelrank.search.words import Language, compounds, fold, is_unspaced, split

_MOST_WORDS = 32
# What a term is worth beside the word as it was typed.
_COMPLETED, _CORRECTED = 0.8, 0.8
# The shortest words that are completed, and that may have one slip, one in the first letter, and two.
_TO_COMPLETE, _ONE_SLIP, _FIRST_LETTER, _TWO_SLIPS = 2, 4, 6, 8
# A word that some items have is this many times likelier to be meant than to be the start of another.
_AS_TYPED = 3
_SHORTEST_PART = 3
# Its weight, where a telling word has 1 to 3.
_STOP_WORD = 0.2


class Reading(NamedTuple):
    """One way to understand a word."""

    spelling: str
    worth: float
    holders: int


class Word(NamedTuple):
    typed: str
    # By stem. Empty for a word that no item has.
    readings: dict[str, Reading]
    # A stop word or a lone letter is not: it can improve a match, and cannot make one.
    is_telling: bool

    @property
    def likeliest(self) -> Reading:
        none = Reading(self.typed, 0, 0)
        return max(self.readings.values(), key=lambda one: (one.worth, one.holders), default=none)


class Reader:
    def __init__(self, index: Index, language: Language) -> None:
        self._index, self._language = index, language

    def _readings(self, spellings: list[str], worth: float) -> dict[str, Reading]:
        stems = zip(self._language.stems(spellings), spellings, strict=True)
        found = {
            stem: Reading(word, worth, self._index.holders(stem)) for stem, word in reversed(list(stems))
        }
        return {stem: one for stem, one in found.items() if one.holders}

    def _corrections(self, word: str) -> dict[str, Reading]:
        if len(word) < _ONE_SLIP or not word.isalpha():
            return {}
        near = self._index.spellings(word, slips=1)
        if not near and len(word) >= _TWO_SLIPS:
            near = [one for one in self._index.spellings(word, slips=2) if one[0] == word[0]]
        return self._readings(
            [one for one in near if len(word) >= _FIRST_LETTER or one[0] == word[0]], _CORRECTED
        )

    def _completions(self, word: str, holders: int) -> dict[str, Reading]:
        found = self._readings(self._index.spellings(word, prefix=True), _COMPLETED)
        return {
            stem: one._replace(worth=one.worth * (one.holders / (one.holders + _AS_TYPED * holders)) ** 0.5)
            for stem, one in found.items()
        }

    def _parts(self, word: str) -> list[Word]:
        """The two words of the catalogue that were run together in this one, if there are any."""
        cuts = [[word[:at], word[at:]] for at in range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1)]
        splits = [[Word(part, self._readings([part], _CORRECTED), True) for part in parts] for parts in cuts]
        known = [parts for parts in splits if all(part.readings for part in parts)]
        return max(known, key=lambda parts: min(part.likeliest.holders for part in parts), default=[])

    def _word(self, word: str, joined: list[str], is_open: bool) -> list[Word]:
        is_telling = bool(self._language.telling([word])) and (
            len(word) > 1 or not word.isalpha() or is_unspaced(word)
        )
        own = self._readings([word], 1)
        readings = self._readings(joined, 1) | own
        is_known = bool(readings)
        if is_open and len(word) >= _TO_COMPLETE:
            readings = self._completions(word, sum(one.holders for one in own.values())) | readings
        if is_telling and not is_known:
            readings = self._corrections(word) | readings
        return (not readings and self._parts(word)) or [Word(word, readings, is_telling)]

    def words(self, text: str) -> list[Word]:
        """The last word may still be being typed, unless a space follows it."""
        folded = fold(text)
        typed = split(folded)[:_MOST_WORDS]
        joined: list[list[str]] = [[] for _ in typed]
        for at, pair in enumerate(pairwise(typed)):
            # `spider man` finds `Spiderman`, but `a part` does not find `apart`.
            if len(self._language.telling(pair)) == 2 or "".join(pair) in compounds(folded):
                joined[at].append("".join(pair))
                joined[at + 1].append("".join(pair))
        words: list[Word] = []
        for at, word in enumerate(typed):
            words += self._word(word, joined[at], at == len(typed) - 1 and not text[-1].isspace())
        return (
            words if any(word.is_telling for word in words) else [w._replace(is_telling=True) for w in words]
        )

    def weight(self, word: Word) -> float:
        """How much of a query's sense the word carries."""
        if not word.is_telling:
            return _STOP_WORD
        # The root, since a person means every word that they type, the common ones too.
        return math.sqrt(rarity(word.likeliest.holders, self._index.fitted_count + 1))
