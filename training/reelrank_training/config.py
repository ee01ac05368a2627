"""The file that `--config` names."""

import math
import tomllib
from pathlib import Path

import msgspec
from msgspec import Struct, field, inspect

from reelrank.errors import ConfigError
from reelrank.events import IMPRESSION, RATING
from reelrank_training.data.sources import DataConfig
from reelrank_training.models.ensemble import ModelOptions


def _check_names(value: object, expected: inspect.Type, where: str) -> None:
    """msgspec would refuse the same keys and choices, but without listing the valid ones."""
    if isinstance(expected, inspect.LiteralType) and value not in expected.values:
        raise ValueError(
            f"{value!r} is not a valid {where}; choose from {', '.join(map(repr, expected.values))}"
        )
    if isinstance(expected, inspect.StructType | inspect.DataclassType) and isinstance(value, dict):
        valid = {one.name: one.type for one in expected.fields}
        for key, inner in value.items():
            if key not in valid:
                place = f"in [{where}]" if where else "at the top level"
                raise ValueError(f"unknown key {key!r} {place}; valid keys: {', '.join(valid)}")
            _check_names(inner, valid[key], key)


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelOptions = field(default_factory=ModelOptions)
    events: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [name.strip().casefold() for name in self.events]
        for name, (spelt, weight) in zip(names, self.events.items(), strict=True):
            if name in (IMPRESSION, RATING):
                raise ValueError(f"[events]: {spelt!r} has a meaning of its own, and takes no weight")
            if not name or spelt != spelt.strip() or names.count(name) > 1:
                raise ValueError(f"[events]: {spelt!r} is empty, has spaces around it, or occurs twice")
            if not math.isfinite(weight):
                raise ValueError(f"[events]: the weight of {spelt!r} must be a finite number")

    @classmethod
    def read(cls, path: Path) -> "Config":
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            _check_names(document, inspect.type_info(cls), "")
            return msgspec.convert(document, cls)
        except (OSError, ValueError) as error:
            raise ConfigError(f"{path}: {error}") from error
