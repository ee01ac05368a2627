"""Restrict a ranking by items' features and attributes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Mask
from reelrank.errors import InputError
from reelrank.features.columns import Condition, Match

# An item must meet every condition.
Filter = Mapping[str, Condition]


class Unmatched(Struct, gc=False):
    """A value that no item has, and the place in the request that names it."""

    rule: str
    value: Any


class Passing(NamedTuple):
    mask: Mask
    unmatched: list[Unmatched]


@contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(place, str(error)) from None
    except InputError as error:
        raise InputError(place, error.problem) from None


def _match(catalogue: Catalogue, name: str, condition: Condition, size: int) -> Match:
    return catalogue.column(name).matching(condition, size)


def matching(catalogue: Catalogue, conditions: Filter, size: int, place: str) -> Passing:
    """Of the items on offer."""
    passing = Passing(~catalogue.withdrawn[:size], [])
    for name, condition in conditions.items():
        rule = f"{place}.{name[:64]}"
        with blaming(rule):
            compute = partial(_match, catalogue, name, condition, size)
            mask, unmatched = catalogue.remembered(repr((name, condition, size)), compute)
        passing.mask[:] &= mask
        passing.unmatched.extend(Unmatched(rule, value) for value in unmatched)
    return passing
