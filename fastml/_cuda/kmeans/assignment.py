"""Each row's nearest centre. Tiles of codes keep the two lowest bounds, and float64 tiles settle the close calls."""

import numpy as np

from fastml._cuda.codes import CLAMPED, UNDERFLOW, Codes, Frame, error, lower_bound
from fastml._cuda.language import EDGE, Array, across, count_parts, cuda, device, own_jobs, thread
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import batches, xp
from fastml._cuda.neighbors.nearest import exact_nearest
from fastml._cuda.shards import Shard
from fastml._cuda.tiles import dot, tile_of

_, _, _GRID, _HEIGHT, _WIDTH, _add_up, _row_of, _column_of = tile_of(dot, np.float32, 8, 4)
_DOWN, _ACROSS = _GRID
_EDGE_BITS = EDGE.bit_length() - 1
_DOUBTFUL = -1
_INFINITY, _LEAST_SLACK = np.float32(np.inf), np.float32(8 * UNDERFLOW)


def assign(shard: Shard, frame: Frame | None, centres: Array) -> Array:
    _, X, codes = shard
    labels = xp.full(len(X), _DOUBTFUL, np.int32)
    if frame is not None and codes is not None:
        width = xp.full(1, 2.1 * error(X.shape[1]), np.float32)
        _assign(-(-len(X) // _HEIGHT), codes, frame.encode(centres), width, labels)
    doubtful = xp.flatnonzero(labels == _DOUBTFUL)
    for span in batches(len(doubtful), 8 * X.shape[1] + 128, "One row"):
        rows = doubtful[span]
        labels[rows] = exact_nearest(centres, X[rows], xp.full(len(rows), -1, np.int64), 1, 2).rows[0]
    return labels


@device
def _merged(best: float, label: int, second: float, rival: float, rival_label: int) -> tuple[float, int, float]:
    return min(best, rival), rival_label if rival < best else label, min(second, max(best, rival))


def assign_by_codes(rows: Codes, centres: Codes, width: Array, labels: Array) -> None:
    """`width` is that of the interval that holds a distance, as a share of the two floors."""
    sums, row_floors = cuda.local.array(_GRID, np.float32), cuda.local.array(_DOWN, np.float32)
    best, label, second = (
        cuda.local.array(_DOWN, np.float32),
        cuda.local.array(_DOWN, np.int32),
        cuda.local.array(_DOWN, np.float32),
    )
    for job in own_jobs(count_parts(len(labels), _HEIGHT)):
        top = job * _HEIGHT
        for i in range(_DOWN):
            best[i], label[i], second[i] = _INFINITY, 0, _INFINITY
            row_floors[i] = rows.floors[min(top + _row_of(i), len(labels) - 1)]
        for left in range(0, len(centres.floors), _WIDTH):
            _add_up(rows.values[top : top + _HEIGHT], centres.values[left : left + _WIDTH], 2.0, sums)
            for j in range(_ACROSS):
                centre = left + _column_of(j)
                floor = centres.floors[centre] if centre < len(centres.floors) else _INFINITY
                for i in range(_DOWN):
                    bound = lower_bound(sums[i, j], row_floors[i], floor)
                    best[i], label[i], second[i] = _merged(best[i], label[i], second[i], bound, np.int32(centre))
        for bit in range(_EDGE_BITS):  # the threads of a row lie in one warp
            for i in range(_DOWN):
                runner_up = min(second[i], across(second[i], 1 << bit))
                rival, rival_label = across(best[i], 1 << bit), across(label[i], 1 << bit)
                best[i], label[i], second[i] = _merged(best[i], label[i], runner_up, rival, rival_label)
        for i in range(_DOWN):
            floors = row_floors[i] + centres.floors[label[i]]
            is_clear = floors < CLAMPED and best[i] + width[0] * floors + _LEAST_SLACK < second[i]
            if is_clear and thread() % EDGE == 0 and top + _row_of(i) < len(labels):
                labels[top + _row_of(i)] = label[i]


_assign = Kernel(assign_by_codes, least_resident=2)
