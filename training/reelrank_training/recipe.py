"""Everything that a fit depends on besides the contents of its files."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field, inspect

from reelrank.bundle.manifest import Manifest
from reelrank.errors import BundleError, ConfigError
from reelrank_training.data.sources import DataConfig, Sources

ModelKind = Literal["deepfm", "fm", "svd"]
Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0, le=1000)]


class ModelOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[model]` table of the config; docs/models.md describes each key. None adapts to the data."""

    kind: ModelKind = "deepfm"
    factors: Count = 16
    layers: Annotated[tuple[Count, ...], Meta(min_length=1)] = (64, 32)
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Positive | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    prior_weight: Positive | None = None
    history_length: Count = 64
    taste_factors: Count = 63
    neighbours: Count = 64
    validation_share: Annotated[float, Meta(gt=0, le=0.5)] = 0.12
    device: Literal["auto", "cpu", "cuda"] = "auto"


def _check_names(value: object, expected: inspect.Type, where: str) -> None:
    """msgspec would refuse the same keys and choices, but without listing the valid ones."""
    if isinstance(expected, inspect.LiteralType) and value not in expected.values:
        raise ValueError(
            f"{value!r} is not a valid {where}; choose from {', '.join(map(repr, expected.values))}"
        )
    if isinstance(expected, inspect.StructType) and isinstance(value, dict):
        valid = {one.name: one.type for one in expected.fields}
        for key, inner in value.items():
            if key not in valid:
                place = f"in [{where}]" if where else "at the top level"
                raise ValueError(f"unknown key {key!r} {place}; valid keys: {', '.join(valid)}")
            _check_names(inner, valid[key], key)


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelOptions = field(default_factory=ModelOptions)

    @classmethod
    def read(cls, path: Path) -> "Config":
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            _check_names(document, inspect.type_info(cls), "")
            return msgspec.convert(document, cls)
        except (OSError, ValueError) as error:
            raise ConfigError(f"{path}: {error}") from error


class Recipe(Struct, frozen=True):
    sources: Sources
    options: ModelOptions = field(default_factory=ModelOptions)
    seed: int = 0

    @classmethod
    def of(cls, manifest: Manifest) -> "Recipe":
        try:
            return msgspec.convert(manifest.recipe, cls)
        except msgspec.ValidationError as error:
            raise BundleError(f"version {manifest.version} has no usable recipe: {error}") from error
