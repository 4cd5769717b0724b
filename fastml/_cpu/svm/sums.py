"""Sums of kernel values times coefficients, which both update the residuals and predict. No value is stored."""

from typing import NamedTuple

import numpy as np

from fastml._backends import Kernel
from fastml._cpu.simd import aligned_scratch, filled, load, multiply_add, store
from fastml._cpu.svm.values import Bands, Panels, empty_bands, kernel_tile, pack_band, pack_panel
from fastml._cpu.target import LANES_64, ROWS
from fastml._cpu.tiles import chunk_range, frozen, rows_per_chunk
from fastml._runtime.compiler import reordered
from fastml._runtime.tasks import Task, count_chunks

_STRIP_BYTES = 1 << 18  # of panels, which stay in L2 while the bands stream past
_MOST_ROWS_IN_A_STRIP = 128
_PRODUCTS_PER_CHUNK = 1 << 21
_PRODUCTS_PER_FUNCTION = 20  # what an exponential costs


class Terms(NamedTuple):
    """The vectors in a sum."""

    kernel: Kernel
    bands: Bands
    coefs: np.ndarray  # [band, k, row]
    outputs: np.ndarray  # [band, k]: the sum that each coefficient adds to


def terms_of(kernel: Kernel, X: np.ndarray, rows: np.ndarray, coefs: np.ndarray, outputs: np.ndarray) -> Terms:
    """`rows` are [band, row]."""
    bands, per_chunk = empty_bands(len(rows), X.shape[1]), rows_per_chunk(ROWS * X.shape[1])
    _pack_bands(count_chunks(len(rows), per_chunk), per_chunk, kernel, frozen(X), rows, bands)
    return Terms(kernel, bands, coefs, outputs)


@Task
def _pack_bands(chunk: int, per_chunk: int, kernel: Kernel, X: np.ndarray, rows: np.ndarray, bands: Bands) -> None:
    start, stop = chunk_range(chunk, per_chunk, len(rows))
    for band in range(start, stop):
        pack_band(kernel, X, rows[band], bands, band)


def add_up(terms: Terms, X: np.ndarray, rows: np.ndarray, n_outputs: int) -> np.ndarray:
    """[output, row]."""
    n_panels = count_chunks(len(rows), LANES_64)
    strip = max(1, min(_STRIP_BYTES // (8 * X.shape[1]), _MOST_ROWS_IN_A_STRIP, len(rows) // 8) // LANES_64)
    products = strip * LANES_64 * ROWS * len(terms.coefs) * (X.shape[1] + _PRODUCTS_PER_FUNCTION)
    per_chunk = strip * count_chunks(_PRODUCTS_PER_CHUNK, products + 1)
    sums = np.empty((n_outputs, n_panels * LANES_64))
    _add_up(count_chunks(n_panels, per_chunk), per_chunk, strip, terms, frozen(X), rows, sums)
    return sums[:, : len(rows)]


@Task
def _add_up(
    chunk: int, per_chunk: int, strip: int, terms: Terms, X: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    start, stop = chunk_range(chunk, per_chunk, sums.shape[1] // LANES_64)
    panels = Panels(aligned_scratch((strip, X.shape[1], LANES_64)), np.empty((strip, LANES_64), np.float64))
    totals, values = aligned_scratch((strip, len(sums), LANES_64)), aligned_scratch((1, ROWS, LANES_64))[0]
    for first in range(start, stop, strip):
        count = min(strip, stop - first)
        for panel in range(count):
            pack_panel(terms.kernel, X, rows, (first + panel) * LANES_64, panels, panel)
            for output in range(len(sums)):
                store(totals, (panel, output, 0), filled(0.0))
        for band in range(len(terms.coefs)):
            for panel in range(count):
                store(values, (0, 0), kernel_tile(terms.kernel, terms.bands, band, panels, panel))
                for k in range(terms.coefs.shape[1]):
                    total = load(totals, (panel, terms.outputs[band, k], 0))
                    for r in range(ROWS):
                        total = multiply_add(load(values, (r, 0)), terms.coefs[band, k, r], total)
                    store(totals, (panel, terms.outputs[band, k], 0), total)
        for panel in range(count):
            for output in range(len(sums)):
                store(sums, (output, (first + panel) * LANES_64), load(totals, (panel, output, 0)))


@Task
def add_up_stored(chunk: int, size: int, K: np.ndarray, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray, sums: np.ndarray) -> None:
    """`sums += coefs @ K[columns][:, rows]`."""
    start, stop = chunk_range(chunk, size, len(rows))
    for k in range(len(columns)):
        for t in range(start, stop):
            sums[t] += coefs[k] * K[columns[k], rows[t]]


@Task
def add_up_linear(chunk: int, size: int, X: np.ndarray, rows: np.ndarray, centre: np.ndarray, normal: np.ndarray, sums: np.ndarray) -> None:
    """`sums += (X[rows] - centre) @ normal`."""
    start, stop = chunk_range(chunk, size, len(rows))
    for t in range(start, stop):
        sums[t] += _centred_dot(X[rows[t]], centre, normal)


@reordered
def _centred_dot(x: np.ndarray, centre: np.ndarray, normal: np.ndarray) -> float:
    total = 0.0
    for feature in range(len(x)):
        total += (x[feature] - centre[feature]) * normal[feature]
    return total
