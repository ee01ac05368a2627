"""Free text, such as a description. Its most telling words share a weight of 1.

Words get their rows in order of falling frequency. By Zipf's law the log of a word's rank is then its
inverse document frequency, up to a constant, so the vocabulary needs to hold no weights.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from reelrank.features.kinds.base import Cells, Column, Field, Index, Kind, Mask, Vocabulary, Weighted, single
from reelrank.features.kinds.categorical import FREE_TEXT, unlearnable

# These scripts put no spaces between words, so each character counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Indic and Thai vowel signs are no letters to `\w`, and would cut their words apart.
WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0e7f])+")
MARKUP = re.compile(r"</?[A-Za-z][^<>]*>|&#?\w+;")
TEXT_ENDINGS = ("description", "overview", "synopsis", "summary", "plot", "abstract", "bio")
LONGEST_TEXT = 10_000
MOST_WORDS_READ = 256
MOST_WORDS_KNOWN = 20_000
# A word of one text only repeats that text's id, and a word of nearly all tells nothing.
LEAST_TEXTS, MOST_TEXT_SHARE = 2, 0.9
MAX_TEXT_WIDTH = 24


def fold(text: str) -> str:
    """Drop case and accents."""
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def words(text: str) -> list[str]:
    """In order, with repeats, and without case, accents or HTML."""
    return WORD.findall(fold(MARKUP.sub(" ", text)))


class Text(Kind[str]):
    longest_text = LONGEST_TEXT

    def recognise(self, cells: Cells) -> str | None:
        if cells.words[-1] in TEXT_ENDINGS and 2 * sum(" " in text for text in cells.texts) > len(
            cells.texts
        ):
            return "its name"
        return "its values are sentences" if unlearnable(cells.texts) == FREE_TEXT else None

    def objection(self, cells: Cells) -> str | None:
        # In a log it is mostly a review, which is written after the click.
        return FREE_TEXT if cells.side == "context" else None

    def parse(self, raw: object) -> str:
        return str(single(raw)).strip()[:LONGEST_TEXT].rstrip()

    def labels(self, value: str) -> list[str]:
        return list(dict.fromkeys(words(value)))[:MOST_WORDS_READ]

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        texts = column[:trained].drop_null()
        counts: Counter[str] = Counter()
        width = 1
        for entry in texts.value_counts().to_pylist():
            labels = self.labels(entry["values"])
            counts.update(dict.fromkeys(labels, entry["counts"]))
            width = max(width, min(len(labels), MAX_TEXT_WIDTH))
        telling = [
            word for word, count in counts.items() if LEAST_TEXTS <= count <= MOST_TEXT_SHARE * len(texts)
        ]
        known = sorted(telling, key=lambda word: (-counts[word], word))[:MOST_WORDS_KNOWN]
        return replace(field, size=len(known) + 1, width=width), known

    def encode(self, field: Field, value: str, vocabulary: Vocabulary) -> Weighted:
        found = (vocabulary.get(field.token(word)) for word in self.labels(value))
        rows = sorted(row for row in found if row is not None)[-field.width :]
        if not rows:
            return [field.first_row], [1.0], False
        rarities = [math.log1p(row - field.first_row) for row in rows]
        total = sum(rarities)
        return rows, [rarity / total for rarity in rarities], True

    def among(self, index: Index, values: Sequence[str]) -> Mask:
        """The items that have every word of any one value."""
        mask = index.having([])
        for labels in filter(None, map(self.labels, values)):
            mask |= np.logical_and.reduce([index.having([word]) for word in labels])
        return mask
