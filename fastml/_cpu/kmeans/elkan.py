"""Assignment for wide rows, with a lower bound for every pair of row and centre (Elkan's method).

So many bounds leave a few pairs in a hundred to measure. They pay where a row's bounds are no larger than its code.
"""

import numpy as np

from fastml._cpu.codes import Codes, Frame, code_distance
from fastml._cpu.kmeans.contests import DIAMETER, Rows, challenge, lower_bound, tighten, unassigned
from fastml._cpu.kmeans.groups import Centres, group_centres, move_centres, new_centres
from fastml._cpu.simd import load, lowest_bit, store
from fastml._cpu.target import ROW_BYTES
from fastml._cpu.tiles import chunk_range, first_lanes, prefetch_row, rows_per_chunk
from fastml._runtime.compiler import helper
from fastml._runtime.tasks import Task, count_chunks

_LANES = ROW_BYTES // 2  # lower bounds are int16, rounded down


class Elkan:
    def __init__(self, X: np.ndarray, frame: Frame, codes: Codes, centres: np.ndarray) -> None:
        self._rows, self._groups = unassigned(X, frame, codes), group_centres(centres, frame, many_steps=False)
        self._centres, self.labels = new_centres(centres, self._groups), self._rows.labels
        self._drift = np.zeros(_LANES * count_chunks(len(centres), _LANES), np.int16)
        self._lower = np.zeros((len(X), len(self._drift)), np.int16)

    def update(self, centres: np.ndarray) -> None:
        move_centres(self._centres, centres, self._rows.frame, self._groups)
        self._drift[: len(centres)] = np.minimum(np.ceil(self._centres.drift), DIAMETER)
        size = 2 * rows_per_chunk(centres.shape[1])
        _assign(count_chunks(len(self.labels), size), size, self._rows, self._centres, self._lower, self._drift)


@Task
def _assign(chunk: int, size: int, rows: Rows, centres: Centres, lower: np.ndarray, drift: np.ndarray) -> None:
    start, stop = chunk_range(chunk, size, len(rows.X))
    for row in range(start, stop):
        prefetch_row(rows.codes.values, row + 1)
        _assign_row(rows, centres, row, lower[row], drift)


@helper
def _assign_row(rows: Rows, centres: Centres, row: int, lower: np.ndarray, drift: np.ndarray) -> None:
    rows.upper[row] += centres.drift[rows.labels[row]]
    for first in range(0, len(lower), _LANES):
        store(lower, (first,), max(load(lower, (first,)) - load(drift, (first,)), 0))
    is_tight = False
    for first in range(0, len(lower), _LANES):
        upper = rows.upper[row] if rows.upper[row] < DIAMETER else DIAMETER
        rivals = (load(lower, (first,)) <= upper) & first_lanes(len(centres.values) - first)
        while rivals:
            rival, holder = first + lowest_bit(rivals), rows.labels[row]
            rivals &= rivals - 1
            if rival != holder and not is_tight:
                tighten(rows, centres, row)
                is_tight = True
            if rival != holder and lower[rival] <= rows.upper[row]:
                squared = code_distance(rows.codes.values[row], centres.codes.values[rival])
                lower[rival] = bound = min(lower_bound(rows, squared), DIAMETER)
                if bound <= rows.upper[row]:
                    lower[holder] = challenge(rows, centres, row, rival, squared)
