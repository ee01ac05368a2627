"""Named sets of /rank's fields. They are one file of the registry, so a worker follows them in one read."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from reelrank.errors import ConflictError, InputError, NotFoundError
from reelrank.features.columns import Condition, FeatureColumn
from reelrank.features.schema import Schema
from reelrank.storage import Storage
from reelrank.versioned import decoded

FILE, FORMAT = "scenarios.json", 1
MAX_SCENARIOS, MAX_BYTES = 100, 64 * 1024
# It is part of request ids and of metrics' labels.
NAME = r"[a-z0-9][a-z0-9_-]{0,39}"


class Scenario(Struct, frozen=True):
    # The body that was saved, as JSON.
    fields: Raw
    # The names in its rules that it takes from the store, and so needs of no version. Casefolded.
    live_attributes: tuple[str, ...] = ()

    @property
    def etag(self) -> str:
        return f'"{hashlib.sha256(self.fields).hexdigest()[:16]}"'


class Expected(NamedTuple):
    """What a writer takes to be stored: one of some ETags, or none of them. "*" stands for any."""

    one_of: Sequence[str] | None = None
    none_of: Sequence[str] | None = None

    def check(self, stored: Scenario | None) -> None:
        tags = {stored.etag, "*"} if stored else set()
        if self.one_of is not None and tags.isdisjoint(self.one_of):
            raise ConflictError("someone has changed or deleted this scenario since you read it")
        if not tags.isdisjoint(self.none_of or ()):
            raise ConflictError("there is a scenario of this name already")


_ANYTHING = Expected()


class File(Struct):
    format_version: int = FORMAT
    scenarios: dict[str, Scenario] = {}
    # The fields from before each one's last change, the latest change last.
    previous: dict[str, Raw] = {}


class _Boost(Struct):
    filter: dict[str, Condition]


class _Rules(Struct):
    """The fields that name features or attributes."""

    filter: dict[str, Condition] | None = None
    boost: list[_Boost] | None = None
    max_per: dict[str, int] | None = None
    for_each: str | None = None
    fields: list[str] | None = None

    def uses(self) -> Iterator[tuple[str, Condition | None]]:
        """Each name in the rules, with its condition, or with None where items are grouped by it."""
        for conditions in (self.filter or {}, *(boost.filter for boost in self.boost or ())):
            yield from conditions.items()
        yield from dict.fromkeys(self.max_per or ()).items()
        if self.for_each not in (None, "history"):
            yield str(self.for_each), None

    def names(self) -> list[str]:
        return [*(name for name, _ in self.uses()), *(self.fields or ())]


def parse(content: bytes | None) -> File:
    return File() if content is None else decoded(FILE, content, File, FORMAT)


def missing(stored: Mapping[str, Scenario]) -> str:
    return f"no such scenario; valid scenarios: {', '.join(stored) or 'none'}"


def save(storage: Storage, name: str, scenario: Scenario | None, expected: Expected = _ANYTHING) -> None:
    """None deletes it."""
    if scenario and not re.fullmatch(NAME, name):
        raise InputError(
            "name", "must be 1 to 40 lower-case letters, digits, `_` or `-`, and start with neither sign"
        )
    if scenario and len(scenario.fields) > MAX_BYTES:
        raise InputError("body", f"a scenario may have at most {MAX_BYTES} bytes")

    def change(content: bytes | None) -> bytes:
        file = parse(content)
        stored, previous = file.scenarios, file.previous
        expected.check(before := stored.get(name))
        if before and (not scenario or before.etag != scenario.etag):
            previous.pop(name, None)
            previous[name] = before.fields
        if scenario:
            stored[name] = scenario
        elif stored.pop(name, None) is None:
            raise NotFoundError(missing(stored))
        if len(stored) > MAX_SCENARIOS:
            raise InputError("name", f"there may be at most {MAX_SCENARIOS} scenarios; delete one first")
        kept = dict(list(previous.items())[-MAX_SCENARIOS:])
        return msgspec.json.encode(File(FORMAT, dict(sorted(stored.items())), kept))

    storage.update(FILE, change)


def _fitted_names(schema: Schema) -> set[str]:
    return {"item_id", "title", *(one.name.casefold() for one in (*schema.attributes, *schema.on("item")))}


def of(fields: bytes, schema: Schema) -> Scenario:
    """For fields that a server with this schema has been found to serve."""
    names = {name.casefold() for name in msgspec.json.decode(fields, type=_Rules).names()}
    return Scenario(Raw(fields), tuple(sorted(names - _fitted_names(schema))))


def _problems(scenario: Scenario, schema: Schema) -> Iterator[str]:
    rules = msgspec.json.decode(scenario.fields, type=_Rules)
    for name in rules.names():
        if name.casefold() not in {*_fitted_names(schema), *scenario.live_attributes}:
            yield f"needs {name}, which is neither a feature nor an attribute there"
    features = {feature.name.casefold(): feature for feature in schema.on("item")}
    for name, condition in rules.uses():
        if feature := features.get(name.casefold()):
            column = FeatureColumn(feature)
            try:
                _ = column.grouping() if condition is None else column.matching(condition, 0)
            except (ValueError, InputError) as error:
                yield f"has a rule that does not suit {name}, a {feature.kind} feature there ({error})"


def unservable(storage: Storage, schema: Schema) -> list[str]:
    """Why a version with this schema would refuse stored scenarios."""
    stored = parse(storage.read(FILE)).scenarios.items()
    found = (f"the scenario {name} {problem}" for name, one in stored for problem in _problems(one, schema))
    return list(dict.fromkeys(found))
