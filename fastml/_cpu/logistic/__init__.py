"""Logistic regression's passes over the data. Chunks depend on its shape alone, and their sums merge in order."""

import functools
import math
from typing import Any

import numpy as np

from fastml._backends import REST
from fastml._cpu.logistic.curvature import Sampling, find_reaches, sum_grams, sum_moments
from fastml._cpu.logistic.lasso import lasso
from fastml._cpu.logistic.loss import Sigmoid, Softmax, evaluate
from fastml._cpu.logistic.rows import Dense, Rows, Sparse
from fastml._cpu.passes import typical_row
from fastml._cpu.target import LANES_64, ROWS
from fastml._cpu.tiles import aligned_empty, frozen
from fastml._runtime.tasks import count_chunks

__all__ = ["lasso", "prepare"]

_ROWS_PER_BLOCK = 48  # whole tiles, and whole vectors
_COST_PER_CHUNK = 1 << 21
_MOST_CHUNKS = 128
_ENTRIES_PER_SUM = 16  # that a chunk adds to each of its partial sums, so that merging them costs little
_MOST_GRAM_VALUES = 1 << 22  # in partial sums
# In the time of one multiply-add in a tile:
_DENSE_ENTRY_COST, _SPARSE_ENTRY_COST, _ROW_COST = 20, 40, 200


class Examples:
    def __init__(
        self, X: Any, labels: np.ndarray, weights: np.ndarray, n_scores: int, constant: float, may_centre: bool
    ) -> None:
        (n_rows, n_features), self._weights, self._constant = X.shape, weights, constant
        self._size, self._rows = n_features + 1, None
        lanes, self._width = _padded(n_scores, LANES_64), _padded(_padded(n_features + 1, ROWS), LANES_64)
        if isinstance(X, np.ndarray):
            self.centre = typical_row(X) if may_centre else np.zeros(n_features)
            self._rows: Rows = Dense(frozen(X), self.centre, constant)
            n_entries, entry_cost = X.size, _DENSE_ENTRY_COST + 2 * _padded(n_scores, 16) * (n_scores > 1)
            self.row_cost = self._size * (self._size / 2 + _DENSE_ENTRY_COST)
            self._block_width, self._shape = self._width, (self._width, lanes)
        else:
            X, self.centre = _centre_full_columns(X) if may_centre else (X, np.zeros(n_features))
            columns, starts = X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64)
            self._rows = Sparse(frozen(np.ascontiguousarray(X.data)), frozen(np.ascontiguousarray(columns)), starts, n_features, constant)
            n_entries, entry_cost = X.nnz, _SPARSE_ENTRY_COST * (1 + n_scores / 4)
            self.row_cost = _SPARSE_ENTRY_COST / 2 * (np.square(np.diff(starts) + 1.0).mean())
            self._block_width, self._shape = 0, (self._size, n_scores)
        self.pass_cost = n_entries * entry_cost + n_rows * _ROW_COST * (1 + n_scores / 2)
        n_chunks = min(self.pass_cost // _COST_PER_CHUNK, n_entries // (_ENTRIES_PER_SUM * self._size), _MOST_CHUNKS)
        n_chunks = max(n_chunks, 2 if self.pass_cost > 4 * _COST_PER_CHUNK else 1)
        self._chunk_size = _padded(count_chunks(n_rows, 1 << int(math.log2(n_chunks))), _ROWS_PER_BLOCK)
        self._n_chunks = count_chunks(n_rows, self._chunk_size)

        spare = (0, -n_rows % _ROWS_PER_BLOCK)
        chances = np.empty((max(n_scores, 2), n_rows + spare[1]))
        self._link: Sigmoid | Softmax
        if n_scores == 1:
            signs, padded_weights = np.zeros((2, chances.shape[1]))
            signs[:n_rows], padded_weights[:n_rows] = 2 * labels - 1, weights
            self._link = Sigmoid(signs, padded_weights, chances)
            self._shape, self._scores_shape = self._shape[:1], (_ROWS_PER_BLOCK,)
        else:
            self._link = Softmax(labels, weights, chances, np.where(np.arange(lanes) < n_scores, 0.0, -np.inf))
            self._scores_shape = _ROWS_PER_BLOCK, lanes
        self._chances = chances[:, :n_rows]
        self._gradients = aligned_empty((self._n_chunks, *self._shape), float)

    def evaluate(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        padded, losses = parameters.reshape(self._shape) if parameters.size == math.prod(self._shape) else None, np.empty(self._n_chunks)
        if padded is None:
            padded = np.zeros(self._shape)
            padded.reshape(len(padded), -1)[: self._size, : parameters.shape[1]] = parameters
        shapes = (_ROWS_PER_BLOCK, self._block_width), self._scores_shape
        self._gradients.fill(0)
        evaluate(self._n_chunks, self._chunk_size, len(self._weights), self._rows, self._link, shapes, padded, losses, self._gradients)
        return losses.sum(), self._gradients.reshape(self._n_chunks, len(padded), -1)[:, : self._size, : parameters.shape[1]].sum(axis=0)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        spreads = self._chances * (1 - self._chances)
        totals = spreads @ self._weights
        return (totals[:1] if len(totals) == 2 else totals), *self._moments(self._weights * spreads.sum(axis=0))

    def _moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = np.zeros((self._n_chunks, 2, _padded(self._size, 8) + 8))
        sum_moments(self._n_chunks, self._chunk_size, self._rows, weights, parts)
        means, squares = parts.sum(axis=0)[:, : self._size] / (weights.sum() + 1e-300)
        means[-1], squares[-1] = self._constant, self._constant**2
        return means, squares

    @functools.cached_property
    def _reaches(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's squared length in standard units, and the units. A sample must not miss a rare feature."""
        squares, reaches = self._moments(self._weights)[1], np.empty(len(self._weights))
        find_reaches(self._n_chunks, self._chunk_size, self._rows, 1 / np.maximum(squares, 1e-300), reaches)
        return reaches, squares

    def grams(self, pairs: np.ndarray, n_rows: int) -> np.ndarray:
        weights, n_pairs = self._weights, len(pairs)
        if pairs[0, 0] == REST:
            weights = weights * (1 - np.einsum("ki,ki->i", self._chances, self._chances)).clip(0) / len(self._chances)
        is_sampled = n_rows * 2 < len(weights) * (1 if pairs[0, 1] == REST else len(self._chances) - 1)
        if is_sampled:
            reaches, units = self._reaches
            strides = _totals(pairs, self._chances, weights * reaches) / n_rows
        else:
            reaches, strides = np.ones(len(weights)), np.zeros(n_pairs)
        cost = min(n_rows, len(weights)) * self.row_cost + len(weights) * _SPARSE_ENTRY_COST
        n_parts = min(cost // (4 * _COST_PER_CHUNK), 32 // n_pairs, max(2, _MOST_GRAM_VALUES // self._width**2))
        n_parts = 1 << int(math.log2(max(n_parts, 1)))
        parts = np.zeros((n_parts, n_pairs, self._width, self._width))
        sampling = Sampling(pairs, strides, reaches, weights, self._link.chances)
        sum_grams(n_parts * n_pairs, count_chunks(len(weights), n_parts), self._rows, sampling, self._block_width, parts)
        grams = (parts.sum(axis=0) if n_parts > 1 else parts[0])[:, : self._size, : self._size]
        if is_sampled:  # a feature that the sample has missed may still have about this much
            diagonals = np.einsum("pjj->pj", grams)
            np.maximum(diagonals, _MISSED_SHARE * strides[:, None] * units / n_pairs, out=diagonals)
        return grams


def _totals(pairs: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each pair, the total curvature of whichever class has less."""
    if pairs[0, 0] == REST:
        return weights.sum(keepdims=True)
    totals = (chances @ weights - np.einsum("ki,ki,i->k", chances, chances, weights)).clip(0)
    return totals[pairs[:, 0]] if pairs[0, 1] == REST else totals[pairs].min(axis=1)


def _padded(count: int, multiple: int) -> int:
    return count_chunks(count, multiple) * multiple


def _centre_full_columns(X: Any) -> tuple[Any, np.ndarray]:
    """Only a column with no zeros can be far from the origin, and centring it fills nothing in."""
    centre, candidates = np.zeros(X.shape[1]), X.indices[X.indptr[0] : X.indptr[1]]
    for row in range(0, X.shape[0], X.shape[0] // 8 + 1):
        candidates = np.intersect1d(candidates, X.indices[X.indptr[row] : X.indptr[row + 1]])
        if not len(candidates):
            return X, centre
    columns = X[:, candidates].tocsc()
    columns.sum_duplicates()
    is_full = np.diff(columns.indptr) == X.shape[0]
    if not is_full.any():
        return X, centre
    centre[candidates[is_full]] = columns.data[columns.indptr[:-1][is_full] + X.shape[0] // 2]
    X = X.astype(np.float64)
    X.sum_duplicates()
    X.data -= centre[X.indices]
    return X, centre


_MISSED_SHARE = 0.1
prepare = Examples
