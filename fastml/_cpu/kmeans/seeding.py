"""The passes of k-means++. One pass scores all of a round's trial centres, which share the lanes of a panel.

A trial can bring only a few rows closer, and codes show which. The rest never leave int16.
"""

from typing import NamedTuple

import numpy as np

from fastml._cpu.codes import FARTHEST, CodePanels, Codes, Frame, code_limit, code_tile, pack_codes
from fastml._cpu.norms import rough_squared_distance
from fastml._cpu.simd import lowest_bit, take_rows
from fastml._cpu.target import LANES_32, ROWS
from fastml._cpu.tiles import chunk_range, first_lanes, rows_per_chunk
from fastml._runtime.compiler import helper
from fastml._runtime.tasks import Task, count_chunks

_MOST_ROWS_PER_CHUNK = 1020


class _Rows(NamedTuple):
    X: np.ndarray
    weights: np.ndarray
    frame: Frame
    codes: Codes
    closest: np.ndarray  # squared distance to the nearest centre so far
    limit: np.ndarray  # that distance as a bound on codes


class _Trials(NamedTuple):
    rows: np.ndarray
    panels: CodePanels
    closer: np.ndarray  # [panel, row]: a bit for each trial that may bring the row closer
    potentials: np.ndarray  # [chunk, trial]


class Seeding:
    def __init__(self, X: np.ndarray, weights: np.ndarray, frame: Frame, codes: Codes) -> None:
        self._rows = _Rows(X, weights, frame, codes, np.full(len(X), np.inf), np.full(len(X), FARTHEST, np.int32))
        self._size = min(_MOST_ROWS_PER_CHUNK, ROWS * rows_per_chunk(X.shape[1]), len(X))
        self._n_chunks = count_chunks(len(X), self._size)
        self._in_order = np.arange(self._size, dtype=np.int32)

    def score(self, rows: np.ndarray) -> np.ndarray:
        n_panels = count_chunks(len(rows), LANES_32)
        panels = pack_codes(self._rows.codes, np.resize(rows.astype(np.int32), n_panels * LANES_32))
        closer = np.empty((n_panels, len(self._rows.X)), np.uint32)
        self._trials = _Trials(rows, panels, closer, np.zeros((self._n_chunks, len(rows))))
        _score(self._n_chunks, self._in_order, self._rows, self._trials)
        return self._trials.potentials.sum(axis=0)

    def accept(self, trial: int) -> None:
        size = 16 * self._size
        _accept(count_chunks(len(self._rows.X), size), size, self._rows, self._trials, trial)
        self._before_chunk = np.concatenate([[0.0], np.cumsum(self._trials.potentials[:, trial])])

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        targets = fractions * self._before_chunk[-1]
        chunks = np.searchsorted(self._before_chunk[1:-1], targets)
        drawn = np.empty(len(targets), np.intp)
        for i, chunk in enumerate(chunks):
            span = slice(chunk * self._size, (chunk + 1) * self._size)
            running = (self._rows.weights[span] * self._rows.closest[span]).cumsum()
            within = min(targets[i] - self._before_chunk[chunk], running[-1])
            drawn[i] = span.start + running[:-1].searchsorted(within)
        return drawn


@Task
def _score(chunk: int, in_order: np.ndarray, rows: _Rows, trials: _Trials) -> None:
    start, stop = chunk_range(chunk, len(in_order), len(rows.X))
    codes = Codes(rows.codes.values[start:stop], rows.codes.norms[start:stop])
    for panel in range(len(trials.closer)):
        first_trial, end_trial = chunk_range(panel, LANES_32, len(trials.rows))
        in_use, closer = first_lanes(end_trial - first_trial), trials.closer[panel]
        for first in range(0, stop - start, ROWS):
            members = take_rows(in_order, first, stop - start)
            partial = code_tile(codes, members, trials.panels, panel)
            for r in range(ROWS):
                row = start + members[r]
                closer[row] = (partial[r] <= rows.limit[row] - rows.codes.norms[row]) & in_use
        potentials = trials.potentials[chunk][first_trial:end_trial]
        _sum_potentials(rows, start, stop, closer, trials.rows[first_trial:end_trial], potentials)


@helper
def _sum_potentials(
    rows: _Rows, start: int, stop: int, closer: np.ndarray, trial_rows: np.ndarray, potentials: np.ndarray
) -> None:
    """Sums what remains, as subtracting what is gained would cancel beside an outlier."""
    untouched = 0.0
    for row in range(start, stop):
        weight, closest, bits = rows.weights[row], rows.closest[row], np.int64(closer[row])
        if bits == 0:
            untouched += weight * closest
            continue
        for trial in range(len(potentials)):
            potentials[trial] += 0.0 if bits >> trial & 1 else weight * closest
        while bits:
            trial = lowest_bit(bits)
            bits &= bits - 1
            distance = rough_squared_distance(rows.X[row], rows.X[trial_rows[trial]])
            potentials[trial] += weight * (distance if distance < closest else closest)
    for trial in range(len(potentials)):
        potentials[trial] += untouched


@Task
def _accept(chunk: int, size: int, rows: _Rows, trials: _Trials, trial: int) -> None:
    start, stop = chunk_range(chunk, size, len(rows.X))
    centre, closer, lane = rows.X[trials.rows[trial]], trials.closer[trial // LANES_32], trial % LANES_32
    for row in range(start, stop):
        if closer[row] >> lane & 1:
            distance = rough_squared_distance(rows.X[row], centre)
            if distance < rows.closest[row]:
                rows.closest[row], rows.limit[row] = distance, code_limit(rows.frame, distance)
