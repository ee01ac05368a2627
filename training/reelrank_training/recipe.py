"""Everything that a fit depends on besides the contents of its files."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from reelrank.bundle.manifest import Manifest
from reelrank.errors import BundleError
from reelrank_training.data.sources import Sources

ModelKind = Literal["deepfm", "fm", "svd"]
Count = Annotated[int, Meta(ge=1)]


class Recipe(Struct, frozen=True):
    sources: Sources
    # The fields of `ModelOptions`, which cannot be imported without PyTorch.
    options: dict[str, object] = field(default_factory=dict)
    seed: int = 0

    @classmethod
    def of(cls, manifest: Manifest) -> "Recipe":
        try:
            return msgspec.convert(manifest.recipe, cls)
        except msgspec.ValidationError as error:
            raise BundleError(f"version {manifest.version} has no usable recipe: {error}") from error
