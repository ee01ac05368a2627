"""Which files to read, and what the user says about them."""

from typing import Literal

from msgspec import Struct, field

from reelrank.features.schema import Side

KindChoice = Literal["categorical", "list", "numeric", "ignore"]


class DataConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[data]` table of the config. Whatever is left out is inferred."""

    user: dict[str, KindChoice] = field(default_factory=dict)
    item: dict[str, KindChoice] = field(default_factory=dict)
    context: dict[str, KindChoice] = field(default_factory=dict)

    def kinds(self, side: Side) -> dict[str, KindChoice]:
        return {"user": self.user, "item": self.item, "context": self.context}[side]


class Sources(Struct, frozen=True):
    """Stored in the bundle, so that retraining reads the same files in the same way."""

    data: str
    items: str | None = None
    users: str | None = None
    click_threshold: float | None = None
    overrides: DataConfig = field(default_factory=DataConfig)
