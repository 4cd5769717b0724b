"""Each row's nearest centre. Tiles of codes keep the two lowest bounds, and float64 tiles settle the close calls."""

import functools

import numpy as np

from fastml._cuda import tensor_cores
from fastml._cuda.codes import CLAMPED, UNDERFLOW, Codes, Frame, partial_bound
from fastml._cuda.language import THREADS, Array, barrier, count_parts, cuda, device, own_jobs, thread
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import batches, xp
from fastml._cuda.neighbors.nearest import exact_nearest
from fastml._cuda.shards import Shard
from fastml._cuda.tiles import Tile, dot, tile_of

_CODE_TILE = tile_of(dot, np.float32, 8, 4)
_DOUBTFUL = -1
_INFINITY, _LEAST_SLACK = np.float32(np.inf), np.float32(8 * UNDERFLOW)


def assign(shard: Shard, frame: Frame | None, centres: Array) -> Array:
    _, X, codes = shard
    labels = xp.full(len(X), _DOUBTFUL, np.int32)
    if frame is not None:
        tile, spread = tensor_cores.TILE if frame.is_split else _CODE_TILE, xp.full(1, 2.1 * frame.error, np.float32)
        _assigner(tile)(-(-len(X) // tile.height), codes, frame.encode(centres), spread, labels)
    doubtful = xp.flatnonzero(labels == _DOUBTFUL)
    for span in batches(len(doubtful), 8 * X.shape[1] + 128, "One row"):
        rows = doubtful[span]
        labels[rows] = exact_nearest(centres, X[rows], xp.full(len(rows), -1, np.int64), 1, 2).rows[0]
    return labels


@device
def _merged(best: float, label: int, second: float, rival: float, rival_label: int) -> tuple[float, int, float]:
    return min(best, rival), rival_label if rival < best else label, min(second, max(best, rival))


@functools.cache
def _assigner(tile: Tile) -> Kernel:
    name, _, grid, height, width, add_up, row_of, column_of, sharer = tile
    n_down, n_across = grid
    n_sharers = width // n_across
    board = n_sharers, height

    def assign_by(rows: Codes, centres: Codes, spread: Array, labels: Array) -> None:
        """`spread` is the width of the interval that holds a distance, as a share of the two floors."""
        sums, bests = cuda.local.array(grid, np.float32), cuda.shared.array(board, np.float32)
        leaders, seconds = cuda.shared.array(board, np.int32), cuda.shared.array(board, np.float32)
        for job in own_jobs(count_parts(len(labels), height)):
            top = job * height
            barrier()
            for i in range(n_down):
                cell = sharer(), row_of(i)
                bests[cell], leaders[cell], seconds[cell] = _INFINITY, 0, _INFINITY
            for left in range(0, len(centres.floors), width):
                add_up(rows.values[top : top + height], centres.values[left : left + width], 2.0, sums)
                for j in range(n_across):
                    centre = left + column_of(j)
                    floor = centres.floors[centre] if centre < len(centres.floors) else _INFINITY
                    for i in range(n_down):
                        sums[i, j] = partial_bound(sums[i, j], floor)
                for i in range(n_down):
                    cell = sharer(), row_of(i)
                    best, place, second = bests[cell], np.int32(-1), seconds[cell]
                    for j in range(n_across):
                        best, place, second = _merged(best, place, second, sums[i, j], np.int32(j))
                    bests[cell], seconds[cell] = best, second
                    if place >= 0:
                        leaders[cell] = left + column_of(place)
            barrier()
            for r in range(thread(), min(height, len(labels) - top), THREADS):
                best, label, second = bests[0, r], leaders[0, r], seconds[0, r]
                for other in range(1, n_sharers):
                    second = min(second, seconds[other, r])
                    best, label, second = _merged(best, label, second, bests[other, r], leaders[other, r])
                floors = rows.floors[top + r] + centres.floors[label]
                if floors < CLAMPED and best + spread[0] * floors + _LEAST_SLACK < second:
                    labels[top + r] = label

    return Kernel(assign_by, name, least_resident=2)
