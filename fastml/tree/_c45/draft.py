"""A tree while it is grown and pruned."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastml._cpu.c45 import LEAF, NODE, Cases, Division, Table, divide

_FEWEST_CASES_IN_A_BATCH = 1 << 20


class Draft:
    """Nodes are only ever added, so those that pruning has cut off stay until `finished`."""

    def __init__(self, table: Table, root: Cases) -> None:
        self.table, self.root, self._size = table, root, 0
        self.nodes: np.ndarray = np.empty(0, NODE)
        self.counts: np.ndarray = np.empty((0, root.counts.shape[1]))
        self.errors: np.ndarray = np.empty(0)  # of each node's subtree, as last reckoned
        self._add(root.counts)

    def _add(self, counts: np.ndarray) -> np.ndarray:
        """As leaves."""
        ids, self._size = self._size + np.arange(len(counts)), self._size + len(counts)
        if self._size > len(self.nodes):
            self.nodes, self.counts, self.errors = (
                np.concatenate([each, np.zeros((self._size, *each.shape[1:]), each.dtype)])
                for each in (self.nodes, self.counts, self.errors)
            )
        self.nodes["feature"][ids], self.nodes["weight"][ids], self.counts[ids] = LEAF, counts.sum(axis=1), counts
        return ids

    def is_split(self, ids: np.ndarray) -> np.ndarray:
        return (ids >= 0) & (self.nodes["feature"][ids] != LEAF)

    def take_tests(self, ids: np.ndarray, donors: np.ndarray) -> None:
        """Give these nodes the donors' tests and subtrees."""
        for field in "feature", "threshold", "first_child", "n_children":
            self.nodes[field][ids] = self.nodes[field][donors]

    def divide(self, ids: np.ndarray, cases: Cases) -> Division:
        return divide(self.table, self.nodes, ids, cases)

    def branch_out(self, ids: np.ndarray, cases: Cases) -> tuple[np.ndarray, Division]:
        """New children for these nodes, one for each branch that their cases take. Each keeps its old subtree."""
        division = self.divide(ids, cases)
        children, is_old = self._add(division.cases.counts), division.children >= 0
        self.take_tests(children[is_old], division.children[is_old])
        self.nodes["branch"][children] = division.branches
        self.nodes["n_children"][ids] = sizes = np.bincount(division.parents)
        self.nodes["first_child"][ids] = children[sizes.cumsum() - sizes]
        return children, division

    def batches(self, ids: np.ndarray, cases: Cases) -> Iterator[tuple[np.ndarray, Cases]]:
        """Missing values multiply the cases at each level, so a level may not fit in memory."""
        bounds = cases.runs(max(len(self.root.rows), _FEWEST_CASES_IN_A_BATCH))
        return ((ids[first:stop], cases.of(slice(first, stop))) for first, stop in pairwise(bounds))

    def finished(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that the root still leads to, level by level, and their counts."""
        self.nodes["n_children"][self.nodes["feature"] == LEAF] = 0
        levels = [np.zeros(1, np.int64)]
        while (sizes := (level := self.nodes[levels[-1]])["n_children"]).any():
            levels.append((level["first_child"] - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(sizes.sum()))
        nodes = self.nodes[kept := np.concatenate(levels)]
        nodes["first_child"] = 1 + nodes["n_children"].cumsum() - nodes["n_children"]
        return nodes, self.counts[kept]
