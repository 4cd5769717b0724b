"""Grow one tree, node by node in scikit-learn's order, since every node continues the same random draws.

All the state is in arrays, so `advance` can return at any node and go on later: to let Python see Ctrl-C, to have
the output enlarged, or to have a large node's features searched by all threads.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._backends import LEAF, UNDEFINED
from fastml._cpu.trees.bins import forget
from fastml._cpu.trees.draws import Draws, draw
from fastml._cpu.trees.frontier import drop_best, sift_up
from fastml._cpu.trees.gains import in_users_units
from fastml._cpu.trees.keys import key_range, partition, replace
from fastml._cpu.trees.node import ENTROPY, EPSILON, Node, load_node, n_filled_out
from fastml._cpu.trees.search import Scratch, search
from fastml._cpu.trees.table import Record, Table, are_near, gather, value_of
from fastml._runtime.compiler import helper, inlined

PAUSED, FINISHED, FULL, SHARING = range(4)  # why `advance` has returned
STEPS_PER_PAUSE = 1 << 24  # each about the work of tallying one key

SHOOT = np.dtype([(name, np.int32) for name in ("start", "stop", "depth", "parent", "is_right", "n_constant")])
STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "status",
            "n_nodes",
            "n_shoots",
            "n_buds",
            "n_leaves",
            "depth",
            "n_trials",
            "count",
            "steps_per_trial",
            "least_shared",
        )
    ]
)


class Growth(NamedTuple):
    state: Record
    rules: Record
    rows: np.ndarray  # each node's lie together, in rising order
    shoots: np.ndarray  # a stack of the nodes yet to be made. The one being split lies just past its top.
    buds: np.ndarray
    splits: np.ndarray  # the best that each thread has found
    nodes: np.ndarray  # the output, with the fields of scikit-learn's node
    values: np.ndarray


@helper
def advance(growth: Growth, table: Table, node: Node, draws: Draws, scratch: Scratch) -> int:
    state, steps = growth.state, 0
    is_open = is_searched = state.status == SHARING
    while True:
        if not is_open:
            if not state.n_shoots and not _open_best_bud(growth):
                return FINISHED
            if state.n_nodes == len(growth.nodes):
                return FULL
            if steps > STEPS_PER_PAUSE:
                return PAUSED
            state.n_shoots -= 1
        shoot = growth.shoots[state.n_shoots]
        rows = growth.rows[shoot.start : shoot.stop]
        if not is_open:
            state.n_trials = 0
            if _add_node(growth, node, shoot, rows):
                state.n_trials, shoot.n_constant = draw(
                    draws, table, node.rows[: n_filled_out(node)], growth.rules, shoot.n_constant
                )
            state.steps_per_trial = len(rows) * (1 + node.summary.n_tallied // 4)
            steps += state.steps_per_trial * (1 + state.n_trials) + len(node.totals)
        if not is_searched:
            for split in growth.splits:
                forget(split)
            if state.steps_per_trial * state.n_trials >= state.least_shared:
                return SHARING
            search(table, node, growth.rules, draws.trials, range(state.n_trials), scratch)
        is_open, is_searched = not _close(growth, table, node, draws, shoot, rows, scratch), False


@inlined
def _make_leaf(made: Record) -> None:
    made.left_child = made.right_child = LEAF
    made.feature = made.threshold = UNDEFINED


@inlined
def _add_node(growth: Growth, node: Node, shoot: Record, rows: np.ndarray) -> bool:
    """Add it as a leaf, and say whether it may be split."""
    state, rules, number = growth.state, growth.rules, growth.state.n_nodes
    state.n_nodes, state.depth = number + 1, max(state.depth, shoot.depth)
    if shoot.is_right:
        growth.nodes[shoot.parent].right_child = number
    elif number:
        growth.nodes[shoot.parent].left_child = number
    is_pure, made = load_node(node, rows, rules, growth.values[number]), growth.nodes[number]
    weight = node.summary.weight
    if not number:
        node.summary.root_unit = node.summary.unit
    state.count = int(weight) if rules.weights_are_copies else len(rows)
    _make_leaf(made)
    made.impurity, made.n_node_samples, made.weighted_n_node_samples = node.summary.impurity, state.count, weight
    made.missing_go_to_left = False
    is_large = state.count >= rules.min_samples_split and weight >= 2 * rules.min_weight_leaf
    return is_large and not is_pure and shoot.depth < rules.max_depth


@inlined
def _close(
    growth: Growth, table: Table, node: Node, draws: Draws, shoot: Record, rows: np.ndarray, scratch: Scratch
) -> bool:
    """Act on the search's result. False if it has to be run again."""
    state, rules, best = growth.state, growth.rules, growth.splits[0]
    for split in growth.splits:
        if split.merit > best.merit or (split.merit == best.merit and split.turn < best.turn):
            best = split
    number, middle, priority = state.n_nodes - 1, 0, 0.0
    if best.turn >= 0:
        trial, made = draws.trials[best.turn // 2], growth.nodes[number]
        column, keys = table.columns[trial.feature], scratch.keys
        gather(table, column, node.rows[: n_filled_out(node)], keys)
        threshold = trial.threshold if rules.random_splits else _threshold(table, column, rows, keys, best.cut)
        if math.isnan(threshold):
            trial.merges_near = True
            return False
        priority = node.summary.weight / growth.nodes[0].weighted_n_node_samples * best.fall
        improvement = in_users_units(node, rules.criterion, priority)
        slack = EPSILON if rules.criterion <= ENTROPY else 1024 * EPSILON * improvement
        if improvement + slack >= rules.min_impurity_decrease:
            missing_left = best.turn % 2 == 1
            any_missing = column.has_missing and replace(keys, len(rows), column.missing, best.cut + 1 - missing_left)
            n_left = partition(keys, len(rows), best.cut, node.rows, rows, scratch.kept_keys)
            count = best.left_weight if rules.weights_are_copies else n_left
            made.feature, made.threshold, middle = trial.feature, threshold, shoot.start + n_left
            made.missing_go_to_left = missing_left if any_missing else 2 * count > state.count
    if rules.max_leaf_nodes:
        bud = growth.buds[state.n_buds + 1]
        bud.node, bud.start, bud.middle, bud.stop, bud.depth = number, shoot.start, middle, shoot.stop, shoot.depth
        bud.improvement = priority if middle else 0.0
        sift_up(growth.buds, state.n_buds, state.n_buds + 1)
        state.n_buds += 1
    elif middle:
        _push_children(growth, number, shoot.start, middle, shoot.stop, shoot.depth, shoot.n_constant)
    return True


@inlined
def _threshold(table: Table, column: Record, rows: np.ndarray, keys: np.ndarray, cut: int) -> float:
    """Midway between the values on either side of the cut, or NaN if they are too near to be parted."""
    above, below = key_range(keys, len(rows), cut + 1, cut + 1)
    if above == column.missing:
        return math.inf
    low, high = value_of(table, column, below, rows, keys), value_of(table, column, above, rows, keys)
    if are_near(column, low, high):
        return math.nan
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@helper
def _push_children(
    growth: Growth, parent: int, start: int, middle: int, stop: int, depth: int, n_constant: int
) -> None:
    for is_right in 1, 0:
        shoot = growth.shoots[growth.state.n_shoots]
        shoot.start, shoot.stop = (middle, stop) if is_right else (start, middle)
        shoot.depth, shoot.parent, shoot.is_right, shoot.n_constant = depth + 1, parent, is_right, n_constant
        growth.state.n_shoots += 1


@helper
def _open_best_bud(growth: Growth) -> bool:
    """Make the best split that is waiting. Once there are leaves enough, undo all that remain."""
    state = growth.state
    while state.n_buds and not state.n_shoots:
        bud = growth.buds[0]
        if bud.middle and state.n_leaves < growth.rules.max_leaf_nodes:
            _push_children(growth, bud.node, bud.start, bud.middle, bud.stop, bud.depth, 0)
            state.n_leaves += 1
        else:
            _make_leaf(growth.nodes[bud.node])
        drop_best(growth.buds, state.n_buds)
        state.n_buds -= 1
    return state.n_shoots > 0
