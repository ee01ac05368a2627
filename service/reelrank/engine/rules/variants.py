"""Items with the same `group_id` are variants of one product, such as its colours and sizes."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from reelrank.engine.catalogue import Catalogue
from reelrank.engine.compiled import Floats, Positions
from reelrank.features.columns import GROUP_ID, AttributeColumn

# So many of a product's variants add to its score. The catalogue's first are the most popular.
_MOST_POOLED = 16


class Variants(NamedTuple):
    # By position: the position of the product's first variant. Later items are products of their own.
    firsts: Positions
    # Positions, each product's together; and the `firsts` in that order.
    members: Positions
    products: Positions

    def products_of(self, positions: Positions) -> Positions:
        return np.where(positions < len(self.firsts), self.firsts.take(positions, mode="clip"), positions)

    def others(self, positions: Positions, most: int | None = _MOST_POOLED) -> Positions:
        """The other variants of these items' products."""
        products = np.unique(self.products_of(positions))
        starts = self.products.searchsorted(products)
        counts = (self.products.searchsorted(products, "right") - starts).clip(0, most)
        places = (starts + counts - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
        return np.setdiff1d(self.members[places], positions)

    def gains(self, positions: Positions, scores: Floats, own: int, add_up: bool) -> Floats:
        """What lifts the best of each product among the last `own` items to the whole product's score.

        Where scores are logarithms of chances or counts, those add up. Otherwise the highest stands.
        """
        products, rows = np.unique(self.products_of(positions), return_inverse=True)
        whole, best = np.full((2, len(products)), -np.inf, np.float32)
        (np.logaddexp if add_up else np.maximum).at(whole, rows, scores)
        first = len(positions) - own
        np.maximum.at(best, rows[first:], scores[first:])
        gains: Floats = whole[rows[first:]] - best[rows[first:]]
        return gains


_KNOWN: WeakKeyDictionary[AttributeColumn, tuple[int, Variants]] = WeakKeyDictionary()


def variants_of(catalogue: Catalogue) -> Variants | None:
    """None in a catalogue without any."""
    if not (column := catalogue.attributes.get(GROUP_ID)) or not column.values:
        return None
    changes, known = column.changes, _KNOWN.get(column)
    if not known or known[0] != changes:
        seen: dict[str, int] = {}
        groups = enumerate(column.values[: catalogue.size])
        firsts = np.array([at if one is None else seen.setdefault(str(one), at) for at, one in groups])
        members = firsts.argsort(kind="stable")
        # A new item's values are set just before the catalogue grows.
        is_whole = len(firsts) == len(column.values)
        known = _KNOWN[column] = changes if is_whole else -1, Variants(firsts, members, firsts[members])
    return known[1]


def with_variants(catalogue: Catalogue, item_ids: Sequence[str]) -> list[str]:
    variants = variants_of(catalogue)
    others = variants.others(catalogue.known_positions(item_ids), None).tolist() if variants else ()
    return [*item_ids, *(catalogue.ids[at] for at in others)]
