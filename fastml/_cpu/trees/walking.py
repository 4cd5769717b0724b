"""Send rows down trees.

One row's descent is a chain of dependent loads and unpredictable branches. So many *walkers*, each a row in a tree,
take a step in turn with no branch, and those that have arrived drop out of the list. A batch fills the list with
rows, and a single row fills it with trees.

The nodes are read where they lie, so there is no second copy to fall out of date when a tree is edited in place.
For the same reason, every step checks where it is going.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastml._backends import LEAF, DamagedTreeError
from fastml._cpu.simd import array_at, bit_length, choose
from fastml._cpu.tiles import chunk_range, frozen
from fastml._runtime.compiler import helper, inlined
from fastml._runtime.tasks import Task, count_chunks

_WALKER_BITS = 8
_WALKERS = 1 << _WALKER_BITS
_BYTES_PER_CHUNK = 1 << 19  # of X, which stay in L2 while the trees stream past
_FEWEST_WALKS_PER_CHUNK = 1 << 13
_FEWEST_CHUNKS = 8
_NODES, _VALUES, _N_NODES, _COLUMNS, _N_COLUMNS = range(5)  # what `Trees.places` holds of each tree
_LEAVES, _SUM, _EACH, _VOTE = range(4)  # what to do on arrival
_ALL_ROWS, _NO_WEIGHTS = np.empty(0, np.int64), np.empty(0)


class Trees(NamedTuple):
    places: np.ndarray
    columns: np.ndarray  # of X, for each tree's features in turn
    no_nodes: np.ndarray  # gives the nodes' type
    width: int  # of a node's values


class Walker:
    def __init__(
        self, nodes: Sequence[np.ndarray], values: Sequence[np.ndarray], columns: Sequence[np.ndarray]
    ) -> None:
        self._owners, places, starts, end = (nodes, values), [], {}, 0
        for own_nodes, own_values, own_columns in zip(nodes, values, columns, strict=True):
            if id(own_columns) not in starts:  # most often all the trees share theirs
                starts[id(own_columns)], end = (end, own_columns), end + len(own_columns)
            start = starts[id(own_columns)][0]
            places.append((own_nodes.ctypes.data, own_values.ctypes.data, len(own_nodes), start, len(own_columns)))
        all_columns = np.concatenate([own_columns for _, own_columns in starts.values()], dtype=np.int32)
        self._trees = Trees(np.array(places), all_columns, nodes[0][:0], values[0][0].size)

    def leaves(self, X: np.ndarray) -> np.ndarray:
        return self._walk(X, _LEAVES, np.empty((len(X), len(self._trees.places)))).view(np.int64)

    def each(self, X: np.ndarray) -> np.ndarray:
        return self._walk(X, _EACH, np.empty((len(X), len(self._trees.places))))

    def total(self, X: np.ndarray) -> np.ndarray:
        return self._walk(X, _SUM, np.zeros((len(X), self._trees.width)))

    def add_to(self, totals: np.ndarray, X: np.ndarray, rows: np.ndarray) -> None:
        if len(rows):
            self._walk(X, _SUM, totals, rows)

    def votes(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._walk(X, _VOTE, np.zeros((len(X), self._trees.width)), weights=np.array(weights, np.float64))

    def _walk(
        self, X: np.ndarray, mode: int, out: np.ndarray, rows: np.ndarray = _ALL_ROWS, weights: np.ndarray = _NO_WEIGHTS
    ) -> np.ndarray:
        n_rows = size = len(rows) or len(X)
        if n_rows * len(self._trees.places) > _FEWEST_WALKS_PER_CHUNK:
            size = min(max(_BYTES_PER_CHUNK // X.strides[0], _WALKERS), count_chunks(n_rows, _FEWEST_CHUNKS))
            size = max(size, count_chunks(_FEWEST_WALKS_PER_CHUNK, len(self._trees.places)))
        _walk(count_chunks(n_rows, size), size, self._trees, frozen(X), rows, mode, weights, out)
        return out


@Task
def _walk(
    chunk: int,
    size: int,
    trees: Trees,
    X: np.ndarray,
    rows: np.ndarray,
    mode: int,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    start, stop = chunk_range(chunk, size, len(rows) if len(rows) else len(X))
    lists = np.empty((3, _WALKERS), np.int64)
    own_rows, at, active = lists[0], lists[1], lists[2]
    row_bits = min(bit_length(stop - start - 1), _WALKER_BITS)  # a walker's number is its tree's, then its row's
    for first_tree in range(0, len(trees.places), _WALKERS >> row_bits):
        n_trees = min(_WALKERS >> row_bits, len(trees.places) - first_tree)
        for first in range(start, stop, _WALKERS):
            n_rows = min(_WALKERS, stop - first)
            for i in range(n_rows):
                own_rows[i] = rows[first + i] if len(rows) else first + i
            for tree in range(n_trees):
                for i in range(n_rows):
                    active[tree * n_rows + i], at[(tree << row_bits) + i] = (tree << row_bits) + i, 0
            if n_trees == 1:  # this copy keeps the tree's place in registers
                is_sound = _descend(trees, first_tree, 0, _WALKER_BITS, X, own_rows, at, active, n_rows)
            else:
                is_sound = _descend(trees, first_tree, -1, row_bits, X, own_rows, at, active, n_trees * n_rows)
            if not is_sound:
                raise DamagedTreeError
            for tree in range(n_trees):
                _arrive(trees, first_tree + tree, at[tree << row_bits :], own_rows[:n_rows], mode, weights, out)


@inlined
def _descend(
    trees: Trees,
    first_tree: int,
    tree_mask: int,
    row_bits: int,
    X: np.ndarray,
    rows: np.ndarray,
    at: np.ndarray,
    active: np.ndarray,
    n_active: int,
) -> bool:
    """Leave each walker `at` its leaf. False if a node points backwards or out of bounds."""
    while n_active:
        n_going = 0
        for i in range(n_active):
            walker = active[i]
            place = trees.places[first_tree + (walker >> row_bits & tree_mask)]
            nodes, here = array_at(place[_NODES], place[_N_NODES], trees.no_nodes), at[walker]
            node = nodes[here]
            is_leaf = node.left_child == LEAF
            feature = choose(is_leaf, 0, node.feature)
            if np.uint64(feature) >= np.uint64(place[_N_COLUMNS]):
                return False
            value = X[rows[walker & ((1 << row_bits) - 1)], trees.columns[place[_COLUMNS] + feature]]
            goes_left = (value <= node.threshold) | ((value != value) & (node.missing_go_to_left != 0))
            child = choose(is_leaf, here, choose(goes_left, node.left_child, node.right_child))
            if (child + is_leaf <= here) | (child >= len(nodes)):
                return False
            at[walker], active[n_going] = child, walker
            n_going += not is_leaf
        n_active = n_going
    return True


@helper
def _arrive(
    trees: Trees, tree: int, leaves: np.ndarray, rows: np.ndarray, mode: int, weights: np.ndarray, out: np.ndarray
) -> None:
    width = trees.width
    values = array_at(trees.places[tree, _VALUES], trees.places[tree, _N_NODES] * width, weights)
    for i in range(len(rows)):
        row, first = rows[i], leaves[i] * width
        if mode == _LEAVES:
            out[row, tree] = np.int64(leaves[i]).view(np.float64)
        elif mode == _EACH:
            out[row, tree] = values[first]
        elif mode == _SUM:
            for k in range(width):
                out[row, k] += values[first + k]
        else:
            best = 0
            for k in range(1, width):
                best = choose(values[first + k] > values[first + best], k, best)
            for k in range(width):
                out[row, k] += weights[tree] if k == best else -1 / (width - 1) * weights[tree]


def paths(parents: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ends, n_chunks = np.zeros(len(leaves) + 1, np.int64), count_chunks(len(leaves), _FEWEST_WALKS_PER_CHUNK)
    _climb(n_chunks, parents, leaves, ends, _ALL_ROWS)
    nodes = np.empty(np.cumsum(ends, out=ends)[-1], np.int64)
    _climb(n_chunks, parents, leaves, ends, nodes)
    return nodes, ends


@Task
def _climb(chunk: int, parents: np.ndarray, leaves: np.ndarray, ends: np.ndarray, nodes: np.ndarray) -> None:
    """List each row's nodes or, with no room for them yet, count them."""
    start, stop = chunk_range(chunk, _FEWEST_WALKS_PER_CHUNK, len(leaves))
    for row in range(start, stop):
        node, count = leaves[row], 0
        while node >= 0:
            count += 1
            if len(nodes):
                nodes[ends[row + 1] - count] = node
            node = parents[node]
        if not len(nodes):
            ends[row + 1] = count
