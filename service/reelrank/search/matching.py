"""How well items match a query: by its words, by naming a title, and by meaning.

A relevance of about 1 is that of a title that has every word.
"""

import numpy as np

from reelrank.search import index as queries
from reelrank.search.arrays import Floats, Mask, Positions, among, largest
from reelrank.search.index import Index, TitleScores
from reelrank.search.meanings import Meanings
from reelrank.search.query import Reader
from reelrank.search.terms import STRENGTH_UNIT, Terms, checksum
from reelrank.search.words import exact_key, fold, is_unspaced, title_key

# For naming an item: by its title as that is spelt, by the title's key, by its id, or by a shorter name.
# No other match reaches the first three. Who types `300` means the film, and not the item of that number.
_EXACT, _WHOLE, _ID, _SHORTER = 12.0, 10.0, 8.0, 0.5
# The most that is added for a title with one slip and for the start of one, at a key of `_SURE_KEY` letters.
# Shorter keys get less, since they are near to many titles by chance.
_SLIP, _START, _SURE_KEY = 1.5, 0.4, 14
_SHORTEST_SLIP, _SHORTEST_START = 5, 3
# An item must have this share of the query's telling words, and of the best item's relevance.
_LEAST_COVERAGE, _LEAST_OF_BEST = 0.33, 0.35
# What a cosine of 1 with the query adds, and the cosine at which an item matches without any word.
_MEANING, _LEAST_COSINE = 3.0, 0.3
# Of the items with the nearest codes, this many for each one needed get their cosine taken.
_CODES_TRIED = 4


def _title_scores(key: str) -> TitleScores:
    sure = min(1, len(key) / _SURE_KEY)
    slip = _SLIP * sure * (len(key) >= _SHORTEST_SLIP and not key.isdigit())
    return TitleScores(_EXACT, _WHOLE, _SHORTER, slip, _START * sure * (len(key) >= _SHORTEST_START))


class Matches:
    """One query, for one thread. It scores an item against the best that `best` has found so far."""

    def __init__(
        self, text: str, reader: Reader, index: Index, terms: Terms, meanings: Meanings | None
    ) -> None:
        self._index, self._terms, self._meanings = index, terms, meanings
        self._words = words = reader.words(text)
        weights = np.array([reader.weight(word) for word in words], np.float32)
        self._weights = weights / max(weights.sum(), 1e-9)
        self._is_telling = np.array([word.is_telling for word in words], np.float32)
        # Nonsense is often a slip away from some word, so a query of nothing but guesses must match whole.
        is_sure = any(word.is_telling and word.likeliest.worth == 1 for word in words)
        self._words_needed = max(1, self._is_telling.sum() * (_LEAST_COVERAGE if is_sure else 1))
        self._stems = sorted({stem for word in words for stem in word.readings}, key=checksum)
        self._checksums = np.array(list(map(checksum, self._stems)), np.uint32)
        worths = [[one.worth if (one := w.readings.get(stem)) else 0 for w in words] for stem in self._stems]
        self._worths = np.array(worths, np.float32).reshape(len(self._stems), len(words))
        self._understood = " ".join(word.likeliest.spelling for word in words)
        self._direction = self._meaning(text)

        key, telling = title_key(fold(text)), [word.readings for word in words if word.is_telling]
        corrected = key if any(is_unspaced(word.typed) for word in words) else title_key(self._understood)
        self._by_name = queries.named(exact_key(text), key, corrected, _title_scores(key), telling)
        wanted = {stem: one.worth for readings in telling for stem, one in readings.items()}
        self._by_terms = queries.any_term(wanted, in_title=True)
        self._named: dict[int, float] = {}
        self._known: dict[int, float] = {}
        self._least = 0.0

    def name(self, position: int) -> None:
        """The query is this item's id."""
        self._named[position] = _ID

    def best(self, count: int, allowed: Mask) -> tuple[Positions, Floats]:
        """The best matches among the allowed items, best first, and their relevance."""
        named, scores = self._index.best(self._by_name, count, allowed)
        found = [named, self._index.best(self._by_terms, count, allowed)[0]]
        found.append(np.array([at for at, score in self._named.items() if score == _ID], np.int64))
        for position, score in zip(named.tolist(), scores.tolist(), strict=True):
            self._named[position] = max(score, self._named.get(position, 0))
        if self._meanings and self._direction is not None:
            vectors = self._meanings.vectors
            near = vectors.near(self._direction, _CODES_TRIED * count, allowed)
            found.append(near[largest(vectors.cosines(self._direction, near), count)])
        positions = np.unique(np.concatenate(found))
        positions = positions[among(allowed, positions)]
        by_words = self._by_words(positions)
        self._least = max(self._least, _LEAST_OF_BEST * by_words.max(initial=0))
        relevance = self._relevance(positions, by_words)
        best = largest(relevance, min(count, int(np.count_nonzero(relevance))))
        self._known.update(zip(positions.tolist(), relevance.tolist(), strict=True))
        return positions[best], relevance[best]

    def _meaning(self, text: str) -> Floats | None:
        """None for nonsense, to which an encoder would give a vector like any other."""
        if not self._meanings:
            return None
        encoder, telling = self._meanings.encoder, [word for word in self._words if word.is_telling]
        strange = [word for word in telling if word.likeliest.worth < 1 and not encoder.knows(word.typed)]
        if 2 * len(strange) >= len(telling):
            return None
        # The encoder has never read a slip or half a word, so it gets what they stand for.
        is_corrected = any(word.readings for word in strange)
        return self._meanings.vectors.direction(encoder.query(self._understood if is_corrected else text))

    def _by_words(self, positions: Positions) -> Floats:
        """Each word counts with its best reading, in the item's best field."""
        strengths = np.zeros((len(positions), len(self._words)), np.float32)
        entries, owners, stems = self._terms.find(positions, self._checksums)
        np.maximum.at(strengths, owners, self._worths[stems] * entries["strength"][:, None] / STRENGTH_UNIT)
        held = strengths > 0
        is_match = held @ self._is_telling >= self._words_needed
        # Having all the words anywhere beats having some of them in the title.
        coverage = held @ self._weights
        return np.asarray(is_match * (strengths @ self._weights) * np.sqrt(coverage), np.float32)

    def _relevance(self, positions: Positions, by_words: Floats) -> Floats:
        named = np.array([self._named.get(at, 0) for at in positions.tolist()], np.float32)
        relevance, is_match = by_words + named, (by_words > self._least) | (named > 0)
        if self._meanings and self._direction is not None:
            cosines = self._meanings.vectors.cosines(self._direction, positions)
            relevance += _MEANING * cosines.clip(min=0)
            is_match |= cosines >= _LEAST_COSINE
        # Items that a query names are equal, whatever their descriptions say.
        return np.asarray(np.where(named >= _ID, named, relevance * is_match), np.float32)

    def relevance_of(self, positions: Positions) -> Floats:
        """Of any items. 0 where one does not match."""
        if len(new := np.array([at for at in positions.tolist() if at not in self._known], np.int64)):
            self._known.update(
                zip(new.tolist(), self._relevance(new, self._by_words(new)).tolist(), strict=True)
            )
        return np.array([self._known[at] for at in positions.tolist()], np.float32)

    def words_in(self, position: int) -> list[str]:
        """The query's telling words that this item has, as they were understood."""
        held = {self._stems[at] for at in self._terms.find(np.array([position]), self._checksums).wanted}
        found = (
            word._replace(readings={stem: one for stem, one in word.readings.items() if stem in held})
            for word in self._words
        )
        return list(dict.fromkeys(w.likeliest.spelling for w in found if w.readings and w.is_telling))
