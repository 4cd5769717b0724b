"""One thread's copy of a dual problem, padded to whole vectors, with the kernel rows that it has needed so far.

A variable's *slopes* are what the objective gains for each unit that it rises, and loses for each that it falls. Each
is its residual plus an offset, which is ±epsilon, or infinite at a bound. Scans over them thus have no branches.
"""

from typing import NamedTuple

import numpy as np

from fastml._backends import PRECOMPUTED, Dual, Kernel
from fastml._cpu.simd import Block, filled, largest, load, where_less
from fastml._cpu.svm.values import BAND_ROWS, Bands, Panels, kernel_tile, pack_band
from fastml._cpu.target import LANES_64, ROWS
from fastml._cpu.tiles import scatter
from fastml._runtime.compiler import helper, inlined

NOT_CACHED = -1
LANE_NUMBERS = np.arange(float(LANES_64))


class Source(NamedTuple):
    kernel: Kernel
    X: np.ndarray
    diagonal: np.ndarray


class Cache(NamedTuple):
    """Rows are computed `ROWS` at a time, into a ring of slots. Its size changes no result."""

    values: np.ndarray  # [slot, variable]
    slot_of: np.ndarray  # [variable]
    owners: np.ndarray  # [slot]
    unseen: np.ndarray  # [variable]: 0, or -inf once its row has been computed
    next_slot: np.ndarray  # one number
    wanted: np.ndarray  # the rows of the data that go in the band
    band: Bands
    panels: Panels


class Bench(NamedTuple):
    dual: Dual
    epsilon: float
    width: int  # the number of variables, with padding
    residuals: np.ndarray
    rise_offsets: np.ndarray
    fall_offsets: np.ndarray
    diagonal: np.ndarray
    source: Source
    cache: Cache


@inlined
def ceiling(bench: Bench, t: int) -> float:
    """How far a variable can rise at its present slope."""
    return 0.0 if bench.dual.coefs[t] < 0 else bench.dual.upper[t]


@inlined
def floor(bench: Bench, t: int) -> float:
    return 0.0 if bench.dual.coefs[t] > 0 else bench.dual.lower[t]


@inlined
def is_free(bench: Bench, t: int) -> bool:
    return bench.rise_offsets[t] == bench.fall_offsets[t] and bench.dual.coefs[t] != 0


@inlined
def set_coef(bench: Bench, t: int, coef: float) -> None:
    epsilon, bench.dual.coefs[t] = bench.epsilon, coef
    bench.rise_offsets[t] = -np.inf if coef >= bench.dual.upper[t] else epsilon if coef < 0 else -epsilon
    bench.fall_offsets[t] = np.inf if coef <= bench.dual.lower[t] else -epsilon if coef > 0 else epsilon


@inlined
def last_largest(best: Block, starts: Block) -> tuple[float, int]:
    """From each lane's best value and the start of the vector that held it. The last of equals wins, as in libsvm."""
    top = largest(best)
    return top, int(largest(where_less(best, top, -1.0, starts + load(LANE_NUMBERS, (0,)))))


@inlined
def kernel_row(bench: Bench, t: int, level: float, kept: int) -> int:
    """The slot of variable t's row. The slot `kept` stays as it is. `level` is a guess at the intercept."""
    if bench.cache.slot_of[t] == NOT_CACHED:
        _compute_rows(bench, t, level, kept)
    return bench.cache.slot_of[t]


@helper
def _compute_rows(bench: Bench, t: int, level: float, kept: int) -> None:
    """A tile has rows to spare, so fill them with those most likely to be needed next."""
    cache, source, rows = bench.cache, bench.source, bench.dual.rows
    first = cache.next_slot[0]
    if first <= kept < first + ROWS:
        first = (first + ROWS) % len(cache.owners)
    cache.next_slot[0] = (first + ROWS) % len(cache.owners)
    if source.kernel.kind == PRECOMPUTED:
        _claim(cache, first, t)
        for other in range(bench.width):
            cache.values[first, other] = source.X[rows[t], rows[other]] if other < len(rows) else 0.0
        return
    n_panels = bench.width // LANES_64
    for r in range(ROWS):
        start, stop = (r - 1) * n_panels // (ROWS - 1), r * n_panels // (ROWS - 1)
        chosen = _worst_unseen(bench, start * LANES_64, stop * LANES_64, level) if r else t
        _claim(cache, first + r, chosen)
        cache.wanted[r] = rows[t if chosen == NOT_CACHED else chosen]
    pack_band(source.kernel, source.X, cache.wanted, cache.band, 0)
    out = cache.values[first : first + ROWS]
    for panel in range(n_panels):
        scatter(kernel_tile(source.kernel, cache.band, 0, cache.panels, panel), (out, BAND_ROWS, panel * LANES_64))


@inlined
def _claim(cache: Cache, slot: int, t: int) -> None:
    if cache.owners[slot] != NOT_CACHED:
        cache.slot_of[cache.owners[slot]] = NOT_CACHED
    cache.owners[slot] = t
    if t != NOT_CACHED:
        cache.slot_of[t], cache.unseen[t] = slot, -np.inf


@inlined
def _worst_unseen(bench: Bench, start: int, stop: int, level: float) -> int:
    worst, starts = filled(-np.inf), filled(0.0)
    for t in range(start, stop, LANES_64):
        above = load(bench.residuals, (t,)) - level
        violation = max(above + load(bench.rise_offsets, (t,)), (above + load(bench.fall_offsets, (t,))) * -1.0)
        violation = violation + load(bench.cache.unseen, (t,))
        starts, worst = where_less(violation, worst, starts, t), max(violation, worst)
    violation_found, found = last_largest(worst, starts)
    return found if violation_found > -np.inf else NOT_CACHED
