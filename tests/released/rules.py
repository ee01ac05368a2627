"""Check a ranking against its request, by what the server itself says of the items and the user."""

from collections import Counter
from urllib.parse import quote

import pytest

# Float32 sums differ this much between processors.
ROUNDING = 2e-4
_VISIT = ("user_id", "user", "context", "timestamp", "history")


def _listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


def _passes(value, condition):
    if not isinstance(condition, dict):
        return any(one in _listed(condition) for one in _listed(value))
    if "not" in condition:
        return not _passes(value, condition["not"])
    return value is not None and condition.get("min", value) <= value <= condition.get("max", value)


def _described(server, item_id):
    """A candidate need not be in the catalogue."""
    item = server.http.get(f"/items/{quote(item_id, safe='')}").json()
    return item | item.get("attributes", {})


def assert_obeys(server, request, items):
    if "scenario" in request:
        request = server.get("/scenarios")["scenarios"][request["scenario"]] | request
    ids = [item["item_id"] for item in items]
    assert len(set(ids)) == len(ids), request
    assert set(ids) <= set(request.get("candidates", ids)), request
    left_out = [one for name in ("exclude", "similar_to", "goes_with") for one in request.get(name, ())]
    assert not set(ids) & set(left_out), request

    user = server.http.get(f"/users/{request['user_id']}").json() if "user_id" in request else {}
    history = [one for one in user.get("history", ()) if (one["timestamp"] or 0) < request["timestamp"]]
    seen = {one["item_id"] for one in (*history, *request.get("history", ()))}
    # To have looked at an item, or put it in the cart, is not to have had it.
    entries = (*history, *request.get("history", ()))
    had = {one["item_id"] for one in entries if one.get("type") not in ("view", "cart")}
    if request.get("only_seen"):
        assert set(ids) <= seen, request
    elif request.get("exclude_seen", "candidates" not in request):
        assert not set(ids) & had, request

    described = [_described(server, one) for one in ids]
    assert "candidates" in request or all("title" in one for one in described), "a withdrawn item is offered"
    for name, condition in request.get("filter", {}).items():
        assert all(_passes(one.get(name), condition) for one in described), request
    for name, most in request.get("max_per", {}).items():
        assert max(Counter(v for one in described for v in _listed(one.get(name))).values()) <= most, request
    for pin in request.get("pin", ()):
        assert ids[pin["position"] - 1] == pin["item_id"], request

    visit = {name: request[name] for name in _VISIT if name in request}
    predicted = [server.predict(**visit, item_id=one)["probability"] for one in ids]
    assert [item["probability"] for item in items] == pytest.approx(predicted, abs=ROUNDING), request


def assert_obeys_every_rule(server, visit):
    """With attributes of its own, so that any catalogue will do. This changes the store."""

    def top(k=10, **options):
        request = visit | options | {"k": k}
        items = server.rank(**request)["items"]
        assert len(items) == k, request
        assert_obeys(server, request, items)
        return [item["item_id"] for item in items]

    shelved = [str(number) for number in range(20, 120)]
    patches = [{"item_id": one, "attributes": {"shelf": int(one) % 5, "price": int(one)}} for one in shelved]
    server.call("PATCH", "/items", {"items": patches})
    cheap = {"price": {"max": 89}}
    first = top()
    last = top(30, filter=cheap)[-1]
    top(exclude=first)
    top(filter={"shelf": [1, 2], "price": {"min": 40}, "item_id": {"not": ["41", "42"]}})
    top(filter=cheap, max_per={"shelf": 2}, pin=[{"item_id": last, "position": 3}])
    top(filter=cheap, similar_to=["21"], max_per={"shelf": 3})
    top(2, only_seen=True, history=[{"item_id": "21"}, {"item_id": "22"}])
    assert top(diversity=0.8)[0] == first[0]
    assert all(int(one) % 5 == 3 for one in top(boost=[{"filter": {"shelf": 3}, "by": 1e9}]))
    assert not set(first) & set(top(boost=[{"filter": {"item_id": first}, "by": 1e-9}]))
    server.call("DELETE", f"/items/{quote(first[0], safe='')}")
    assert first[0] not in top()
