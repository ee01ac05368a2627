"""The cosine between the baskets that hold one item and those that hold another."""

from typing import ClassVar

from reelrank.bundle import files
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.item_to_item import ItemToItem


class Baskets(ItemToItem):
    terms: ClassVar = {"baskets": Term(prior=0.0, precision=0.1)}
    arrays = files.BASKETS, files.BASKET_WEIGHTS
