"""How loops are compiled, and the one loop that many others share.

A kernel keeps the interpreter's lock while it runs. It therefore sees the live state stand still, and may
borrow the state's scratch arrays if it leaves them zero. It checks no index: its caller has.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

_Function = TypeVar("_Function", bound=Callable[..., object])
# An element of a structured array. Inside a kernel, writing to it writes to the array.
Record = Any
Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]

# Sums may be reordered, which lets them use vector instructions. Infinity and NaN keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"}, "error_model": "numpy"}
_HALF_ROOT_BITS = int(np.float32(0.5**0.5).view(np.int32))
KERNELS: list[Any] = []


def kernel(function: _Function) -> _Function:
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        # No folder can be written to, so each process compiles for itself.
        compiled = numba.njit(**_OPTIONS)(function)
    KERNELS.append(compiled)
    return cast(_Function, compiled)


def inlined(function: _Function) -> _Function:
    """For a step of an inner loop. A call would count references to its arrays, which is slow."""
    return cast(_Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))


@kernel
def highest(merits: Doubles, count: int) -> Positions:
    """The indices of the `count` highest merits above 0, in no order."""
    # A heap with the lowest on top.
    heap, size, least = np.empty(count, np.int64), 0, 0.0
    for index in range(len(merits) if count else 0):
        merit = merits[index]
        if not merit > least:
            continue
        if size < count:
            at, size = size, size + 1
            while at and merits[heap[(at - 1) // 2]] > merit:
                heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
        else:
            at, child = 0, 1
            while child < size:
                child += child + 1 < size and merits[heap[child + 1]] < merits[heap[child]]
                if merits[heap[child]] >= merit:
                    break
                heap[at], at, child = heap[child], child, 2 * child + 1
        heap[at] = index
        if size == count:
            least = merits[heap[0]]
    return heap[:size]


@kernel
def descending(merits: Doubles, count: int) -> Positions:
    """`highest`, with the best first."""
    found = highest(merits, count)
    for end in range(1, len(found)):
        index, at = found[end], end
        while at and merits[found[at - 1]] < merits[index]:
            found[at], at = found[at - 1], at - 1
        found[at] = index
    return found


@inlined
def log(number: float) -> float:
    """The natural logarithm of a number above 0, to six digits. The library's takes several times as long."""
    bits = np.float32(number).view(np.int32)
    # The number is 2 ** power times a factor near 1, whose logarithm is a short series.
    power = (bits - _HALF_ROOT_BITS) >> 23
    factor = np.int32(bits - (power << 23)).view(np.float32)
    x = (factor - np.float32(1)) / (factor + np.float32(1))
    series = np.float32(2) + x * x * (
        np.float32(2 / 3) + x * x * (np.float32(2 / 5) + x * x * np.float32(2 / 7))
    )
    return np.float32(power) * np.float32(0.69314718) + x * series  # type: ignore[return-value]
