"""Exact neighbours: a k-d tree discards whole leaves, codes discard single rows, and float64 settles the rest."""

import numpy as np

from fastml._cpu.codes import pack_codes
from fastml._cpu.neighbors.coders import Coder
from fastml._cpu.neighbors.heaps import Heaps
from fastml._cpu.neighbors.leaves import CodeBound, CodedLeaves, ExactLeaves
from fastml._cpu.neighbors.planning import plan_codes
from fastml._cpu.neighbors.search import search
from fastml._cpu.neighbors.tree import LEAF, build_tree
from fastml._cpu.norms import minkowski
from fastml._cpu.target import LANES_32
from fastml._cpu.tiles import frozen

_FEWEST_FEATURES_FOR_CODES = 7
_FEWEST_ROWS_FOR_CODES = 512
_FEWEST_QUERIES_FOR_A_TREE = 32


def prepare(X: np.ndarray, p: float, n_queries: int | None = None) -> "_Index":
    """Index `X` under the Minkowski norm `p`. Give `n_queries` if it will be searched only once."""
    n_rows, n_features = X.shape
    if n_queries is not None and n_queries < _FEWEST_QUERIES_FOR_A_TREE:
        return ExactIndex(X, p, leaf_size=n_rows)
    if p == 2 and n_features >= _FEWEST_FEATURES_FOR_CODES and n_rows >= _FEWEST_ROWS_FOR_CODES:
        plan = plan_codes(X)
        if plan is not None:
            return CodedIndex(X, *plan)
    # Boxes cost more to test and to store as features grow, so leaves grow with them.
    return ExactIndex(X, p, leaf_size=min(max(8 * n_features, 32), 256))


class _Index:
    def _fill(self, queries: np.ndarray, heaps: Heaps) -> None:
        raise NotImplementedError

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        heaps = _empty_heaps(np.arange(len(queries) + 1) * k, np.full(len(queries), np.inf))
        self._fill(queries, heaps)
        return heaps.distances.reshape(-1, k), heaps.rows.reshape(-1, k)

    def within(self, queries: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Counting first lets each query have a heap of just the right size.
        offsets = np.zeros(len(queries) + 1, np.int64)
        counts = np.zeros(len(queries), np.int64)
        self._fill(queries, _empty_heaps(offsets, reach)._replace(counts=counts))
        np.cumsum(counts, out=offsets[1:])
        heaps = _empty_heaps(offsets, reach)
        self._fill(queries, heaps)
        return heaps.distances, heaps.rows, offsets


def _empty_heaps(offsets: np.ndarray, reach: np.ndarray) -> Heaps:
    return Heaps(np.empty(offsets[-1]), np.empty(offsets[-1], np.intp), offsets, reach, np.empty(0, np.int64))


class ExactIndex(_Index):
    def __init__(self, X: np.ndarray, p: float, leaf_size: int) -> None:
        self._tree = build_tree(X, leaf_size)
        self._X, self._norm = frozen(X), minkowski(p)

    def _fill(self, queries: np.ndarray, heaps: Heaps) -> None:
        search(self._tree, ExactLeaves(self._norm, self._X, frozen(queries)), queries, heaps)


class CodedIndex(_Index):
    def __init__(self, X: np.ndarray, coder: Coder, leaf_size: int) -> None:
        self._X, self._coder = frozen(X), coder
        codes, self._error = coder.encode(X)
        self._tree = tree = build_tree(codes.values, leaf_size)
        # Each leaf starts a new panel, and repeats its last row to fill its last one.
        n_panels = np.where(tree.left == LEAF, -((tree.start - tree.stop) // LANES_32), 0)
        self._first_panel = np.cumsum(n_panels) - n_panels
        leaf = np.repeat(np.arange(len(n_panels)), n_panels)
        starts = tree.start[leaf] + LANES_32 * (np.arange(len(leaf)) - self._first_panel[leaf])
        positions = np.minimum(starts[:, None] + np.arange(LANES_32), tree.stop[leaf, None] - 1)
        self._panels = pack_codes(codes, tree.order[positions.ravel()])

    def _fill(self, queries: np.ndarray, heaps: Heaps) -> None:
        codes, error = self._coder.encode(queries)
        bound = CodeBound(self._coder.scale, self._error + error, self._coder.mask)
        leaves = CodedLeaves(self._X, bound, self._panels, self._first_panel, frozen(queries), codes)
        search(self._tree, leaves, codes.values, heaps)
