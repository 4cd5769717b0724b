"""A dense or CSR matrix made ready for the passes, with the shapes that they need and what they cost.

Costs are in the time of one multiply-add in a tile. They steer the choice of method, so they are the same on every CPU.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._cpu.logistic.rows import Dense, Rows, Sparse
from fastml._cpu.passes import typical_row
from fastml._cpu.target import LANES_64, ROW_REGISTERS, ROWS
from fastml._cpu.tiles import frozen
from fastml._runtime.tasks import count_chunks

_DENSE_ENTRY_COST, SPARSE_ENTRY_COST = 20, 40


class Layout(NamedTuple):
    rows: Rows
    centre: np.ndarray
    n_entries: int
    entry_cost: float  # in a pass
    row_cost: float  # in a Gram matrix
    block_width: int
    shape: tuple[int, ...]  # of the parameters, padded


def padded(count: int, multiple: int) -> int:
    return count_chunks(count, multiple) * multiple


def tiled_width(size: int) -> int:
    """Whole tiles either way, in an odd number of cache lines, so that a column spreads over all the cache's sets."""
    return padded(max(padded(size, ROWS), padded(size, LANES_64)), 8) | 8


def dense_layout(X: np.ndarray, n_scores: int, constant: float, may_centre: bool) -> Layout:
    centre, size = typical_row(X) if may_centre else np.zeros(X.shape[1]), X.shape[1] + 1
    entry_cost = _DENSE_ENTRY_COST + (2 * padded(n_scores, 16) if n_scores > 1 else 0)
    row_cost, width = size * (size / 2 + _DENSE_ENTRY_COST), tiled_width(size)
    shape = (width, padded(n_scores, LANES_64)) if n_scores > 1 else (width,)
    return Layout(Dense(frozen(X), centre, constant), centre, X.size, entry_cost, row_cost, width, shape)


def sparse_layout(X: Any, n_scores: int, constant: float, may_centre: bool) -> Layout:
    X, centre = _centre_full_columns(X) if may_centre else (X, np.zeros(X.shape[1]))
    values, columns = frozen(np.require(X.data, None, ["C", "A"])), frozen(np.require(X.indices, np.int32, ["C", "A"]))
    rows, size = Sparse(values, columns, X.indptr.astype(np.int64), X.shape[1], constant), X.shape[1] + 1
    row_cost = SPARSE_ENTRY_COST / 2 * np.square(np.diff(rows.starts) + 1.0).mean()
    # With whole registers for each feature, a load never straddles two earlier stores.
    shape = (size + 1, padded(n_scores, LANES_64 // ROW_REGISTERS)) if n_scores > 1 else (size,)
    return Layout(rows, centre, X.nnz, SPARSE_ENTRY_COST * (1 + n_scores / 4), row_cost, 0, shape)


def _centre_full_columns(X: Any) -> tuple[Any, np.ndarray]:
    """Only a column with no zeros can be far from the origin, and centring it fills nothing in."""
    centre, candidates = np.zeros(X.shape[1]), X.indices[: X.indptr[1]]
    for row in range(0, X.shape[0], X.shape[0] // 16 + 1):
        candidates = np.intersect1d(candidates, X.indices[X.indptr[row] : X.indptr[row + 1]])
        if not len(candidates):
            return X, centre
    columns = X[:, candidates].tocsc()
    columns.sum_duplicates()
    is_full = np.diff(columns.indptr) == X.shape[0]
    if not is_full.any():
        return X, centre
    centre[candidates[is_full]] = typical_row(columns[:, is_full].data.reshape(-1, X.shape[0]).T)
    X = X.astype(np.float64)
    X.sum_duplicates()
    X.data -= centre[X.indices]
    return X, centre
