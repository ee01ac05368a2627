"""Searches that found nothing, by day and scenario. Nothing is kept of who asked.

They are no events, so workers add them to the registry themselves: one file for each month.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import Struct

from reelrank.registry import Registry
from reelrank.results.replies import TOP, EmptySearch, ResultsQuery
from reelrank.versioned import decoded

_FOLDER, _FORMAT = "results/searches", 1
_MAX_CHARACTERS = 100
# Of a day's searches, the most frequent are kept, and of equally frequent ones the latest.
KEPT_PER_DAY = 300


class Search(NamedTuple):
    day: date
    scenario: str
    query: str


class _Month(Struct):
    format_version: int = _FORMAT
    # A scenario, a query and its count.
    days: dict[date, list[tuple[str, str, int]]] = {}


def plain(query: str) -> str:
    return " ".join(query.casefold().split())[:_MAX_CHARACTERS]


def _parsed(name: str, text: bytes | None) -> _Month:
    return decoded(name, text or b"{}", _Month, _FORMAT)


def _added(name: str, day: date, new: Mapping[tuple[str, str], int], text: bytes | None) -> bytes:
    month, counts = _parsed(name, text), Counter(new)
    counts.update({(scenario, query): count for scenario, query, count in month.days.get(day, ())})
    month.days[day] = [(*search, count) for search, count in counts.most_common(KEPT_PER_DAY)]
    return msgspec.json.encode(month)


def _file(day: date) -> str:
    return f"{day.isoformat()[:7]}.json"


def add_searches(registry: Registry, searches: Mapping[Search, int]) -> None:
    registry.check_present()
    days: dict[date, dict[tuple[str, str], int]] = defaultdict(dict)
    for (day, scenario, query), count in searches.items():
        days[day][scenario, query] = count
    for day, new in days.items():
        name = f"{_FOLDER}/{_file(day)}"
        registry.update(name, partial(_added, name, day, new))


def most_searched(registry: Registry, asked: ResultsQuery) -> list[EmptySearch]:
    counts: Counter[str] = Counter()
    for file in registry.names(_FOLDER):
        if _file(asked.first) <= file <= _file(asked.last):
            name = f"{_FOLDER}/{file}"
            for day, searches in _parsed(name, registry.read(name)).days.items():
                for scenario, query, count in searches if asked.first <= day <= asked.last else ():
                    if asked.scenario in (None, scenario):
                        counts[query] += count
    return [EmptySearch(*one) for one in counts.most_common(TOP)]
