"""The engine: `ROWS` rows of one matrix against a packed panel of another, summed in registers.

A *panel* holds a few rows, one in each lane, as `panel[step, lane]`. A *step* is one feature of floats, or
four bytes of integer codes. At each step the tile loads one row of the panel and broadcasts one value
from each of its own rows, so every load feeds several sums. Its own rows are named by index and are never
copied: a search can hand it just the rows that have survived so far.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._cpu.norms import accumulate
from fastml._cpu.simd import (
    Block,
    load,
    multiply_add,
    pack_squares,
    prefetch,
    row_by_row,
    spread,
    store,
    widen,
    zero_sums,
)
from fastml._cpu.target import LANES_64, ROW_BYTES, ROW_REGISTERS, ROWS
from fastml._runtime.compiler import helper, inlined
from fastml._runtime.tasks import Task, count_chunks

TILE_ROWS = tuple(range(ROWS))
LANE_NUMBERS = np.arange(float(LANES_64))
CACHE_LINE = 64
_MOST_BYTES_AHEAD = 512
_ROWS_AHEAD = 6
_VALUES_PER_CHUNK = 1 << 16


@inlined
def tile(norm: Any, matrix: np.ndarray, rows: tuple, panel: np.ndarray) -> Block:
    """Lane l of row r is the reduced distance from `matrix[rows[r]]` to the panel's l-th row."""
    total = zero_sums(rows, panel)
    for step in range(len(panel)):
        total = _add_step(total, (norm, matrix, rows, step, panel))
    return widen(total)


@row_by_row
@inlined
def _add_step(total: Block, r: int, shared: tuple) -> Block:
    norm, matrix, rows, step, panel = shared
    return accumulate(norm, total, spread(matrix, rows[r], step, panel), load(panel, (step, 0)))


@row_by_row
@inlined
def add_outer(total: Block, r: int, shared: tuple) -> Block:
    """`add_outer(total, (matrix, row, column, lanes))` adds `matrix[row, column + r] * lanes` to each row r."""
    matrix, row, column, lanes = shared
    return multiply_add(spread(matrix, row, column + r, matrix), lanes, total)


@row_by_row
@inlined
def scatter(row: Block, r: int, shared: tuple) -> None:
    """`scatter(block, (out, rows, column))` writes each row of the block to its own of `out[rows]`."""
    out, rows, column = shared
    store(out, (rows[r], column), row)


@inlined
def prefetch_listed(matrix: np.ndarray, rows: np.ndarray, position: int, count: int) -> None:
    """While a loop is at `position` in a list of `count` rows, fetch one that it will reach soon."""
    if position + _ROWS_AHEAD < count:
        prefetch_row(matrix, rows[position + _ROWS_AHEAD])


@inlined
def prefetch_row(matrix: np.ndarray, row: int) -> None:
    """Fetch the start of a row. The CPU follows a longer one by itself."""
    for offset in range(0, min(matrix.strides[0], _MOST_BYTES_AHEAD) + CACHE_LINE, CACHE_LINE):
        prefetch(matrix, row * matrix.strides[0] + offset)


@inlined
def prefetch_part(panels: np.ndarray, panel: int, part: int, n_parts: int) -> None:
    """Fetch a share of a panel that is wanted soon. All of it at once would stall the tile."""
    lines = panels.strides[0] // (CACHE_LINE * n_parts) + 1
    for line in range(part * lines, (part + 1) * lines):
        prefetch(panels, panel * panels.strides[0] + line * CACHE_LINE)


@inlined
def features_per_step(itemsize: int) -> int:
    return 4 // itemsize if itemsize < 4 else 1


@helper
def pack(matrix: np.ndarray, rows: np.ndarray, start: int, panel: np.ndarray) -> None:
    """Put `rows[start:]` in the panel's lanes. If they run out, the last fills the rest."""
    per_step = features_per_step(panel.itemsize)
    lanes = ROW_BYTES // panel.itemsize // per_step
    side, n_steps = lanes // ROW_REGISTERS, len(panel)
    if n_steps >= side:
        for lane in range(0, lanes, side):
            pack_squares(matrix, rows, start + lane, panel, lane)
        return
    for step in range(n_steps):
        for lane in range(lanes):
            row = rows[min(start + lane, len(rows) - 1)]
            for part in range(per_step):
                panel[step, per_step * lane + part] = matrix[row, per_step * step + part]


def packed(matrix: np.ndarray, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """`matrix[rows]` as panels of `dtype`."""
    itemsize = np.dtype(dtype).itemsize
    span = features_per_step(itemsize)
    width = ROW_BYTES // itemsize
    lanes = width // span
    panels = aligned_empty((count_chunks(len(rows), lanes), matrix.shape[1] // span, width), dtype)
    per_chunk = rows_per_chunk(lanes * matrix.shape[1])
    _pack_panels(count_chunks(len(panels), per_chunk), per_chunk, lanes, frozen(matrix), rows, panels)
    return panels


@Task
def _pack_panels(
    chunk: int, per_chunk: int, lanes: int, matrix: np.ndarray, rows: np.ndarray, panels: np.ndarray
) -> None:
    start, stop = chunk_range(chunk, per_chunk, len(panels))
    for panel in range(start, stop):
        pack(matrix, rows, panel * lanes, panels[panel])


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """NumPy aligns to 16 bytes, and a load that straddles two cache lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view: kernels cannot write to it, and compile once whether or not the caller's array is."""
    view = array.view()
    view.flags.writeable = False
    return view


def rows_per_chunk(n_features: int) -> int:
    """How many rows make a chunk worth handing to a thread, in a plain pass over a matrix."""
    return max(1, _VALUES_PER_CHUNK // n_features)


@helper
def chunk_range(chunk: int, size: int, n_items: int) -> tuple[int, int]:
    return chunk * size, min((chunk + 1) * size, n_items)


@helper
def first_lanes(count: int) -> int:
    """A bit for each of the first `count` lanes, of at most 64."""
    return (1 << count) - 1 if count < 64 else -1
