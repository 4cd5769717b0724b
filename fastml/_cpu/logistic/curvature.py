"""Sums over the rows, weighted by their curvature: the parts of the Hessian that the preconditioners are made of."""

from typing import NamedTuple

import numpy as np

from fastml._backends import REST
from fastml._cpu.logistic.rows import Rows, add_gram, add_moments, scaled_square
from fastml._cpu.simd import zeroed_scratch
from fastml._cpu.tiles import chunk_range
from fastml._runtime.tasks import Task

_ROWS_PER_BLOCK = 64


class Sampling(NamedTuple):
    """A row is taken whenever the running sum of curvature times reach passes a multiple of the pair's stride."""

    pairs: np.ndarray
    strides: np.ndarray  # or 0, to take every row
    reaches: np.ndarray  # [row]: how unusual it is
    weights: np.ndarray
    chances: np.ndarray  # [class, row]


@Task
def sum_grams(chunk: int, size: int, rows: Rows, sampling: Sampling, block_width: int, grams: np.ndarray) -> None:
    """`grams` are [part of the rows, pair], and only their upper triangles count."""
    part, pair = chunk // len(sampling.pairs), chunk % len(sampling.pairs)
    start, stop = chunk_range(part, size, len(sampling.reaches))
    first, second, stride = sampling.pairs[pair, 0], sampling.pairs[pair, 1], sampling.strides[pair]
    block, weights = zeroed_scratch((_ROWS_PER_BLOCK, block_width)), zeroed_scratch((_ROWS_PER_BLOCK,))
    taken, count, credit = np.empty(_ROWS_PER_BLOCK, np.int64), 0, stride / 2
    for row in range(start, stop):
        curvature = sampling.weights[row]
        if first != REST:
            chance = sampling.chances[first, row]
            curvature *= chance * (1 - chance if second == REST else sampling.chances[second, row])
        credit += min(curvature * sampling.reaches[row], stride)
        if credit >= stride and curvature > 0:
            taken[count], weights[count] = row, max(curvature, stride / sampling.reaches[row])
            count, credit = count + 1, credit - stride
        if count == _ROWS_PER_BLOCK or row == stop - 1:
            add_gram(rows, taken[:count], weights, block, grams[part, pair])
            count = 0


@Task
def sum_moments(chunk: int, size: int, rows: Rows, weights: np.ndarray, moments: np.ndarray) -> None:
    start, stop = chunk_range(chunk, size, len(weights))
    for row in range(start, stop):
        add_moments(rows, row, weights[row], moments[chunk, 0], moments[chunk, 1])


@Task
def find_reaches(chunk: int, size: int, rows: Rows, scales: np.ndarray, reaches: np.ndarray) -> None:
    start, stop = chunk_range(chunk, size, len(reaches))
    for row in range(start, stop):
        reaches[row] = 1 + scaled_square(rows, row, scales)
