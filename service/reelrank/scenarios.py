"""Named sets of /rank's fields. They are one file of the registry, so a worker follows them in one read."""

import re
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Raw, Struct

from reelrank.errors import InputError, NotFoundError, RegistryError
from reelrank.features.columns import Condition, FeatureColumn
from reelrank.features.schema import Schema
from reelrank.storage import Storage

FILE, FORMAT = "scenarios.json", 1
MAX_SCENARIOS, MAX_BYTES = 100, 64 * 1024
# It is part of request ids and of metrics' labels.
NAME = r"[a-z0-9][a-z0-9_-]{0,39}"


class Scenario(Struct, frozen=True):
    # The body that was saved, as JSON.
    fields: Raw
    # The names in its rules that it takes from the store, and so needs of no version. Casefolded.
    live_attributes: tuple[str, ...] = ()


class _File(Struct):
    format_version: int = FORMAT
    scenarios: dict[str, Scenario] = {}


class _Boost(Struct):
    filter: dict[str, Condition]


class _Rules(Struct):
    """The fields that name features or attributes."""

    filter: dict[str, Condition] | None = None
    boost: list[_Boost] | None = None
    max_per: dict[str, int] | None = None


def parse(content: bytes | None) -> dict[str, Scenario]:
    try:
        file = _File() if content is None else msgspec.json.decode(content, type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RegistryError(f"{FILE} is corrupt: {error}. Restore it, or delete it") from None
    if file.format_version != FORMAT:
        raise RegistryError(f"{FILE} has format {file.format_version}. Upgrade reelrank.")
    return file.scenarios


def missing(stored: Mapping[str, Scenario]) -> str:
    return f"no such scenario; valid scenarios: {', '.join(stored) or 'none'}"


def save(storage: Storage, name: str, scenario: Scenario | None) -> None:
    """None deletes it."""
    if scenario and not re.fullmatch(NAME, name):
        raise InputError(
            "name", "must be 1 to 40 lower-case letters, digits, `_` or `-`, and start with neither sign"
        )
    if scenario and len(scenario.fields) > MAX_BYTES:
        raise InputError("body", f"a scenario may have at most {MAX_BYTES} bytes")

    def change(content: bytes | None) -> bytes:
        stored = parse(content)
        if scenario:
            stored[name] = scenario
        elif stored.pop(name, None) is None:
            raise NotFoundError(missing(stored))
        if len(stored) > MAX_SCENARIOS:
            raise InputError("name", f"there may be at most {MAX_SCENARIOS} scenarios; delete one first")
        return msgspec.json.encode(_File(FORMAT, dict(sorted(stored.items()))))

    storage.update(FILE, change)


def _uses(fields: Raw) -> Iterator[tuple[str, Condition | None]]:
    """Each name in the rules, with its condition, or with None where items are counted by it."""
    rules = msgspec.json.decode(fields, type=_Rules)
    for conditions in (rules.filter or {}, *(boost.filter for boost in rules.boost or ())):
        yield from conditions.items()
    yield from dict.fromkeys(rules.max_per or ()).items()


def _attribute_names(schema: Schema) -> set[str]:
    return {"item_id", *(attribute.name.casefold() for attribute in schema.attributes)}


def of(fields: bytes, schema: Schema) -> Scenario:
    """For fields that a server with this schema has been found to serve."""
    fitted = _attribute_names(schema) | {feature.name.casefold() for feature in schema.on("item")}
    return Scenario(Raw(fields), tuple(sorted({name.casefold() for name, _ in _uses(Raw(fields))} - fitted)))


def _problems(scenario: Scenario, schema: Schema) -> Iterator[str]:
    features = {feature.name.casefold(): feature for feature in schema.on("item")}
    for name, condition in _uses(scenario.fields):
        if feature := features.get(name.casefold()):
            column = FeatureColumn(feature)
            try:
                _ = column.grouping() if condition is None else column.matching(condition, 0)
            except (ValueError, InputError) as error:
                yield f"has a rule that does not suit {name}, a {feature.kind} feature there ({error})"
        elif name.casefold() not in {*_attribute_names(schema), *scenario.live_attributes}:
            yield f"needs {name}, which is neither a feature nor an attribute there"


def unservable(storage: Storage, schema: Schema) -> list[str]:
    """Why a version with this schema would refuse stored scenarios."""
    stored = parse(storage.read(FILE)).items()
    found = (f"the scenario {name} {problem}" for name, one in stored for problem in _problems(one, schema))
    return list(dict.fromkeys(found))
