"""The types that requests are made of, with the limits built in so that OpenAPI shows them."""

import re
from collections.abc import Callable
from typing import Annotated
from urllib.parse import unquote

from pydantic import Field, GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import CoreSchema
from pydantic_core import core_schema as cs

from reelrank.errors import InputError
from reelrank.features.changes import MAX_ATTRIBUTES
from reelrank.features.columns import MAX_ATTRIBUTE_TEXT
from reelrank.features.kinds import KINDS
from reelrank.features.times import LARGEST_SECONDS, SECONDS_AT_1900, iso_seconds
from reelrank.settings import Limits, read

LIMITS = read(Limits)
MAX_LIST_VALUES, MAX_FEATURES, MAX_TITLE, MAX_SESSION_EVENTS = 256, 1000, 1000, 200
MAX_TYPES = 200
# Trackers often quote their numbers. Eight digits are a day in ISO 8601.
_UNIX_TIME = re.compile(r"\d{9,}(\.\d+)?", re.ASCII)
_DAY, _DAY_SECONDS = re.compile(r"\d{4}-?\d\d-?\d\d"), 86_400


def _one_of(message: str, *choices: CoreSchema) -> GetPydanticSchema:
    """A union that fails with one message, and not with one per choice."""
    schema = cs.union_schema(
        list(choices), mode="left_to_right", custom_error_type="value", custom_error_message=message
    )
    return GetPydanticSchema(lambda *_: schema)


def seconds(given: float | str) -> float:
    if isinstance(given, str) and not _UNIX_TIME.fullmatch(given):
        moment = iso_seconds(given)
    else:
        moment = float(given) / 1000 if float(given) >= LARGEST_SECONDS else float(given)
    if not SECONDS_AT_1900 <= moment <= LARGEST_SECONDS:
        raise ValueError
    return moment


def end_of(given: float | str) -> float:
    """A bare day lasts to its end."""
    return seconds(given) + _DAY_SECONDS * bool(isinstance(given, str) and _DAY.fullmatch(given))


def _as_given(given: float | str) -> float | str:
    seconds(given)
    return given


def _short(number: int) -> str:
    if len(text := str(number)) > LIMITS.max_id_length:
        raise ValueError
    return text


_text = cs.str_schema(max_length=LIMITS.max_id_length, strict=True)
_id_text = cs.str_schema(min_length=1, max_length=LIMITS.max_id_length, strict=True)
_number = cs.float_schema(allow_inf_nan=False, strict=True)
_scalars = (_text, cs.bool_schema(strict=True), cs.int_schema(strict=True, ge=-(2**64), le=2**64), _number)
_list = cs.list_schema(cs.union_schema(list(_scalars)), max_length=MAX_LIST_VALUES, fail_fast=True)
_VALUE = (
    f"a string of up to {LIMITS.max_id_length} characters, a finite number, "
    f"or a list of up to {MAX_LIST_VALUES} of those"
)

Id = Annotated[
    str,
    _one_of(
        f"must be a string of 1 to {LIMITS.max_id_length} characters, or an integer",
        _id_text,
        cs.no_info_after_validator_function(_short, cs.int_schema(strict=True)),
    ),
]
# The labels of a union's choices, of which only the second's errors count.
SHORTCUT, LONG_WAY = "<shortcut>", "<long way>"


def _strings_first(source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
    """Trying a union on each of a thousand ids costs a tenth of their ranking."""
    strings = cs.list_schema(_id_text, max_length=LIMITS.max_batch, fail_fast=True)
    return cs.union_schema([(strings, SHORTCUT), (handler(source), LONG_WAY)], mode="left_to_right")


Ids = Annotated[
    list[Id], Field(max_length=LIMITS.max_batch, fail_fast=True), GetPydanticSchema(_strings_first)
]
Seeds = Annotated[list[Id], Field(max_length=MAX_SESSION_EVENTS, fail_fast=True)]
_types = cs.list_schema(_id_text, min_length=1, max_length=MAX_TYPES, fail_fast=True)
Seen = Annotated[
    bool | list[str],
    _one_of(
        f"must be true, false or a list of 1 to {MAX_TYPES} types of event",
        cs.bool_schema(strict=True),
        _types,
    ),
]


def _time(read: Callable[[float | str], float | str]) -> GetPydanticSchema:
    number = cs.float_schema(strict=True, ge=SECONDS_AT_1900, le=1000 * LARGEST_SECONDS, allow_inf_nan=False)
    return _one_of(
        "must be Unix seconds or milliseconds, or an ISO 8601 time, from 1900 on",
        cs.no_info_after_validator_function(read, number),
        cs.no_info_after_validator_function(read, cs.str_schema(max_length=64, strict=True)),
    )


Timestamp = Annotated[float, _time(seconds)]
# A time that stays as it was typed, since a scenario gives it back.
Moment = Annotated[float | str, _time(_as_given)]
# The largest that any kind takes. The schema then holds each value to its own kind's limits.
_LONGEST_TEXT = max(kind.longest_text or LIMITS.max_id_length for kind in KINDS.values())
_LONGEST_LIST = max(kind.longest_list for kind in KINDS.values())
FeatureValue = Annotated[
    object,
    _one_of(
        f"must be {_VALUE}; a text may have {_LONGEST_TEXT} characters and a vector {_LONGEST_LIST} numbers",
        cs.str_schema(max_length=_LONGEST_TEXT, strict=True),
        *_scalars[1:],
        cs.list_schema(cs.union_schema(list(_scalars)), max_length=_LONGEST_LIST, fail_fast=True),
        cs.none_schema(),
    ),
]
Features = Annotated[dict[str, FeatureValue], Field(max_length=MAX_FEATURES)]

_bound = cs.typed_dict_field(cs.union_schema([_number, _text]), required=False)
_range = {"min": _bound, "max": _bound}
_negated = cs.union_schema([*_scalars, _list, cs.typed_dict_schema(_range, extra_behavior="forbid")])
Condition = Annotated[
    object,
    _one_of(
        f'must be {{"min": ..., "max": ...}} with numbers or dates, {{"not": ...}}, {_VALUE}',
        *_scalars,
        _list,
        cs.typed_dict_schema(
            _range | {"not": cs.typed_dict_field(_negated, required=False)}, extra_behavior="forbid"
        ),
    ),
]

_attribute_text = cs.str_schema(max_length=MAX_ATTRIBUTE_TEXT, strict=True)
# The store's format holds no larger integer.
_stored = (_attribute_text, _scalars[1], cs.int_schema(strict=True, ge=-(2**63), lt=2**63), _number)
_attribute_list = cs.list_schema(cs.union_schema(list(_stored)), max_length=MAX_LIST_VALUES, fail_fast=True)
_attribute = cs.union_schema([*_stored, _attribute_list, cs.none_schema()])
_attribute_name = cs.str_schema(max_length=64, pattern=r"^\w([\w .-]*\w)?$")
Attributes = Annotated[
    object,
    _one_of(
        f"must be an object with up to {MAX_ATTRIBUTES} names of up to 64 letters, digits, `_`, `-`, `.` or "
        f"spaces, and for each true, false, null, a string of up to {MAX_ATTRIBUTE_TEXT} characters, "
        f"a finite number, or a list of up to {MAX_LIST_VALUES} of those",
        cs.dict_schema(_attribute_name, _attribute, max_length=MAX_ATTRIBUTES),
        *_scalars,
        _list,
        cs.none_schema(),
    ),
]


def path_id(name: str, encoded: str) -> str:
    """Routing sees paths still percent-encoded, so that an id can hold a slash."""
    try:
        text = unquote(encoded, errors="strict")
    except UnicodeDecodeError:
        raise InputError(name, "must be percent-encoded UTF-8") from None
    if not 0 < len(text) <= LIMITS.max_id_length:
        raise InputError(name, f"must have 1 to {LIMITS.max_id_length} characters")
    return text
