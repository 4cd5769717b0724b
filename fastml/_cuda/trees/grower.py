"""Drive the growth of a batch of trees from Python: own the arrays, and launch until every tree is finished."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastml._backends import LEAF, GrownTree, Order
from fastml._cpu.trees.draws import TRIAL, Draws
from fastml._cpu.trees.frontier import BUD
from fastml._cpu.trees.ledger import FINISHED, SHARING, SHOOT, STATE, Growth, are_whole, rules_record
from fastml._cpu.trees.node import FIRST_TARGET, SUMMARY
from fastml._cuda.language import MOST_BLOCKS, THREADS, WARPS, Array, own_items
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import Records, batches, download, how_many, upload, xp
from fastml._cuda.trees.growth import Batch, advance, share_search
from fastml._cuda.trees.node import Node
from fastml._cuda.trees.search import MOST_ROWS_FOR_A_WARP, SPLIT, Scratch
from fastml._cuda.trees.table import Table

_BUSY_BLOCKS = max(MOST_BLOCKS // 8, 2)  # about one for each multiprocessor


class Grower:
    def __init__(self, table: Table, y: np.ndarray, n_classes: int, node_dtype: np.dtype) -> None:
        self._table, self._y, self._node_dtype = table, upload(y.T, np.float64), node_dtype
        self._value_shape, self._n_channels = (len(y), n_classes), FIRST_TARGET + len(y) * n_classes
        self._whole_targets = y.dtype.kind == "f" and are_whole(y.ravel("K"))
        self._n_entries = max(y.shape[1], WARPS * min(y.shape[1], MOST_ROWS_FOR_A_WARP))
        self._scratch_bytes = 16 * (self._n_entries + self._n_channels * THREADS)

    def grow(self, orders: Sequence[Order], on_pause: Callable[[], None]) -> list[GrownTree]:
        """The trees differ only in their weights, seeds and choice of features."""
        (n_rows, n_features), rules, grown = self._table.X.shape, orders[0].rules, []
        n_leaves = min(n_rows, 1 << min(rules.max_depth, 31), rules.max_leaf_nodes or n_rows)
        bytes_per_leaf = 2 * (self._node_dtype.itemsize + 8 * self._n_channels) + SHOOT.itemsize + BUD.itemsize
        tree_bytes = 20 * n_rows + n_leaves * bytes_per_leaf + 48 * n_features + self._scratch_bytes
        self._rows = self._nodes = None
        for span in batches(len(orders), tree_bytes, "One tree"):
            grown += self._finish(self._start(orders[span], n_leaves), on_pause)
        return grown

    def leaves(self) -> Array:
        leaves = xp.zeros(len(self._y), np.int64)
        _mark_leaves.over(len(leaves), self._nodes, self._rows, leaves)
        return leaves

    def _finish(self, batch: Batch, on_pause: Callable[[], None]) -> list[GrownTree]:
        growth: Any = batch.growth
        while True:
            advance(len(batch.features), self._table, batch)
            states = growth.state.read()
            if (states["status"] == FINISHED).all():
                break
            if (states["status"] == SHARING).any():
                share_search(np.prod(growth.splits.shape), self._table, batch)
            on_pause()
        self._rows, self._nodes = (
            growth.rows[0].copy(),
            Records(growth.nodes.bytes[0, : states["n_nodes"][0]].copy(), self._node_dtype),
        )
        return [
            GrownTree(growth.nodes.read(np.s_[tree, :count]), download(growth.values[tree, :count]), depth)
            for tree, (count, depth) in enumerate(states[["n_nodes", "depth"]].tolist())
        ]

    def _start(self, orders: Sequence[Order], n_leaves: int) -> Batch:
        count, (n_rows, n_outputs), rules = len(orders), self._y.shape, orders[0].rules
        every_feature, weights = np.arange(self._table.X.shape[1]), xp.empty((count, n_rows))
        features = np.array([every_feature if order.features is None else order.features for order in orders], np.int64)
        for tree, order in enumerate(orders):
            weights[tree] = upload(order.weights, np.float64)
        node = Node(
            summary=Records.zeros((count,), SUMMARY),
            y=self._y,
            weights=weights,
            totals=xp.zeros((count, self._n_channels)),
            floors=xp.zeros((count, self._n_channels)),
            lows=xp.zeros((count, n_outputs)),
            channels=xp.zeros((count, self._n_channels + 1), np.int64),
            output_ends=xp.zeros((count, n_outputs), np.int64),
        )
        starts = [Draws.start(order.seed, features.shape[1]) for order in orders]
        draws = Draws(
            state=upload(np.array([start.state for start in starts], np.int64)),
            features=upload(np.array([start.features for start in starts])),
            constants=xp.empty(features.shape, np.int32),
            trials=Records.zeros(features.shape, TRIAL),
        )
        growth = Growth(
            state=Records.zeros((count,), STATE),
            rules=Records.of(np.array([rules_record(order.rules, self._whole_targets) for order in orders])),
            rows=xp.empty((count, n_rows), np.int32),
            shoots=Records.zeros((count, n_leaves + 1), SHOOT),
            buds=Records.zeros((count, min(rules.max_leaf_nodes, n_leaves) + 2), BUD),
            splits=None,
            nodes=Records.zeros((count, 2 * n_leaves), self._node_dtype),
            values=xp.zeros((count, 2 * n_leaves, *self._value_shape)),
        )
        most_helpers = min(_BUSY_BLOCKS // count, rules.max_features) if n_rows > MOST_ROWS_FOR_A_WARP else 1
        shape = count, how_many(most_helpers, count * self._scratch_bytes, "One tree")
        scratch = Scratch(
            xp.empty((*shape, 2, self._n_entries), np.int64), xp.empty((*shape, 2, self._n_channels, THREADS))
        )
        growth = growth._replace(splits=Records.zeros(shape, SPLIT))
        return Batch(growth, node, draws, upload(features), xp.empty(features.shape, np.int32), scratch)


@Kernel
def _mark_leaves(nodes: Array, rows: Array, leaves: Array) -> None:
    """Each node's rows lie together, with its left child's first."""
    for place in own_items(nodes[0].n_node_samples):
        node, within = 0, place
        while nodes[node].left_child != LEAF:
            n_left = nodes[nodes[node].left_child].n_node_samples
            node, within = (
                (nodes[node].left_child, within) if within < n_left else (nodes[node].right_child, within - n_left)
            )
        leaves[rows[place]] = node
