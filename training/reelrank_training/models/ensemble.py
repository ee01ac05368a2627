"""The three models of a version."""

from typing import NamedTuple

from reelrank_training.models.click import ClickModel
from reelrank_training.models.neighbours import Neighbours
from reelrank_training.models.taste import TasteModel


class Models(NamedTuple):
    click: ClickModel
    taste: TasteModel
    neighbours: Neighbours
