"""Whole vectors of items, for cosines and for the nearest items."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from reelrank.search.arrays import Floats, Mask, Positions, Rows

ARRAYS = ("numbers", "scales", "codes", "centres")
# A code says on which side of each of so many planes a vector lies. Near vectors have near codes.
_PLANES = 512
_CHUNK = 8192


def unit(vectors: NDArray[Any]) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-30), np.float32)


@cache
def _planes(length: int) -> Floats:
    """Planes at right angles repeat each other least. NumPy keeps the stream of `RandomState` as it is."""
    drawn = np.random.RandomState(0).standard_normal((_PLANES, length))
    left, _, right = np.linalg.svd(drawn, full_matrices=False)
    return np.asarray((left @ right).T, np.float32)


def quantised(vectors: NDArray[Any]) -> NDArray[np.int8]:
    """A byte for each number keeps a cosine to about three places."""
    largest = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-30)
    return np.asarray(np.rint(vectors / largest * 127), np.int8)


def _derived(numbers: NDArray[np.int8], centres: Floats) -> tuple[Floats, NDArray[np.uint8]]:
    """A cosine about the origin is `scales[0] * (numbers @ direction) - scales[1] * (origin @ direction)`."""
    (origin, mean), is_there = centres, numbers.any(axis=1, keepdims=True)
    lengths = np.maximum(np.linalg.norm(numbers.astype(np.float32), axis=1, keepdims=True), 1)
    vectors = numbers / lengths
    distances = np.maximum(np.linalg.norm(vectors - origin, axis=1, keepdims=True), 1e-6)
    scales = np.hstack([is_there / (lengths * distances), is_there / distances], dtype=np.float32)
    return scales, np.packbits((vectors - mean) @ _planes(len(mean)) > 0, axis=1)


def vector_arrays(numbers: NDArray[np.int8], centred: float = 0) -> dict[str, NDArray[Any]]:
    """A row of zeros is a missing vector. Cosines are taken about `centred` times the mean vector."""
    filled = np.flatnonzero(numbers.any(axis=1))
    sample = unit(numbers[filled[:: len(filled) // _CHUNK + 1]])
    mean = sample.sum(axis=0) / max(len(sample), 1)
    centres = np.array([centred * mean, mean], np.float32)
    parts = [_derived(numbers[at : at + _CHUNK], centres) for at in range(0, len(numbers), _CHUNK)]
    return dict(zip(ARRAYS, (numbers, *map(np.vstack, zip(*parts, strict=True)), centres), strict=True))


class Vectors:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._numbers, self._scales, self._codes = (Rows(arrays[name]) for name in ARRAYS[:3])
        self._centres = arrays["centres"]
        self._origin, self._mean = self._centres
        # Now, and not in the first request.
        _planes(len(self._mean))

    def put(self, position: int, vector: NDArray[Any] | None) -> None:
        numbers = quantised(np.zeros_like(self._mean) if vector is None else vector)
        scales, codes = _derived(numbers[None], self._centres)
        for rows, row in ((self._numbers, numbers), (self._codes, codes[0]), (self._scales, scales[0])):
            rows.set(position, row)

    def direction(self, vector: Floats) -> Floats:
        """Of a unit vector, as the other methods take it."""
        return unit(vector - self._origin)

    def directions(self, positions: Positions) -> Floats:
        """Zeros for an item that has no vector."""
        scales = self._scales.take(positions)
        return np.asarray(self._numbers.take(positions) * scales[:, :1] - scales[:, 1:] * self._origin)

    def cosines(self, direction: Floats, positions: Positions) -> Floats:
        """Given several directions, a row for each."""
        scales, numbers = self._scales.take(positions), self._numbers.take(positions).astype(np.float32)
        direction = direction.astype(np.float32, copy=False)
        return np.asarray(
            scales[:, 0] * (direction @ numbers.T) - scales[:, 1] * (direction @ self._origin[:, None])
        )

    def near(self, direction: Floats, count: int, allowed: Mask) -> Positions:
        """The allowed items with the nearest codes. Ask for several times as many as are needed."""
        if np.count_nonzero(allowed) <= count:
            return np.flatnonzero(allowed)
        code = np.packbits((direction + self._origin - self._mean) @ _planes(len(direction)) > 0)
        distances, start = np.full(len(allowed), _PLANES, np.int32), 0
        for codes in (self._codes.fitted, self._codes.added):
            if own := len(part := distances[start : start + len(codes)]):
                faiss.hammings(*map(faiss.swig_ptr, (code, codes)), 1, own, len(code), faiss.swig_ptr(part))
            start += len(codes)
        distances[~allowed] = _PLANES + 1
        nearer = np.flatnonzero(distances <= np.partition(distances, count)[count])
        return nearer[np.argsort(distances[nearer], kind="stable")[:count]]
