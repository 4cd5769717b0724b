"""Searches and distance matrices in the user's own metric and unit, over whichever backend is chosen."""

import numpy as np

from fastml import _backends
from fastml._geometry import Metric, fit_space, zero_rows


class Search:
    """Exact neighbours among the rows of `X`, in order of (distance, row)."""

    def __init__(self, X: np.ndarray, metric: Metric, only_queries: np.ndarray | None = None) -> None:
        known = [X] if only_queries is None else [X, only_queries]
        self._space = fit_space(metric, *known)
        self._placed = self._space.place(X)
        n_queries = None if only_queries is None else len(only_queries)
        self._index = _backends.neighbors().prepare(self._placed, metric.p, n_queries)

    def _place(self, queries: np.ndarray | None) -> np.ndarray:
        return self._placed if queries is None else self._space.place(queries, self._placed.dtype)

    def _restore(self, reduced: np.ndarray) -> np.ndarray:
        return self._space.restore_unit(self._space.take_root(reduced))

    def nearest(self, queries: np.ndarray | None, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows, each [query, k]. `None` asks about the indexed rows themselves."""
        placed = self._place(queries)
        reduced, rows = self._index.nearest(placed, k)
        distances = self._restore(reduced)
        if self._space.metric.cosine:  # a row of zeros is at distance 1 from every row, even from its like
            zeros = zero_rows(placed)
            distances[zeros], rows[zeros] = 1.0, np.arange(k)
        return distances, rows

    def within(self, queries: np.ndarray | None, radii: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each query, the distances and rows no farther than its radius."""
        placed = self._place(queries)
        reduced, rows, offsets = self._index.within(placed, self._space.reduce(radii))
        spans = list(map(slice, offsets[:-1].tolist(), offsets[1:].tolist()))
        distances = self._restore(reduced)
        found = [distances[span] for span in spans], [rows[span] for span in spans]
        if self._space.metric.cosine:
            for query in np.flatnonzero(zero_rows(placed)):
                count = len(self._placed) if radii[query] >= 1 else 0
                found[0][query], found[1][query] = np.ones(count), np.arange(count)
        return found


def distance_matrix(X: np.ndarray, Y: np.ndarray, metric: Metric, dtype: np.dtype) -> np.ndarray:
    space = fit_space(metric, X) if Y is X else fit_space(metric, X, Y)
    rows = space.place(X)
    columns = rows if Y is X else space.place(Y)
    distances = _backends.pairwise().distances(rows, columns, metric.p, dtype, metric.rooted)
    space.restore_unit(distances)
    if metric.cosine:
        distances[np.ix_(zero_rows(rows), zero_rows(columns))] = 1
        if Y is X:
            np.fill_diagonal(distances, 0)
    return distances
