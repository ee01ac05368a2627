"""The models of a version, their options, and how their parts make up the graphs of a bundle."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import torch
from msgspec import Meta
from torch import Tensor, nn

from reelrank.errors import BundleError
from reelrank_training.models.deepfm import DeepFM, DeepFMOptions
from reelrank_training.models.ease import Ease, EaseOptions
from reelrank_training.models.two_tower import TwoTower, TwoTowerOptions
from reelrank_training.recipe import Count, Recipe

Positive = Annotated[float, Meta(gt=0, le=1000)]


@dataclass(frozen=True)
class ModelOptions(EaseOptions, TwoTowerOptions, DeepFMOptions):
    """The config's `[model]` table: each model's options, and those of training. None adapts to the data."""

    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Positive | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    prior_weight: Positive | None = None
    history_length: Count = 64
    validation_share: Annotated[float, Meta(gt=0, le=0.5)] = 0.12
    device: Literal["auto", "cpu", "cuda"] = "auto"
    text_model: str | None = None

    @classmethod
    def of(cls, recipe: Recipe) -> "ModelOptions":
        try:
            return msgspec.convert(recipe.options, cls)
        except msgspec.ValidationError as error:
            raise BundleError(f"the recipe's model options are not usable: {error}") from error


class Models(nn.Module):
    """A vector holds the click model's columns, then the two-tower's. `bundle.manifest` has the shapes."""

    def __init__(self, click: DeepFM, two_tower: TwoTower, ease: Ease) -> None:
        super().__init__()
        self.click, self.two_tower, self.ease = click, two_tower, ease

    def tables(self) -> tuple[tuple[Tensor, ...], ...]:
        """The first arguments of `query`, and those of `item`."""
        return tuple(zip(self.click.tables(), self.two_tower.tables(), strict=True))

    def query(self, click_table: Tensor, tower_table: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        vector, hidden, terms = self.click.query(click_table, *inputs)
        tower_vector, history_weights = self.two_tower.query(tower_table, *inputs)
        return torch.cat([vector, tower_vector], 1), hidden, terms, history_weights

    def item(self, click_table: Tensor, tower_table: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        vector, hidden, terms = self.click.item(click_table, *inputs)
        return torch.cat([vector, self.two_tower.item(tower_table, *inputs)], 1), hidden, terms
