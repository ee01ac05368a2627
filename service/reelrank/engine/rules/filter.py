"""Restrict a ranking by item features."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from reelrank.engine.catalogue import Catalogue, Mask
from reelrank.errors import InputError
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.base import Index
from reelrank.features.kinds.base import Range as Range
from reelrank.features.schema import Feature, Schema


def _condition(catalogue: Catalogue, feature: Feature, wanted: object, size: int) -> Mask:
    kind, name = KINDS[feature.kind], feature.name
    index = Index(partial(catalogue.numbers, name, size), partial(catalogue.having, name, size=size))
    if feature.length:
        raise InputError(feature.key, "a vector cannot be filtered by")
    try:
        if isinstance(wanted, Range):
            return kind.within(index, wanted)
        parsed = map(feature.parse, wanted if isinstance(wanted, list) else [wanted])
        return kind.among(index, [value for value in parsed if value is not None])
    except ValueError as error:
        raise InputError(feature.key, str(error)) from None


def matching(catalogue: Catalogue, schema: Schema, conditions: Mapping[str, object], size: int) -> Mask:
    """Items that meet every condition: a value, a list of values of which any will do, or a `Range`."""
    mask = np.ones(size, bool)
    for name, wanted in conditions.items():
        try:
            mask &= _condition(catalogue, schema.feature("item", name), wanted, size)
        except InputError as error:
            raise InputError(f"filter.{name[:64]}", error.problem) from None
    return mask
