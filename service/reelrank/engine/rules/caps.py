"""At most so many items for each value of a feature or an attribute."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Mask
from reelrank.engine.rules.filter import blaming
from reelrank.features.columns import Column, Group


class _Cap(NamedTuple):
    column: Column
    groups_of: Callable[[int], Sequence[Group]]
    most: int
    counts: dict[Group, int]


class Caps:
    """One ranking's counts. An item counts for each value of a list, and one without a value is free."""

    def __init__(self, catalogue: Catalogue, max_per: Mapping[str, int]) -> None:
        self._caps = []
        for name, most in max_per.items():
            with blaming(f"max_per.{name[:64]}"):
                column = catalogue.column(name)
                self._caps.append(_Cap(column, column.grouping(), most, {}))

    def admits(self, position: int) -> bool:
        for _, groups_of, most, counts in self._caps:
            for group in groups_of(position):
                if counts.get(group, 0) >= most:
                    return False
        return True

    def count(self, position: int) -> None:
        for _, groups_of, _, counts in self._caps:
            for group in groups_of(position):
                counts[group] = counts.get(group, 0) + 1

    def full(self, size: int) -> Mask:
        """The items that can no longer be admitted."""
        mask = np.zeros(size, bool)
        for column, _, most, counts in self._caps:
            mask |= column.among([group for group, count in counts.items() if count >= most], size).mask
        return mask
