"""Which features exist, and what a valid value of each looks like."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Literal

from msgspec import Struct, field

from reelrank.errors import InputError
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.base import Side as Side
from reelrank.features.kinds.list import split
from reelrank.settings import Limits, read

Feedback = Literal["rating", "click", "positive"]
Value = str | bool | int | float | list[str | bool | int | float]
Values = dict[str, Value]


@cache
def _longest_id() -> int:
    return read(Limits).max_id_length


@lru_cache(256)
def _by_lower_case(labels: tuple[str, ...]) -> dict[str, str]:
    return {label.lower(): label for label in labels}


class Feature(Struct, frozen=True, omit_defaults=True):
    name: str
    side: Side
    kind: str
    # How many elements every value has, where the kind fixes that.
    length: int = 0
    # What separates a list's values in a text, besides `|`. With one, a list may also be in brackets.
    separator: str = ""
    # Labels that the data had in several letter cases, such as `Norway` and `NORWAY`. Each stands for all.
    spellings: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Unique across sides: a user and a context can both have a `country`."""
        return f"{self.side}.{self.name}"

    def within_limits(self, raw: object) -> object:
        """Refuse a request's value that is too large for this kind."""
        kind = KINDS[self.kind]
        if isinstance(raw, str) and len(raw) > (most := kind.longest_text or _longest_id()):
            raise InputError(self.key, f"must have at most {most} characters")
        if isinstance(raw, list) and len(raw) > kind.longest_list:
            raise InputError(self.key, f"must have at most {kind.longest_list} values")
        return raw

    def parse(self, raw: object) -> Value | None:
        """Return the canonical value, or None for a missing one."""
        if raw is None or (isinstance(raw, str) and not raw.strip()):
            return None
        if self.separator and isinstance(raw, str):
            raw = split(raw, self.separator)
        try:
            value: Value | None = KINDS[self.kind].parse(raw)
        except ValueError as error:
            raise InputError(self.key, str(error)) from None
        if self.length and isinstance(value, list) and len(value) != self.length:
            raise InputError(self.key, f"must have {self.length} numbers, not {len(value)}")
        if self.spellings and value:
            return self._respelt(value)
        return value

    def _respelt(self, value: Value) -> Value:
        usual = _by_lower_case(self.spellings)
        if isinstance(value, list):
            return [*sorted({usual.get(str(label).lower(), str(label)) for label in value})]
        return usual.get(str(value).lower(), value)


class Schema(Struct, frozen=True):
    """`click_threshold` and `rating_range` are set only where `feedback` is "rating"."""

    features: tuple[Feature, ...]
    feedback: Feedback
    timed: bool
    click_threshold: float | None = None
    rating_range: tuple[float, float] | None = None
    # The weight of each named type of event, and the type that `probability` is the chance of.
    event_weights: dict[str, float] = field(default_factory=dict)
    target: str | None = None
    # The column in which the fit found each role, so that later files are read alike.
    columns: dict[str, str] = field(default_factory=dict)
    # What rules may read of an item, and the model does not.
    attributes: tuple[Feature, ...] = ()

    def on(self, side: Side) -> list[Feature]:
        return [feature for feature in self.features if feature.side == side]

    def feature(self, side: Side, name: str) -> Feature:
        """Letter case does not matter, since a name is spelt as some file's header happened to be."""
        for spelling in (str, str.casefold):
            for feature in self.features:
                if feature.side == side and spelling(feature.name) == spelling(name):
                    return feature
        valid = ", ".join(feature.name for feature in self.on(side)) or "none"
        raise InputError(f"{side}.{name[:64]}", f"no such feature; valid {side} features: {valid}")

    def parse(self, side: Side, raw: Mapping[str, object]) -> dict[str, Value | None]:
        """Check a request's values. None stands for "missing", which can override a stored value."""
        named = ((self.feature(side, name), value) for name, value in raw.items())
        return {feature.name: feature.parse(feature.within_limits(value)) for feature, value in named}

    def salvage(self, side: Side, stored: Mapping[str, object]) -> Values:
        """Keep the stored values that fit this schema; they may have been written under another."""
        values: Values = {}
        for name, raw in stored.items():
            try:
                feature = self.feature(side, name)
                value = feature.parse(raw)
            except InputError:
                continue
            if value is not None:
                values[feature.name] = value
        return values

    def labels(self, item: Values) -> Iterator[tuple[str, str]]:
        """Every (feature, label) by which a filter can find an item."""
        for feature in self.features:
            if feature.side == "item" and feature.name in item:
                yield from ((feature.name, label) for label in KINDS[feature.kind].labels(item[feature.name]))

    def checked_rating(self, rating: float | None) -> float | None:
        if rating is None:
            return None
        if self.rating_range is None:
            raise InputError("rating", "this model was fitted without ratings; send clicks")
        # A small log may not have used both ends of its scale.
        low, high = min(self.rating_range[0], 1), max(self.rating_range[1], 5)
        if not low <= rating <= high:
            raise InputError("rating", f"must be between {low:g} and {high:g}")
        return rating
