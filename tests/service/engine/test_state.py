"""The live state is a function of the set of events, and its kernels agree with plain Python."""

import random
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelrank.bundle.recent import EVENT, blank_pasts, cut
from reelrank.engine.compiled import highest, log
from reelrank.engine.state import changes, event_set, neighbours, profile
from reelrank.engine.state.counts import DAY, HALF_LIVES
from reelrank.engine.state.event_set import EventSet
from reelrank.engine.state.leaders import leaders

ITEMS, FITTED_AT, NO_PERIODS = 6, -1.0, np.empty((0, 2))
# A liking, and whether it is a rating: a view, a purchase, a return and two ratings.
ACTIONS = [(0.45, False), (1.0, False), (-0.7, False), (0.7, True), (-1.0, True)]
events_with_arrivals = st.lists(
    st.tuples(
        st.integers(1, 5),
        st.integers(1, 8).map(lambda day: day * DAY / 2),
        st.integers(0, ITEMS - 1),
        st.sampled_from(ACTIONS),
        st.integers(1, 9),
    ).map(lambda drawn: (*drawn[:3], *drawn[3], drawn[4])),
    max_size=40,
)


def add(state, events):
    state.add(np.array([one[:5] for one in events], EVENT), np.array([one[5] for one in events], float))
    return state


def state_of(events, items=ITEMS):
    return add(EventSet(blank_pasts(items), FITTED_AT), events)


def verdicts(events):
    """By user and item, the time of the last event and the verdict."""
    found = {}
    for user, time, item, liking, is_rating, _ in sorted(events, key=lambda one: (one[1], one[4], one[3])):
        before = found.get((user, item), (0, 0))[1]
        found[user, item] = time, liking if is_rating or liking < 0 else max(liking, before)
    return found


def check(state, events):
    tables, expected = state.tables, verdicts(events)
    for item in range(len(tables.born)):
        start, length, _ = tables.items[item].tolist()
        held = tables.takers[start : start + length].tolist()
        own = sorted(
            (time, user, verdict) for (user, one), (time, verdict) in expected.items() if one == item
        )
        found = [(time, tables.users[user]["key"], verdict) for time, user, verdict, _ in held]
        assert np.allclose(found, own) and len(found) == len(own)
        as_of = max((time for time, _, _ in own), default=0)
        likes = [
            sum(max(v, 0) * 2 ** ((t - as_of) / life) for t, _, v in own) for life in HALF_LIVES.values()
        ]
        assert tables.counts[item]["as_of"] == as_of
        assert tables.counts[item]["likes"] == pytest.approx(likes, abs=1e-5)
        assert tables.born[item] == min((one[1] for one in events if one[2] == item), default=1e12)
    assert tables.totals[0]["likes"][0] == pytest.approx(tables.counts["likes"][:, 0].sum(), abs=1e-6)


@given(events_with_arrivals, st.randoms())
def test_order_and_repeats_change_nothing(events, rng):
    state = state_of([])
    for one in rng.sample(events * 2, 2 * len(events)):
        add(state, [one])
    check(state, events)
    assert state.tables.users["length"].sum() == len(set(events))


@given(events_with_arrivals, st.integers(1, 5), st.integers(1, 9), st.integers(1, 9))
def test_erasing_and_ignoring_leave_what_the_other_events_give(events, user, erased_at, start):
    state = state_of(events)
    state.remove({user: erased_at}, np.array([[start, start + 1.0]]))
    kept = [one for one in events if one[0] != user or one[5] > erased_at]
    check(state, [one for one in kept if not start <= one[5] <= start + 1])
    state.pack()
    check(add(state, events), events)


def test_a_purchase_that_arrives_after_a_later_view_counts_in_full():
    state = state_of([(1, 200.0, 0, 0.45, False, 1), (1, 100.0, 0, 1.0, False, 2)])
    assert state.tables.counts[0]["likes"][0] == pytest.approx(1)


def test_memory_levels_off_whatever_the_traffic_and_the_log_stays(monkeypatch):
    monkeypatch.setattr(event_set, "MOST_LIVE_EVENTS", 1000)
    logged, sizes = [(1, 1.0, 0, 1.0, False, FITTED_AT)], []
    state = state_of(logged, 50)
    for start in range(2, 40_000, 500):
        live = [(user, float(user), user % 50, 1.0, False, 1) for user in range(start, start + 500)]
        sizes.append(sum(array.nbytes for array in add(state, live).tables))
    assert max(sizes[40:]) <= 1.5 * max(sizes[:20])
    newest = [(user, float(user), user % 50, 1.0, False, 1) for user in range(start - 500, start + 500)]
    check(state, logged + newest)


def test_one_user_has_a_bounded_part():
    events = [(1, float(time), time % ITEMS, 1.0, False, 1) for time in range(1, 3000)]
    random.Random(0).shuffle(events)
    tables = state_of(events).tables
    assert tables.users["length"].sum() == changes.MOST_ENTRIES
    assert tables.totals[0]["likes"][0] == pytest.approx(ITEMS)


def test_what_a_bundle_has_no_room_for_still_counts_once(monkeypatch):
    monkeypatch.setattr("reelrank.bundle.recent.MOST_EVENTS", 2)
    rows = [(1, 1, 0, 1, 0), (1, 2, 0, 1, 0), (2, 3, 0, 1, 0), (2, 4, 0, 1, 0), (3, 5, 1, 1, 0)]
    events, _, pasts = cut(np.array(rows, EVENT), np.empty(0, EVENT), blank_pasts(2))
    state = EventSet(pasts, FITTED_AT)
    state.add(events, np.full(2, FITTED_AT))
    assert state.tables.counts["likes"][:, 0].tolist() == [2, 1]
    assert state.tables.born.tolist() == [1, 5]


def test_leaders_that_are_kept_up_equal_those_found_anew():
    rng, allowed = np.random.default_rng(0), np.ones(2000, bool)
    state, kept = state_of([], 2000), None
    for step in range(1, 60):
        items = rng.zipf(1.2, 50) % 2000
        add(
            state, [(step * 99 + at, step * 999.0 + at, item, 1.0, False, 1) for at, item in enumerate(items)]
        )
        kept = leaders(state, allowed, kept)
    anew = leaders(state, allowed, None)
    assert np.allclose(kept.standings[:100], anew.standings[:100])


@given(st.lists(st.floats(-1, 1), max_size=60), st.integers(0, 20))
def test_highest_equals_a_sort(merits, count):
    found = np.array(merits)[highest(np.array(merits, float), count)]
    assert sorted(found, reverse=True) == [one for one in sorted(merits, reverse=True) if one > 0][:count]


@given(events_with_arrivals, st.integers(0, ITEMS - 1))
def test_votes_equal_their_formulas(events, seed):
    tables, said, me = state_of(events).tables, verdicts(events), 1
    likes = [sum(max(v, 0) for (_, item), (_, v) in said.items() if item == one) for one in range(ITEMS)]
    takers = {user: verdict for (user, item), (_, verdict) in said.items() if item == seed and user != me}
    lengths = {user: len({one for one in events if one[0] == user}) for user in takers}
    overlaps = {user: (1 if said > 0 else 0.3) / (lengths[user] + 5) ** 0.5 for user, said in takers.items()}
    for user in takers:
        overlaps[user] *= 0.3 + (30 * DAY / (30 * DAY + said[user, seed][0] / 2)) ** 2
    cosines, shares, afterwards = (defaultdict(float) for _ in range(3))
    for (user, item), (_, verdict) in said.items():
        if user in takers and verdict > 0:
            shares[item] += verdict * overlaps[user] / sum(overlaps.values())
            cosines[item] += (
                (item != seed) * verdict * max(takers[user], 0) / ((likes[seed] * likes[item]) ** 0.5 + 5)
            )
    for user, time, item, liking, *_ in set(events):
        afterwards[item] += user in takers and liking > 0 and time > said[user, seed][0]

    def dense(items, values, bounds):
        found = np.zeros(ITEMS)
        found[items[: bounds[1]]] = values[: bounds[1], 0]
        assert not tables.item_scratch.any() and not tables.user_scratch.any()
        return found

    profiles, items = profile.blank(1)
    profiles["user"], profiles["size"], profiles["seeds"], items[0, 0] = (
        me,
        1,
        1,
        (0, seed, 1, 1, 1, True, True),
    )
    found = dense(*neighbours.co_like_votes(tables, me, np.array([seed]), np.ones(1, np.float32)))
    assert found == pytest.approx([cosines[item] for item in range(ITEMS)], abs=1e-5)
    found = dense(*neighbours.neighbour_votes(tables, profiles, items))
    assert found == pytest.approx([shares[item] for item in range(ITEMS)], abs=1e-5)
    found = dense(*neighbours.sequence_votes(tables, profiles, items))
    assert (found > 0).tolist() == [afterwards[item] > 0 for item in range(ITEMS)]


@given(st.floats(1e-30, 1e30))
def test_the_quick_logarithm_is_the_logarithm(number):
    assert log(number) == pytest.approx(np.log(number), rel=1e-6, abs=1e-6)
