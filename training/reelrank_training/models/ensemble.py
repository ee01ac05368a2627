"""The three models of a version."""

from typing import NamedTuple

from reelrank_training.models.deepfm import DeepFM
from reelrank_training.models.ease import Neighbours
from reelrank_training.models.two_tower import TwoTower


class Models(NamedTuple):
    click: DeepFM
    taste: TwoTower
    neighbours: Neighbours
