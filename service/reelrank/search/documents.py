"""What is indexed of an item."""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from reelrank.features.kinds import KINDS
from reelrank.features.schema import Feature, Values
from reelrank.search.words import Language, compounds, exact_key, fold, plain, split, title_keys

TITLE = Feature("title", "item", "title")
LABEL_KINDS = ("categorical", "list")
# A label that is a flag or a code is no word to search by.
_FLAGS = frozenset(["true", "false", "yes", "no"])


class Item(NamedTuple):
    title: str
    features: Values


class Document(NamedTuple):
    exact_key: str
    title_keys: set[str]
    shorter_keys: set[str]
    # These two go by the number of a field. A label is one term, which stands for that label alone.
    stems: dict[int, Counter[str]]
    labels: dict[int, list[str]]
    # The words as they are spelt, which complete and correct a query's.
    spellings: set[str]

    def terms(self) -> set[str]:
        return set().union(*self.stems.values(), *self.labels.values())


def fields_of(features: Sequence[Feature]) -> list[Feature]:
    """The title is the first field, even where a model reads it as a text too."""
    return [TITLE, *(one for one in features if one.name.casefold() != TITLE.name)]


def _labels(field: Feature, item: Item) -> list[str]:
    has_labels = field.kind in LABEL_KINDS and field.name in item.features
    return KINDS[field.kind].labels(item.features[field.name]) if has_labels else []


def _worded(labels: list[str]) -> list[str]:
    return [label for label in labels if label.lower() not in _FLAGS and not label.isdigit()]


def sentence(fields: Sequence[Feature], item: Item) -> str:
    """What an encoder reads: the title, and the texts or, in a catalogue without any, the labels."""
    if texts := [field.name for field in fields if field.kind == "text"]:
        parts = [plain(str(item.features.get(name, ""))) for name in texts]
    else:
        parts = [", ".join(_worded(_labels(field, item))) for field in fields]
    return ". ".join(filter(None, [item.title, *parts]))


def document(fields: Sequence[Feature], language: Language, item: Item) -> Document:
    found = Document(exact_key(item.title), *title_keys(item.title), {}, {}, set())

    def words(text: str) -> list[str]:
        folded = fold(text)
        found.spellings.update(spelt := split(folded) + compounds(folded))
        return spelt

    title = words(item.title)
    found.stems[0] = Counter(language.stems(title))
    for number, field in enumerate(fields):
        if field.kind == "text":
            # The title opens every text, since one item's title may name what another's text is about.
            text = title + words(plain(str(item.features.get(field.name, ""))))
            found.stems[number] = Counter(language.stems(language.telling(text)))
        elif labels := _labels(field, item):
            found.labels[number] = [f"{number}:{zlib.crc32(label.encode()):x}" for label in labels]
            found.stems[number] = Counter(language.stems(words(" ".join(_worded(labels)))))
    return found
