"""One feature or attribute over a whole catalogue, as rules read it.

One thread changes a column while others read it. Readers say how many items they know of.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from reelrank.features.kinds import KINDS
from reelrank.features.kinds.base import Index, Kind, Mask, Numbers, Range
from reelrank.features.kinds.categorical import category
from reelrank.features.schema import Feature, Value

# As JSON has it: a value, a list of which any will do, or a mapping with "min", "max" and "not".
Condition = object
# What `max_per` counts items by.
Group = str | float

# The attribute that names a variant's product.
GROUP_ID = "group_id"
# Long enough for a link.
MAX_ATTRIBUTE_TEXT = 2048

_SAMPLED, _EXAMPLES = 500, 50
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# Not 007, nor an article number that a float would round.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


class Match(NamedTuple):
    mask: Mask
    # The condition's values that no item has.
    unmatched: list[object]


class Postings(Protocol):
    """A bundle's index of its items."""

    def items_with(self, feature: str, value: str) -> NDArray[np.int32]: ...
    def labels_of(self, feature: str) -> Iterable[str]: ...


def _elements(value: object) -> Sequence[object]:
    return value if isinstance(value, list) else () if value is None else (value,)


def condition_size(condition: Condition) -> int:
    """How many values it names, which the work of matching it grows with."""
    if isinstance(condition, dict):
        return max(1, sum(map(condition_size, condition.values())))
    return max(1, len(_elements(condition)))


def _padded(amounts: Numbers, size: int) -> Numbers:
    return (
        amounts[:size] if size <= len(amounts) else np.append(amounts, np.full(size - len(amounts), np.nan))
    )


def _with_room(amounts: Numbers, position: int) -> Numbers:
    return amounts if position < len(amounts) else _padded(amounts, position + 1 + max(256, position // 8))


class _Labels:
    """Label -> items. A label's items are read from the bundle until one of them changes."""

    def __init__(self, name: str, stored: Postings | None) -> None:
        self._name, self._stored = name, stored
        self._changed: dict[str, set[int]] = {}
        # The changed labels that the bundle has too. They must stay when empty, or its items would return.
        self._hiding: set[str] = set()
        # By their casefolded form, the labels that differ from it. The bundle's are added when first needed.
        self._spellings: dict[str, set[str]] = {}
        self._unread = stored

    def _positions(self, label: str) -> NDArray[np.int32]:
        if (changed := self._changed.get(label)) is not None or not self._stored:
            return np.array(tuple(changed or ()), np.int32)
        return self._stored.items_with(self._name, label)

    def _note_spelling(self, label: str) -> None:
        if (folded := label.casefold()) != label:
            self._spellings.setdefault(folded, set()).add(label)

    def _items(self, label: str) -> set[int]:
        if label not in self._changed:
            self._changed[label] = set(self._positions(label).tolist())
            if self._changed[label]:
                self._hiding.add(label)
            self._note_spelling(label)
        return self._changed[label]

    def _forget(self, label: str) -> None:
        del self._changed[label]
        if spellings := self._spellings.get(folded := label.casefold()):
            spellings.discard(label)
            if not spellings:
                del self._spellings[folded]

    def move(self, position: int, old: Iterable[str], new: Iterable[str]) -> None:
        before, after = set(old), set(new)
        for label in after - before:
            self._items(label).add(position)
        for label in before - after:
            self._items(label).discard(position)
            if not self._changed[label] and label not in self._hiding:
                self._forget(label)

    def find(self, label: str) -> NDArray[np.int32]:
        """The items that have it, or else those that have it in any letter case."""
        if len(exact := self._positions(label)):
            return exact
        if stored := self._unread:
            for one in stored.labels_of(self._name):
                self._note_spelling(one)
            self._unread = None
        folded = label.casefold()
        return np.concatenate(list(map(self._positions, (folded, *self._spellings.get(folded, ())))))

    def having(self, labels: Sequence[str], size: int) -> Mask:
        mask = np.zeros(size, bool)
        for positions in map(self.find, labels):
            mask[positions[positions < size]] = True
        return mask


def _among(kind: Kind[Any], index: Index, wanted: Sequence[tuple[object, object]]) -> Match:
    """`wanted` has each value as it was given, and as its kind spells it."""
    mask = kind.among(index, [value for _, value in wanted])
    if len(wanted) == 1:
        return Match(mask, [] if mask.any() else [wanted[0][0]])
    if kind.ranged:
        held = np.unique(index.amounts()[mask])
        index = index._replace(amounts=lambda: held)
    return Match(mask, [raw for raw, value in wanted if not kind.among(index, [value]).any()])


class Column(ABC):
    """Methods refuse a condition that cannot apply with a ValueError or an InputError."""

    name: str

    @abstractmethod
    def among(self, values: Sequence[object], size: int) -> Match: ...

    def within(self, wanted: Range, size: int) -> Mask:
        raise ValueError("takes no min or max")

    def grouping(self) -> Callable[[int], Sequence[Group]]:
        """Gives an item's groups. `among` finds a group's items."""
        raise ValueError("cannot be counted by")

    def matching(self, condition: Condition, size: int) -> Match:
        if not isinstance(condition, dict):
            return self.among(_elements(condition), size)
        bounds = Range(condition.get("min"), condition.get("max"))
        if "not" not in condition:
            return Match(self.within(bounds, size), [])
        barred, unmatched = self.matching(condition["not"], size)
        return Match(~barred if len(condition) == 1 else self.within(bounds, size) & ~barred, unmatched)


class IdColumn(Column):
    name = "item_id"

    def __init__(self, position_of: Callable[[str], int | None]) -> None:
        self._position_of = position_of

    def among(self, values: Sequence[object], size: int) -> Match:
        found = [self._position_of(str(value)) for value in values]
        mask = np.zeros(size, bool)
        mask[[at for at in found if at is not None and at < size]] = True
        return Match(mask, [value for value, at in zip(values, found, strict=True) if at is None])


class FeatureColumn(Column):
    """With the feature alone, it is that of an empty catalogue, which serves to check a rule."""

    def __init__(
        self,
        feature: Feature,
        stored: Postings | None = None,
        amounts: Numbers | None = None,
        value_at: Callable[[int], Value | None] = lambda _: None,
    ) -> None:
        self.name, self._feature, self._kind = feature.name, feature, KINDS[feature.kind]
        self._labels, self._value_at = _Labels(feature.name, stored), value_at
        self._amounts = np.empty(0) if amounts is None else np.array(amounts)
        self._groups: dict[int, Sequence[Group]] = {}
        self.is_numeric = feature.kind == "numeric"

    def _grouped(self, value: Value | None) -> Sequence[Group]:
        if self._feature.kind == "date":
            return [str(value)[:10]] if value else ()
        return value if isinstance(value, list) else () if value is None else (value,)

    def set(self, position: int, old: Value | None, new: Value | None) -> None:
        kind = self._kind
        if kind.ranged:
            self._amounts = _with_room(self._amounts, position)
            self._amounts[position] = np.nan if new is None else kind.amount(new)
        else:
            self._labels.move(position, *(() if one is None else kind.labels(one) for one in (old, new)))
        if position in self._groups:
            self._groups[position] = self._grouped(new)

    def _index(self, size: int) -> Index:
        if self._feature.length:
            raise ValueError("a vector cannot be filtered by")
        return Index(partial(_padded, self._amounts, size), partial(self._labels.having, size=size))

    def among(self, values: Sequence[object], size: int) -> Match:
        index = self._index(size)
        wanted = [(raw, value) for raw in values if (value := self._feature.parse(raw)) is not None]
        return _among(self._kind, index, wanted)

    def within(self, wanted: Range, size: int) -> Mask:
        return self._kind.within(self._index(size), wanted)

    def _groups_at(self, position: int) -> Sequence[Group]:
        groups = self._groups.get(position)
        if groups is None:
            groups = self._groups.setdefault(position, self._grouped(self._value_at(position)))
        return groups

    def grouping(self) -> Callable[[int], Sequence[Group]]:
        if self._feature.kind in ("text", "vector"):
            raise ValueError(f"items cannot be counted by a {self._feature.kind}")
        return self._groups_at


def _number(value: object) -> float | None:
    """True is 1, so that a file's 0 and 1 and a request's false and true mean the same."""
    if isinstance(value, int | float):
        return float(value)
    text = category(value)
    return float(text) if _PLAIN_NUMBER.fullmatch(text) else {"true": 1.0, "false": 0.0}.get(text)


def _moment(value: object) -> float | None:
    if isinstance(value, str) and _DAY.match(value):
        with suppress(ValueError):
            return KINDS["date"].amount(KINDS["date"].parse(value))
    return None


def _is_link(value: object) -> bool:
    return isinstance(value, str) and value.startswith(("https://", "http://", "/"))


def _label(value: object) -> str:
    number = _number(value)
    return category(value if number is None else number)


class AttributeColumn(Column):
    """Nobody declares an attribute's kind. Each value is a number, a date, or else one or more labels."""

    def __init__(self, name: str, values: Sequence[Value | None] = ()) -> None:
        self.name = name
        self.values: list[Value | None] = []
        self.changes = 0
        self._labels = _Labels(name, None)
        self._amounts = {"numeric": np.empty(0), "date": np.empty(0)}
        for position, value in enumerate(values):
            if value is not None:
                self.set(position, value)

    def value_at(self, position: int) -> Value | None:
        return self.values[position] if position < len(self.values) else None

    def sample(self) -> tuple[str, list[str]]:
        """The kind of its first value, and some values."""
        values = list(islice((value for value in self.values if value is not None), _SAMPLED))
        first = values[0] if values else ""
        kind = {bool: "boolean", list: "list"}.get(type(first)) or self._read(first)[0] or "categorical"
        return kind, sorted({category(one) for value in values for one in _elements(value)})[:_EXAMPLES]

    @staticmethod
    def _read(value: object) -> tuple[str | None, float, Sequence[str]]:
        """The kind and the amount, or else the labels."""
        if value is None or isinstance(value, list):
            return None, math.nan, [_label(one) for one in value or ()]
        if _is_link(value):
            # Each item has its own, and few rules name one. An index of them would take gigabytes.
            return None, math.nan, ()
        if (amount := _number(value)) is not None:
            return "numeric", amount, ()
        if (amount := _moment(value)) is not None:
            return "date", amount, ()
        return None, math.nan, [category(value)]

    def set(self, position: int, value: Value | None) -> None:
        old_kind, _, old_labels = self._read(old := self.value_at(position))
        kind, amount, labels = self._read(value)
        self.values += [None] * (position + 1 - len(self.values))
        self.values[position] = value
        self.changes += old != value
        if kind:
            self._amounts[kind] = _with_room(self._amounts[kind], position)
            self._amounts[kind][position] = amount
        if old_kind and old_kind != kind:
            self._amounts[old_kind][position] = np.nan
        if old_labels or labels:
            self._labels.move(position, old_labels, labels)

    def _index(self, kind: str, size: int) -> Index:
        return Index(partial(_padded, self._amounts[kind], size), partial(self._labels.having, size=size))

    def among(self, values: Sequence[object], size: int) -> Match:
        mask, unmatched = np.zeros(size, bool), []
        amounts: dict[str, list[tuple[object, object]]] = {}
        for value in values:
            # A list's elements are labels, whatever they look like.
            positions = self._labels.find(_label(value))
            mask[positions[positions < size]] = True
            unmatched += [] if len(positions) else [value]
            kind, amount, _ = self._read(value)
            if kind:
                parsed = amount if kind == "numeric" else KINDS[kind].parse(value)
                amounts.setdefault(kind, []).append((value, parsed))
        if links := set(filter(_is_link, values)):
            held = {
                at: one for at, one in enumerate(self.values[:size]) if isinstance(one, str) and one in links
            }
            mask[list(held)], links = True, set(held.values())
            unmatched = [value for value in unmatched if value not in links]
        for kind, wanted in amounts.items():
            found = _among(KINDS[kind], self._index(kind, size), wanted)
            mask |= found.mask
            matched = {raw for raw, _ in wanted}.difference(found.unmatched)
            unmatched = [value for value in unmatched if value not in matched]
        return Match(mask, unmatched)

    def within(self, wanted: Range, size: int) -> Mask:
        held = [kind for kind, amounts in self._amounts.items() if not np.isnan(amounts).all()]
        asked = "date" if any(isinstance(bound, str) for bound in wanted) else "numeric"
        kind = held[0] if len(held) == 1 else asked
        return KINDS[kind].within(self._index(kind, size), wanted)

    def _groups_at(self, position: int) -> Sequence[Group]:
        value = self.value_at(position)
        return [str(value)[:10]] if _moment(value) is not None else list(map(_label, _elements(value)))

    def grouping(self) -> Callable[[int], Sequence[Group]]:
        return self._groups_at
