"""The best split of a node on each drawn feature: sort the rows, and judge every cut by the CPU's own expression.

In a small node each warp takes a feature, and in a large one the whole block does. Either way each thread walks a run
of the sorted rows twice: to tally it and then, from the sums of all the runs before, to judge its cuts.
"""

from typing import NamedTuple

import numpy as np

from fastml._cpu.trees import gains
from fastml._cpu.trees.draws import RANDOM_MAX
from fastml._cpu.trees.node import COUNT, POISSON, WEIGHT
from fastml._cpu.trees.table import Record
from fastml._cuda.language import THREADS, WARP, Array, barrier, borrow, count_parts, device, thread
from fastml._cuda.teams import Team, greatest, least, meet, running_total, share_of, team_of, total, whole_block
from fastml._cuda.trees.logarithm import log
from fastml._cuda.trees.node import Node, add_row
from fastml._cuda.trees.sorting import ROW_BITS, ROW_MASK, sort
from fastml._cuda.trees.table import Table, are_near, value_of

MOST_ROWS_FOR_A_WARP = 16 * THREADS
_settle = borrow(gains.settle, _log=log)


class Split(NamedTuple):
    """Of those that tie, the one with the least (turn, n_left) wins, as scikit-learn would meet it first."""

    merit: float
    fall: float
    left_weight: float
    turn: int  # twice the trial's number, and 1 if the missing values go left
    n_left: int
    last_left: int  # the rows on either side of the cut
    first_right: int


SPLIT = np.dtype(
    [(name, np.float64 if kind is float else np.int64) for name, kind in Split.__annotations__.items()], align=True
)


class Scratch(NamedTuple):
    """One block's."""

    entries: Array  # [2, place], with room for every row, and for each warp's small node
    sums: Array  # [side, channel, thread]


@device
def search(
    table: Table,
    features: Array,
    node: Node,
    rules: Record,
    rows: Array,
    trials: Array,
    share: tuple[int, int],
    scratch: Scratch,
    found: Record,
) -> None:
    """Write the best split of every `share[1]`-th trial, from the `share[0]`-th."""
    team = team_of(WARP if len(rows) <= MOST_ROWS_FOR_A_WARP else THREADS)
    own, n_teams = thread() // team.size, THREADS // team.size
    entries = scratch.entries[0, own * len(rows) : (own + 1) * len(rows)]
    spare = scratch.entries[1, own * len(rows) : (own + 1) * len(rows)]
    best = Split(-np.inf, 0.0, 0.0, -1, 0, 0, 0)
    for number in range(share[0] + own * share[1], len(trials), n_teams * share[1]):
        trial = trials[number]
        feature = features[trial.feature]
        is_in_spare, n_missing = _order_rows(team, table, feature, rules, rows, trial, entries, spare)
        for missing_left in range(2 if n_missing else 1):
            turn = 2 * number + (int(trial.missing_left) if rules.random_splits else missing_left)
            run = _Run(spare if is_in_spare else entries, n_missing * missing_left, turn)
            best = _judge(team, table, feature, node, rules, run, scratch.sums, best)
        meet(team)
    _elect(best, found)


@device
def _order_rows(
    team: Team, table: Table, feature: int, rules: Record, rows: Array, trial: Record, entries: Array, spare: Array
) -> tuple[bool, int]:
    """Return whether they are in `spare`, and how many at their end are missing. A random split has two keys."""
    column, keys, n_missing = table.columns[feature], table.keys[feature], 0
    is_presorted = len(rows) == len(keys) and not rules.random_splits
    threshold = _random_threshold(team, table, feature, rows, trial) if rules.random_splits else 0.0
    for i in share_of(team, len(rows)):
        row = table.order[feature, i] if is_presorted else rows[i]
        if rules.random_splits:
            key = int(not goes_left(value_of(table, feature, row), threshold, trial.missing_left))
        else:
            key = int(keys[row])
            n_missing += int(key == column.missing)
        entries[i] = key << ROW_BITS | int(row)
    if column.has_missing:
        n_missing = int(total(team, n_missing))
    if is_presorted:
        meet(team)
        return False, n_missing
    n_bits = int(column.n_bits) - (int(column.n_bits) - 1) * int(rules.random_splits)  # 1 for those, with no branch
    return sort(team, entries, spare, n_bits), n_missing


@device
def goes_left(value: float, threshold: float, missing_left: bool) -> bool:
    return value <= threshold if value == value else missing_left


@device
def _random_threshold(team: Team, table: Table, feature: int, rows: Array, trial: Record) -> float:
    low, high = np.inf, -np.inf
    for i in share_of(team, len(rows)):
        value = value_of(table, feature, rows[i])
        if value == value:
            low, high = min(low, value), max(high, value)
    low, high = least(team, low), greatest(team, high)
    threshold = (high - low) * trial.position / RANDOM_MAX + low
    threshold = low if threshold == high else threshold
    if team.rank == 0:
        trial.threshold = threshold
    return threshold


class _Run(NamedTuple):
    entries: Array
    n_rotated: int  # that are read first, though they lie last
    turn: int


@device
def _entry(run: _Run, place: int) -> int:
    return run.entries[place - run.n_rotated + (len(run.entries) if place < run.n_rotated else 0)]


@device
def _judge(
    team: Team, table: Table, feature: int, node: Node, rules: Record, run: _Run, sums: Array, best: Split
) -> Split:
    left, right, channels = sums[0, :, thread()], sums[1, :, thread()], node.channels[: node.summary.n_tallied]
    size, column = count_parts(len(run.entries), team.size), table.columns[feature]
    start, stop = team.rank * size, min((team.rank + 1) * size, len(run.entries) - 1)
    for channel in channels:
        left[channel] = 0.0
    for place in range(start, stop):
        add_row(node, rules, _entry(run, place) & ROW_MASK, left)
    for channel in channels:
        left[channel] = running_total(team, left[channel])[0]
    for place in range(start, stop):
        entry, following = _entry(run, place), _entry(run, place + 1)
        row, next_row = entry & ROW_MASK, following & ROW_MASK
        add_row(node, rules, row, left)
        if entry >> ROW_BITS >= following >> ROW_BITS or not _is_allowed(node, rules, left):
            continue
        may_be_near = column.has_near and not rules.random_splits
        if may_be_near and are_near(column, value_of(table, feature, row), value_of(table, feature, next_row)):
            continue
        for channel in channels:
            right[channel] = node.totals[channel] - left[channel]
        merit, fall = _settle(node, rules.criterion, left, right)
        if merit > best.merit:
            best = Split(merit, fall, left[WEIGHT], run.turn, place + 1, row, next_row)
    return best


@device
def _is_allowed(node: Node, rules: Record, left: Array) -> bool:
    summary = node.summary
    if (
        _lesser_side(node, left, COUNT) < rules.min_samples_leaf
        or _lesser_side(node, left, WEIGHT) < summary.least_weight
    ):
        return False
    for at in range(summary.first_target, summary.n_tallied if rules.criterion == POISSON else 0):
        if node.floors[node.channels[at]] == 0 and _lesser_side(node, left, node.channels[at]) < 1:
            return False
    return True


@device
def _lesser_side(node: Node, left: Array, channel: int) -> float:
    return min(left[channel], node.totals[channel] - left[channel])


@device
def _elect(best: Split, found: Record) -> None:
    block = whole_block()
    is_ahead = best.merit == greatest(block, best.merit)
    is_ahead = least(block, best.turn if is_ahead else np.inf) == best.turn and is_ahead
    is_ahead = least(block, best.n_left if is_ahead else np.inf) == best.n_left and is_ahead
    if is_ahead and (best.turn >= 0 or thread() == 0):
        found.merit, found.fall, found.left_weight, found.turn, found.n_left, found.last_left, found.first_right = best
    barrier()
