"""Read a bundle of format 1 as today's types. It ranks as it did."""

from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.manifest import FORMAT_VERSION, Blend, Manifest

_PROBES = "index_probes.npy"
# Likeness is not in the index, so a trace of the blend steers the search for similar items.
_TRACE = 1e-6


class _Blend(msgspec.Struct):
    click: float
    two_tower: float = msgspec.field(name="taste")
    neighbours: float
    popularity: float


def manifest(text: bytes) -> Manifest:
    stored = msgspec.json.decode(text, type=dict[str, object])
    weights = msgspec.structs.asdict(msgspec.convert(stored.get("blend"), _Blend))
    similar = {"likeness": 1.0} | {name: _TRACE * weight for name, weight in weights.items()}
    blend = msgspec.to_builtins(Blend({0: weights}, {"similar": similar}))
    return msgspec.convert(stored | {"format_version": FORMAT_VERSION, "blend": blend}, Manifest)


def has_index(directory: Path) -> bool:
    return (directory / _PROBES).exists()


def whitening(directory: Path) -> NDArray[np.float32]:
    """Format 1 stored it twice, multiplied by the blend's weights and by the click model's alone."""
    stored = manifest((directory / "manifest.json").read_bytes())
    weights, fm_width = stored.blend.by_history[0], stored.graphs.fm_width
    by_score, by_click = np.load(directory / _PROBES, allow_pickle=False)
    click_weight = np.vdot(by_score[:fm_width], by_click[:fm_width]) / np.square(by_click[:fm_width]).sum()
    # A part with the weight 0 is lost, and is never asked for.
    two_tower = by_score[fm_width:-1] / (weights["two_tower"] or 1)
    popularity = (by_score[-1] - click_weight * by_click[-1]) / (weights["popularity"] or 1)
    return np.vstack([by_click[:fm_width], by_click[-1], two_tower, popularity], dtype=np.float32)
