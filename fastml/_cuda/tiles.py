"""The tile: a block sums a *term* over the features, between each row of one strip and each of another.

A few features of both strips at a time are staged in shared memory, feature by feature, and each thread keeps a small
grid of the sums in registers. Neighbours, k-means, SVM kernels and the Fréchet products all run this one loop.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._cuda.language import EDGE, THREADS, Array, barrier, cuda, device, fma, thread

_LARGEST_WHOLE_POWER = 16  # as on the CPU, whose bits these terms give


@device
def dot(total: Any, a: Any, b: Any, _: float) -> Any:
    return fma(a, b, total)


@device
def fused_euclidean(total: float, a: float, b: float, _: float) -> float:
    """It never decides a tie."""
    return fma(a - b, a - b, total)


@device
def euclidean(total: float, a: float, b: float, _: float) -> float:
    return total + (a - b) * (a - b)


@device
def manhattan(total: float, a: float, b: float, _: float) -> float:
    return total + abs(a - b)


@device
def chebyshev(total: float, a: float, b: float, _: float) -> float:
    return max(total, abs(a - b))


@device
def whole_power(total: float, a: float, b: float, p: float) -> float:
    term = gap = abs(a - b)
    for _ in range(1, int(p)):
        term = term * gap
    return total + term


@device
def any_power(total: float, a: float, b: float, p: float) -> float:
    return total + abs(a - b) ** p


def minkowski(p: float) -> Callable:
    named = {1: manhattan, 2: euclidean, math.inf: chebyshev}
    return named.get(p) or (whole_power if p == int(p) <= _LARGEST_WHOLE_POWER else any_power)


class Tile(NamedTuple):
    """`add_up(A, B, p, sums)` fills the thread's grid. Its cell (i, j) is that of `A[row_of(i)]` and `B[column_of(j)]`.

    Strips may be short. The sums beyond their ends then mean nothing. `sharer()` numbers the threads that share a row.
    """

    name: str
    dtype: Any
    grid: tuple[int, int]
    height: int
    width: int
    add_up: Callable
    row_of: Callable
    column_of: Callable
    sharer: Callable


@device
def _sharer() -> int:
    return thread() % EDGE


@functools.cache
def tile_of(term: Callable, dtype: Any = np.float64, n_down: int = 4, n_across: int = 4) -> Tile:
    height, width = EDGE * n_down, EDGE * n_across
    run = 16 // np.dtype(dtype).itemsize  # the values of one load from shared memory
    depth = min(4 * run, THREADS)  # 64 bytes of each row
    left_shape, right_shape = (depth, height + run), (depth, width + run)  # the padding spreads stores over the banks

    @device
    def row_of(i: int) -> int:
        return (i // run * EDGE + thread() // EDGE) * run + i % run

    @device
    def column_of(j: int) -> int:
        return (j // run * EDGE + thread() % EDGE) * run + j % run

    @device
    def stage(X: Array, first: int, staged: Array, count: int) -> None:
        """Past the last feature come zeros, which add nothing to any sum."""
        feature = first + thread() % depth
        for turn in range(count * depth // THREADS):
            row = turn * (THREADS // depth) + thread() // depth
            value = X[min(row, len(X) - 1), min(feature, X.shape[1] - 1)]
            staged[thread() % depth, row] = dtype(value) if feature < X.shape[1] else dtype(0)

    @device
    def add_feature(a: Array, b: Array, p: float, sums: Array) -> None:
        for i in range(n_down):
            for j in range(n_across):
                sums[i, j] = term(sums[i, j], a[row_of(i)], b[column_of(j)], p)

    @device
    def add_up(A: Array, B: Array, p: float, sums: Array) -> None:
        left, right = (
            cuda.shared.array(left_shape, dtype, alignment=16),
            cuda.shared.array(right_shape, dtype, alignment=16),
        )
        for i in range(n_down):
            for j in range(n_across):
                sums[i, j] = 0
        for first in range(0, A.shape[1], depth):
            barrier()
            stage(A, first, left, height)
            stage(B, first, right, width)
            barrier()
            for feature in range(0, min(depth, A.shape[1] - first), 2):  # the compiler would not unroll it
                add_feature(left[feature], right[feature], p, sums)
                add_feature(left[feature + 1], right[feature + 1], p, sums)

    name = f"{term.__name__}_{np.dtype(dtype).name}"
    return Tile(name, dtype, (n_down, n_across), height, width, add_up, row_of, column_of, _sharer)


SIDE = 4 * EDGE  # of a float64 tile
SHEET = SIDE, SIDE + 1  # the shape of a shared array that holds one, and can be read either way with no bank conflict


@functools.cache
def sheet_filler(term: Callable) -> Callable:
    """A function that leaves a float64 tile in a `SHEET`, for the whole block to read."""
    _, _, grid, _, _, add_up, row_of, column_of, _ = tile_of(term)

    @device
    def fill(A: Array, B: Array, p: float, sheet: Array) -> None:
        sums = cuda.local.array(grid, np.float64)
        add_up(A, B, p, sums)
        for i in range(4):
            for j in range(4):
                sheet[row_of(i), column_of(j)] = sums[i, j]
        barrier()

    return fill


@device
def own_cells() -> range:
    """This thread's share of a sheet, with `divmod(cell, SIDE)` as the row and column."""
    return range(thread(), SIDE * SIDE, THREADS)
