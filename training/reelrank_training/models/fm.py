"""The factorization machine (Rendle, 2010), in time linear in the non-zeros."""

from typing import NamedTuple

import torch
from scipy.sparse import csr_array
from torch import Tensor

from reelrank_training.models.bags import pool, squared


class FieldTerms(NamedTuple):
    """Per example and field: sum x_i v_i, sum x_i w_i, and the sum of the pairs inside the field."""

    vectors: Tensor
    linear: Tensor
    inner_pairs: Tensor


def field_terms(bags: csr_array, table: Tensor, fields: int) -> FieldTerms:
    """`table` holds v_i, then w_i, in row i; `bags` holds x, a row per example and field."""
    pooled = pool(bags, table).view(-1, fields, table.shape[1])
    own_squares = pool(squared(bags), table[:, :-1].square().sum(1, keepdim=True)).view(-1, fields)
    vectors = pooled[..., :-1]
    return FieldTerms(vectors, pooled[..., -1], (vectors.square().sum(2) - own_squares) / 2)


def factorization_machine(terms: FieldTerms) -> Tensor:
    """sum_i w_i x_i + sum_{i<j} <v_i, v_j> x_i x_j, by sum_{i<j} <a_i, a_j> = (|sum a|^2 - sum |a|^2) / 2."""
    across = (terms.vectors.sum(1).square().sum(1) - terms.vectors.square().sum((1, 2))) / 2
    return torch.sum(terms.linear + terms.inner_pairs, 1) + across
