"""Give each row its nearest centre, exactly, while measuring as little as possible.

Each row keeps an upper bound on the distance to its own centre, and for each group of centres a lower bound
on the distance to any other (Yinyang k-means; with one group, Hamerly's). When centres move, the bounds loosen
by as much. Rows whose bounds cross are packed into panels, and tiles of codes find their best two centres in
that group. Only a close call is measured in float64.

Bounds are float32 in code units. An upper bound just taken is at most twice the slack above the truth.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._cpu.codes import RADIUS, Codes, Frame, code_distance, squared_reach
from fastml._cpu.kmeans.groups import NO_CENTRE, Centres, Groups, group_centres, move_centres, new_centres
from fastml._cpu.kmeans.measuring import is_nearer
from fastml._cpu.norms import Dot, rough_squared_distance
from fastml._cpu.simd import load, store, take_rows, where_less, zero_sums
from fastml._cpu.target import LANES_32, ROWS
from fastml._cpu.tiles import chunk_range, pack, prefetch_listed, tile
from fastml._runtime.compiler import helper, inlined
from fastml._runtime.tasks import Task, count_chunks
from fastml._runtime.threads import thread_count

_DIAMETER = 2 * RADIUS  # lower bounds stop here, so float32 errs by under 0.004 wherever bounds can cross
_CODE_BYTES_PER_CHUNK = 1 << 21  # long lists of rows fill their panels best
_MOST_ROWS_PER_CHUNK = 2048
_FEWEST_PRODUCTS_PER_CHUNK = 1 << 19
_BEST, _SECOND, _SLOT = range(3)


class _Rows(NamedTuple):
    X: np.ndarray
    frame: Frame
    codes: Codes
    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray  # [group, row]


class _Scratch(NamedTuple):
    """For one panel of rows against one group. Sums are squared code distances less the row's own norm."""

    panel: np.ndarray
    products: np.ndarray  # [slot in the group, lane]
    leaders: np.ndarray  # [_BEST sum, _SECOND sum or the best's _SLOT, lane]
    slots: np.ndarray  # 0, 1, 2, ...


class Assignment:
    def __init__(self, X: np.ndarray, frame: Frame, codes: Codes, centres: np.ndarray, many_steps: bool) -> None:
        self._groups = group_centres(centres, frame, many_steps)
        self._centres, self._slots = new_centres(centres, self._groups), np.arange(len(centres), dtype=np.int32)
        self.labels = np.zeros(len(X), np.int32)
        lower = np.zeros((len(self._centres.group_drift), len(X)), np.float32)
        self._rows = _Rows(X, frame, codes, self.labels, np.zeros(len(X), np.float32), lower)
        most = min(_CODE_BYTES_PER_CHUNK // codes.values.strides[0], len(X) // (4 * thread_count()))
        fewest = _FEWEST_PRODUCTS_PER_CHUNK // (len(centres) * (X.shape[1] + 16))
        self._size = min(max(most, fewest, 8 * LANES_32), _MOST_ROWS_PER_CHUNK)

    def update(self, centres: np.ndarray) -> None:
        move_centres(self._centres, centres, self._rows.frame, self._groups)
        n_chunks = count_chunks(len(self.labels), self._size)
        _assign(n_chunks, self._size, self._rows, self._centres, self._groups, self._slots)


@Task
def _assign(chunk: int, size: int, rows: _Rows, centres: Centres, groups: Groups, slots: np.ndarray) -> None:
    start, stop = chunk_range(chunk, size, len(rows.X))
    doubtful, listed = np.empty(size, np.int32), np.empty(size, np.int32)
    panel = np.empty((rows.codes.values.shape[1] // 2, 2 * LANES_32), np.int16)
    scratch = _Scratch(panel, np.empty((groups.size, LANES_32), np.int32), np.empty((3, LANES_32), np.int32), slots)

    n_doubtful = _loosen(rows, centres, start, stop, listed, doubtful)
    for i in range(n_doubtful):
        prefetch_listed(rows.codes.values, doubtful, i, n_doubtful)
        row = doubtful[i]
        label = rows.labels[row]
        squared = code_distance(rows.codes.values[row], centres.codes.values[label])
        rows.upper[row] = _upper_bound(rows, centres, row, label, squared)
    for group in range(len(rows.lower)):
        lower, count = rows.lower[group], 0
        for i in range(n_doubtful):
            listed[count] = row = doubtful[i]
            count += lower[row] <= rows.upper[row]
        _meet_group(rows, centres, groups, group, listed[:count], scratch)


@helper
def _loosen(rows: _Rows, centres: Centres, start: int, stop: int, crossed: np.ndarray, doubtful: np.ndarray) -> int:
    """Allow for the centres' moves. List the rows whose bounds now cross, and count them."""
    upper = rows.upper[start:stop]
    for i in range(len(upper)):
        upper[i] += centres.drift[rows.labels[start + i]]
        crossed[i] = 0
    for group in range(len(rows.lower)):
        lower, drift = rows.lower[group], centres.group_drift[group]
        for i in range(len(upper)):
            lower[start + i] = bound = lower[start + i] - drift
            crossed[i] |= bound <= upper[i]
    count = 0
    for i in range(len(upper)):
        doubtful[count] = start + i
        count += crossed[i]
    return count


@helper
def _meet_group(
    rows: _Rows, centres: Centres, groups: Groups, group: int, listed: np.ndarray, scratch: _Scratch
) -> None:
    lower, leaders = rows.lower[group], scratch.leaders
    first_slot, end_slot = chunk_range(group, groups.size, len(centres.values))
    for first in range(0, len(listed), LANES_32):
        pack(rows.codes.values, listed, first, scratch.panel)
        _find_leaders(centres.slots, first_slot, end_slot, scratch)
        for lane in range(min(LANES_32, len(listed) - first)):
            row = listed[first + lane]
            other = _SECOND if groups.centre_at[leaders[_SLOT, lane]] == rows.labels[row] else _BEST
            bound = _lower_bound(rows, row, leaders[other, lane])
            if bound <= rows.upper[row]:
                bound = _hold_contest(rows, centres, groups, group, scratch, row, lane)
            lower[row] = bound if bound < _DIAMETER else _DIAMETER


@inlined
def _find_leaders(slots: Codes, first_slot: int, end_slot: int, scratch: _Scratch) -> None:
    for first in range(first_slot, end_slot, ROWS):
        members = take_rows(scratch.slots, first, end_slot)
        store(scratch.products, (first - first_slot, 0), tile(Dot(2.0), slots.values, members, scratch.panel))
    best = second = best_slot = zero_sums((0,), scratch.leaders) + NO_CENTRE
    for slot in range(first_slot, end_slot):
        sums = load(scratch.products, (slot - first_slot, 0)) + slots.norms[slot]
        best_slot = where_less(sums, best, slot, best_slot)
        best, second = min(best, sums), min(second, max(best, sums))
    store(scratch.leaders, (_BEST, 0), best)
    store(scratch.leaders, (_SECOND, 0), second)
    store(scratch.leaders, (_SLOT, 0), best_slot)


@inlined
def _hold_contest(
    rows: _Rows, centres: Centres, groups: Groups, group: int, scratch: _Scratch, row: int, lane: int
) -> float:
    """Let the group's centres challenge the row's own. Returns the group's new lower bound."""
    best, favourite = scratch.leaders[_BEST, lane], groups.centre_at[scratch.leaders[_SLOT, lane]]
    _challenge(rows, centres, groups, row, favourite, best)
    bound = _lower_bound(rows, row, scratch.leaders[_SECOND, lane])
    if bound <= rows.upper[row]:
        first_slot, end_slot = chunk_range(group, groups.size, len(centres.values))
        room = squared_reach(rows.upper[row] + rows.frame.slack) - rows.codes.norms[row]
        for slot in range(first_slot, end_slot):
            partial = scratch.products[slot - first_slot, lane] + centres.slots.norms[slot]
            if partial <= room:
                _challenge(rows, centres, groups, row, groups.centre_at[slot], partial)
    return bound if rows.labels[row] == favourite else _lower_bound(rows, row, best)


@inlined
def _challenge(rows: _Rows, centres: Centres, groups: Groups, row: int, rival: int, partial: int) -> None:
    holder, held, margin = rows.labels[row], rows.upper[row], 2 * rows.frame.slack
    if rival == holder:
        return
    upper = _upper_bound(rows, centres, row, rival, partial + rows.codes.norms[row])
    if abs(upper - held) > margin + held * 2.0**-20:
        wins = upper < held
    else:
        wins = is_nearer(rows.X[row], centres.values, rival, holder)
    if wins:
        rows.labels[row], rows.upper[row] = rival, upper
        if held - margin < rows.lower[groups.group_of[holder], row]:
            rows.lower[groups.group_of[holder], row] = held - margin


@inlined
def _lower_bound(rows: _Rows, row: int, partial: int) -> float:
    return math.sqrt(np.float32(partial + rows.codes.norms[row])) - rows.frame.slack


@inlined
def _upper_bound(rows: _Rows, centres: Centres, row: int, centre: int, code_squared: int) -> float:
    frame = rows.frame
    if rows.codes.norms[row] < frame.rim and centres.codes.norms[centre] < frame.rim:
        return math.sqrt(np.float32(code_squared)) + frame.slack
    return math.sqrt(rough_squared_distance(rows.X[row], centres.values[centre])) * frame.scale + frame.slack
