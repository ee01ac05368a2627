"""The figures, from events that are in the log, in the archive, or summed already."""

import itertools
import random
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest
from msgspec import Raw
from msgspec.structs import replace

from reelrank import scenarios
from reelrank.archive.contents import file_name
from reelrank.archive.erasures import record_erasure
from reelrank.archive.parquet import to_table, write_table
from reelrank.errors import ConflictError, RegistryError
from reelrank.registry import Registry
from reelrank.results import summaries
from reelrank.results.replies import Figures, ResultsQuery
from reelrank.results.report import BEHIND, report
from reelrank.results.searches import KEPT_PER_DAY, Search, add_searches, most_searched
from reelrank.results.summaries import ORDERS, Summaries, summarise
from reelrank.store.batches import log_lines
from reelrank.store.records import Event, MergedInto, digest

DAY = 24 * 3600
START = (time.time() // DAY - 80) * DAY
IDS = map(str, itertools.count())


def day(number):
    return datetime.fromtimestamp(START + number * DAY, UTC).date()


def at(days, kind, shelf=None, user="u", item="1", **fields):
    moment, request_id = START + days * DAY, None if shelf is None else "v.1" + (shelf and f"~{shelf}")
    return Event(next(IDS), moment, user, item, kind, moment, request_id=request_id, **fields)


@pytest.fixture
def registry(home):
    registry = Registry.at(home)
    for name in ("home", "cart"):
        scenarios.save(registry, name, scenarios.Scenario(Raw(b"{}")))
    return registry


def archive(registry, *events):
    name = file_name(int(max(one.received_at for one in events) * 1e9) + int(next(IDS)))
    write_table(registry, name, to_table(log_lines(events)))
    return name


def figures(registry, logged=(), first=0, last=80, **query):
    return report(registry, log_lines(logged), ResultsQuery(day(first), day(last), **query))


CASES = {
    "its own request id": ([at(0, "click", "home"), at(1, "purchase", "cart", value=5)], {"cart": 5}),
    "the last list": (
        [at(0, "impression", "home"), at(1, "impression", "cart"), at(7.9, "purchase", value=5)],
        {"cart": 5},
    ),
    "a click before a mere impression": (
        [at(0, "click", "home"), at(1, "impression", "cart"), at(2, "purchase", value=5)],
        {"home": 5},
    ),
    "too long ago": ([at(0, "click", "home"), at(7.1, "purchase", value=5)], {None: 5}),
    "shown afterwards": ([at(0, "purchase", value=5), at(1, "impression", "home")], {None: 5}),
    "another user or item": (
        [at(0, "click", "home", user="v"), at(0, "click", "home", item="2"), at(1, "purchase", value=5)],
        {None: 5},
    ),
    "another system's list": (
        [at(0, "click", "home"), at(1, "click", variant="old"), at(2, "purchase", value=5)],
        {None: 5},
    ),
    "labelled as ours": (
        [at(0, "click", "home"), at(1, "purchase", value=5, variant="reelrank")],
        {"home": 5},
    ),
    "no scenario": ([at(0, "click", ""), at(1, "purchase", value=5)], {"": 5}),
    "a made-up scenario": ([at(0, "purchase", "visit-pills", value=5)], {"": 5}),
    "a cart is no income": ([at(0, "cart", "home", value=5), at(1, "purchase", value=5)], {"home": 5}),
    "returns of either sign, weeks later": (
        [
            at(0, "click", "home"),
            at(1, "purchase", value=10),
            at(40, "impression", "cart"),
            at(41, "return", value=1),
            at(42, "return", value=-2),
            at(43, "purchase", value=-3),
        ],
        {"home": 4},
    ),
    "a return takes back the order that it names": (
        [
            at(0, "purchase", "home", value=10, order_id="a"),
            at(1, "purchase", "cart", value=20, order_id="b"),
            at(30, "return", order_id="a"),
        ],
        {"cart": 20},
    ),
    "a visitor who logs in": (
        [
            at(0, "impression", "home", user="visitor"),
            at(0, "purchase", "cart", user="visitor", item="2", value=9),
            MergedInto(START + DAY, "visitor", "u", START + DAY),
            at(2, "purchase", value=5),
            at(30, "return", item="2", value=1),
        ],
        {"home": 5, "cart": 8},
    ),
    "a return of an unknown order": ([at(0, "impression", "home"), at(1, "return", value=5)], {None: -5}),
}


@pytest.mark.parametrize(("events", "values"), CASES.values(), ids=CASES)
def test_an_order_is_credited_alike_wherever_its_events_are(registry, events, values):
    whole = figures(registry, events, by="scenario")
    assert {row.scenario: row.value for row in whole.rows if row.value} == values
    assert whole.total.credited_value == sum(value for name, value in values.items() if name is not None)
    for count, event in enumerate(events, 1):
        archive(registry, event)
        assert figures(registry, events[count:], by="scenario") == whole
        summarise(registry)
        assert figures(registry, events[count:], by="scenario") == whole


def test_an_event_counts_once_however_often_it_is_logged_and_archived(registry):
    order = at(0, "purchase", "home", value=5)
    again = replace(order, received_at=order.received_at + DAY)
    for _ in range(2):
        archive(registry, order, again)
        summarise(registry)
    archive(registry, again)
    once = Figures(events={"purchase": 1}, value=5, credited_value=5)
    assert figures(registry, [again, again]).total == once


def test_any_period_equals_a_plain_count(registry, monkeypatch):
    rng = random.Random(0)
    events = [
        at(
            rng.uniform(-200, 80),
            kind,
            rng.choice(["home", "cart"]),
            item=str(rng.randrange(15)),
            value=value,
        )
        for kind, value in [("impression", None)] * 900 + [("purchase", 2.5)] * 300
    ]
    events.sort(key=lambda one: one.timestamp)
    for start in range(0, 1000, 250):
        archive(registry, *events[start : start + 250])
    monkeypatch.setattr(summaries, "_GROUP_BYTES", 0)
    assert figures(registry).warning == BEHIND
    summarise(registry)

    def counted(first, last, kind, shelf):
        chosen = (one for one in events if first <= (one.timestamp - START) // DAY <= last)
        return Counter(one.item_id for one in chosen if one.type == kind and one.request_id.endswith(shelf))

    for first, last, shelf in [
        (-200, 80, ""),
        (-60, 70, "home"),
        (3, 3, ""),
        (0, 33, "cart"),
        (-400, -300, ""),
    ]:
        found = figures(registry, events[1000:], first, last, scenario=shelf or None)
        shown, sold = (counted(first, last, kind, shelf) for kind in ("impression", "purchase"))
        assert {one.item_id: one.impressions for one in found.most_recommended} == shown
        assert {one.item_id: one.value / 2.5 for one in found.best_earning} == sold
        assert [one.impressions for one in found.most_recommended] == sorted(shown.values(), reverse=True)
        assert sum(row.impressions for row in found.rows) == found.total.impressions == shown.total()
        before = 2 * first - last - 1, first - 1
        assert (found.previous.first, found.previous.last) == tuple(map(day, before))
        assert found.previous.total.value == 2.5 * counted(*before, "purchase", shelf).total()
        assert found.warning is None


def test_figures_outlive_the_archive_and_the_scenario_but_an_erased_users_orders_do_not(registry):
    name = archive(registry, *(at(70, "purchase", "home", user, value=5) for user in "uv"))
    summarise(registry)
    registry.remove(name)
    scenarios.save(registry, "home", None)
    record_erasure(registry, digest("u"), time.time())
    summarise(registry)
    assert Summaries(registry).part(ORDERS)[0]["user_id"].to_pylist() == ["v"]
    assert len(registry.sizes("results")) == len(Summaries(registry).index.files) + 1
    (row,) = figures(registry, [at(71, "purchase", "home", value=1)], by="scenario").rows
    assert (row.scenario, row.value) == ("home", 11)


def test_of_two_runs_at_once_one_counts(registry):
    archive(registry, at(0, "click"))
    slower = Summaries(registry)
    summarise(registry)
    with pytest.raises(ConflictError):
        slower.extend()
    assert figures(registry).total.events == {"click": 1}


def test_a_damaged_summary_names_its_remedy_which_works(registry):
    archive(registry, at(0, "click"))
    summarise(registry)
    registry.write(Summaries(registry).index.files["totals"], b"junk")
    with pytest.raises(RegistryError, match=r"delete results/index\.json"):
        figures(registry)
    registry.remove("results/index.json")
    summarise(registry)
    assert figures(registry).total.events == {"click": 1}


def test_the_commonest_empty_searches_are_kept_in_bounded_room(registry):
    first = date(2026, 3, 31)
    for flood in range(3):
        junk = {Search(first, "", f"{flood}-{number}"): 1 for number in range(KEPT_PER_DAY - 1)}
        add_searches(registry, junk | {Search(first + timedelta(flood // 2), "home", "teapot"): 2})
    assert len(registry.read("results/searches/2026-03.json")) < 20 * KEPT_PER_DAY
    for days, count in ((0, 4), (1, 6)):
        best = most_searched(registry, ResultsQuery(first, first + timedelta(days)))[0]
        assert (best.query, best.count) == ("teapot", count)
    assert most_searched(registry, ResultsQuery(first, first, scenario="cart")) == []
