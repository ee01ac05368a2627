"""Restrict a ranking by item features."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue, Mask
from reelrank.errors import InputError
from reelrank.features.schema import Feature, Schema


class Range(NamedTuple):
    """Both ends are included."""

    min: float = -np.inf
    max: float = np.inf


def _condition(catalogue: Catalogue, feature: Feature, wanted: object, size: int) -> Mask:
    if isinstance(wanted, Range):
        if feature.kind != "numeric":
            raise InputError(feature.key, "min and max need a numeric feature; give a list of values")
        numbers = catalogue.numbers(feature.name, size)
        return (numbers >= wanted.min) & (numbers <= wanted.max)
    parsed = [feature.parse(one) for one in (wanted if isinstance(wanted, list) else [wanted])]
    values = [part for one in parsed if one is not None for part in (one if isinstance(one, list) else [one])]
    if feature.kind == "numeric":
        return np.isin(catalogue.numbers(feature.name, size), np.array(values, np.float64))
    return catalogue.having(feature.name, [str(value) for value in values], size)


def matching(catalogue: Catalogue, schema: Schema, conditions: Mapping[str, object], size: int) -> Mask:
    """Items that meet every condition: a value, a list of values of which any will do, or a `Range`."""
    mask = np.ones(size, bool)
    for name, wanted in conditions.items():
        try:
            mask &= _condition(catalogue, schema.feature("item", name), wanted, size)
        except InputError as error:
            raise InputError(f"filter.{name[:64]}", error.problem) from None
    return mask
