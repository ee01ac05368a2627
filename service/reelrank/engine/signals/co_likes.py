"""The cosine between the users who like one item and those who like another. A dislike counts against."""

from typing import ClassVar

from reelrank.bundle import files
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.item_to_item import ItemToItem


class CoLikes(ItemToItem):
    terms: ClassVar = {"co_likes": Term(prior=2.0, precision=0.1)}
    arrays = files.CO_LIKES, files.CO_LIKE_WEIGHTS
