"""The shortcut for plain events must read and refuse exactly what pydantic does."""

import json

import pytest
from pydantic import ValidationError

from reelrank.api.requests import EventReport, EventsRequest
from reelrank.api.values import LIMITS

PLAIN = '"user_id": "u", "item_id": "i", "type": "click"'
VALUES = [
    *map(json.dumps, [None, True, "", "7", "2024-01-01", [], {}, {"hour": 3}, "\ud800", "\0"]),
    *(json.dumps("😀" * length) for length in (LIMITS.max_id_length, LIMITS.max_id_length + 1)),
    *map(str, [0, -1, 1, 1.0, 0.1, -3e9, 2**31 - 1, 2**31, 1e11 - 1, 1e11, 1.7e12, 1e15, -1.1e15, 10**400]),
    *("NaN", "1e999", "-0.0", '"\udcff"'),
]


def outcome(parse, text):
    try:
        events = parse(text.encode(errors="surrogateescape")).events
    except ValidationError as error:
        return error.errors(include_input=False, include_context=False)
    return [{name: repr(getattr(one, name)) for name in EventReport.model_fields} for one in events]


@pytest.mark.parametrize("field", [*EventReport.model_fields, "misspelt"])
def test_any_value_of_any_field_is_read_alike(field):
    for value in VALUES:
        text = f'{{"events": [{{{PLAIN}, "{field}": {value}}}]}}'
        assert outcome(EventsRequest.parse, text) == outcome(EventsRequest.model_validate_json, text), text


def test_the_shortcut_is_taken_up_to_the_limit_of_a_batch():
    def body(count):
        return json.dumps({"events": [json.loads(f"{{{PLAIN}}}")] * count}).encode()

    assert not isinstance(EventsRequest.parse(body(LIMITS.max_batch)).events[0], EventReport)
    with pytest.raises(ValidationError):
        EventsRequest.parse(body(LIMITS.max_batch + 1))
