"""Weighted sums of embedding rows, at a cost that does not depend on the size of the table."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor

from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.columns import Slots


def tensors(arrays: Iterable[Ints | Floats | Flags], device: torch.device) -> list[Tensor]:
    return [torch.from_numpy(array).to(device) for array in arrays]


def sparse_product(matrix: csr_array | csc_array, dense: Tensor) -> Tensor:
    """A SciPy sparse matrix times a tensor, on the tensor's device."""
    if dense.device.type == "cpu":
        return torch.from_numpy(matrix @ dense.detach().numpy())
    return scattered_product(matrix, dense)


def scattered_product(matrix: csr_array | csc_array, dense: Tensor) -> Tensor:
    entries = matrix.tocoo()
    row, column, weight = tensors([*entries.coords, entries.data], dense.device)
    return dense.new_zeros(matrix.shape[0], dense.shape[1]).index_add_(
        0, row, dense[column] * weight[:, None]
    )


class _Context(Protocol):
    matrix: csr_array


class _Pool(torch.autograd.Function):
    """`embedding_bag`, whose own backward pass sorts the indices and is over ten times slower on a CPU."""

    @staticmethod
    def forward(context: _Context, matrix: csr_array, table: Tensor) -> Tensor:
        context.matrix = matrix
        return sparse_product(matrix, table)

    @staticmethod
    def backward(context: _Context, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, sparse_product(context.matrix.T, gradients[0])


def pool(matrix: csr_array | Tensor, table: Tensor) -> Tensor:
    if isinstance(matrix, Tensor):
        return matrix @ table
    pooled: Tensor = _Pool.apply(matrix, table)  # type: ignore[no-untyped-call]
    return pooled


def bags(slots: Slots, widths: Sequence[int], table_size: int) -> csr_array:
    """A matrix with one row per example and field, whose fields take `widths` slots each."""
    bounds = np.zeros(len(slots.rows) * len(widths) + 1, np.int32)
    np.cumsum(np.tile(widths, len(slots.rows)), out=bounds[1:])
    return csr_array((slots.weights.ravel(), slots.rows.ravel(), bounds), (len(bounds) - 1, table_size))


def squared(matrix: csr_array | Tensor) -> csr_array | Tensor:
    if isinstance(matrix, Tensor):
        return matrix.square()
    return csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)


class Renumbering:
    """`np.unique(..., return_inverse=True)` for numbers below `size`, sorting only the distinct ones."""

    def __init__(self, size: int) -> None:
        self._places = np.zeros(size, np.int32)

    def __call__(self, numbers: Ints) -> tuple[Ints, Ints]:
        flat = numbers.ravel().astype(np.intp)
        order = np.arange(len(flat), dtype=np.int32)
        self._places[flat] = order
        distinct = np.sort(flat[self._places[flat] == order])
        self._places[distinct] = order[: len(distinct)]
        return distinct, self._places[flat].reshape(numbers.shape)
