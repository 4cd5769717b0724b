"""Newton's step for all the free variables at once, which does what would take SMO millions on unscaled data.

One of them, the *anchor*, takes up the others' changes, so that their sum holds. The step stops wherever a variable
meets a bound, pins it there, and goes on with the rest. A tiny ridge makes the flat directions of a singular kernel
into very long steps, which thus end at a bound.
"""

import math

import numpy as np

from fastml._cpu.svm.bench import NOT_CACHED, Bench, ceiling, floor, is_free, kernel_row, set_coef
from fastml._runtime.compiler import helper, inlined, reordered

_RIDGE = 2.0**-44  # relative to the diagonal, and above its rounding


@inlined
def face_cost(n_free: int, cost_of_step: int) -> int:
    """In the time that SMO takes to scan one variable."""
    return n_free * n_free * n_free // 8 + (2 * n_free + 10) * cost_of_step


@helper
def cross_face(
    bench: Bench, free: np.ndarray, factor: np.ndarray, vectors: np.ndarray, level: float
) -> tuple[int, int]:
    """Return how many variables are still free, and the cost."""
    coefs, size, roomiest, most_room = bench.dual.coefs, 0, 0, 0.0
    for t in range(len(coefs)):
        if is_free(bench, t):
            room = min(ceiling(bench, t) - coefs[t], coefs[t] - floor(bench, t))
            if room > most_room:
                roomiest, most_room = size, room
            free[size], size = t, size + 1
    size -= 1
    free[roomiest], free[size] = free[size], free[roomiest]
    anchor, slopes, step, reached, to_anchor = free[size], vectors[0], vectors[1], vectors[2], vectors[3]

    row = bench.cache.values[kernel_row(bench, anchor, level, NOT_CACHED)]
    for a in range(size + 1):
        to_anchor[a], reached[a] = row[free[a]], coefs[free[a]]
    for a in range(size):
        t = free[a]
        row = bench.cache.values[kernel_row(bench, t, level, NOT_CACHED)]
        for b in range(a, size):
            factor[a, b] = (row[free[b]] - to_anchor[b]) - (to_anchor[a] - to_anchor[size])
        factor[a, a] += _RIDGE * (abs(row[t]) + abs(to_anchor[size]))
        slopes[a] = (bench.residuals[t] + bench.rise_offsets[t]) - (
            bench.residuals[anchor] + bench.rise_offsets[anchor]
        )

    n_pinned = 0
    if _factorise(factor, size):
        while n_pinned < size:
            _solve(factor, size, slopes, step)
            length, blocker = _walk(bench, free, size, step, reached)
            if blocker >= size:
                break
            for a in range(size):
                slopes[a] *= 1 - length
            slopes[blocker], n_pinned = 0.0, n_pinned + 1
            _pin(factor, size, blocker, step)

    n_free = 0
    for a in range(size + 1):
        t = free[a]
        row, drop = bench.cache.values[kernel_row(bench, t, level, NOT_CACHED)], coefs[t] - reached[a]
        for other in range(bench.width):
            bench.residuals[other] += drop * row[other]
        set_coef(bench, t, reached[a])
        n_free += is_free(bench, t)
    return n_free, face_cost(size, len(coefs)) + n_pinned * size * size


@helper
def _walk(bench: Bench, free: np.ndarray, size: int, step: np.ndarray, reached: np.ndarray) -> tuple[float, int]:
    """Take as much of the step as the bounds allow. Return that share, and who blocked it, or `size + 1`."""
    step[size] = 0.0
    for a in range(size):
        step[size] -= step[a]
    length, blocker, wall = 1.0, size + 1, 0.0
    for a in range(size + 1):
        limit = ceiling(bench, free[a]) if step[a] > 0 else floor(bench, free[a])
        if not abs(step[a]) < np.inf:
            return 0.0, size + 1
        if length * abs(step[a]) > abs(limit - reached[a]):
            length, blocker, wall = (limit - reached[a]) / step[a], a, limit
    for a in range(size + 1):
        within = min(max(reached[a] + length * step[a], floor(bench, free[a])), ceiling(bench, free[a]))
        reached[a] = wall if a == blocker else within
    return length, blocker


@helper
def _factorise(R: np.ndarray, size: int) -> bool:
    """Cholesky's RᵀR, in the upper triangle. It fails where the kernel is not definite."""
    for k in range(size):
        row = R[k, k:size]
        for j in range(k):
            _subtract(row, R[j, k], R[j, k:size])
        if not row[0] > 0:
            return False
        shrink = 1 / math.sqrt(row[0])
        for b in range(len(row)):
            row[b] *= shrink
    return True


@helper
def _solve(R: np.ndarray, size: int, right: np.ndarray, x: np.ndarray) -> None:
    for a in range(size):
        x[a] = right[a]
    for k in range(size):
        x[k] /= R[k, k]
        _subtract(x[k + 1 : size], x[k], R[k, k + 1 : size])
    for k in range(size - 1, -1, -1):
        x[k] = (x[k] - _dot(R[k, k + 1 : size], x[k + 1 : size])) / R[k, k]


@helper
def _pin(R: np.ndarray, size: int, pinned: int, spare: np.ndarray) -> None:
    """Make its row and column those of the identity, by rotating its row into the later ones."""
    for a in range(size):
        spare[a] = R[pinned, a]
        R[pinned, a] = R[a, pinned] = 0.0
    R[pinned, pinned] = 1.0
    for k in range(pinned + 1, size):
        radius = math.sqrt(R[k, k] * R[k, k] + spare[k] * spare[k])
        cos, sin, row = R[k, k] / radius, spare[k] / radius, R[k]
        for b in range(k, size):
            row[b], spare[b] = cos * row[b] + sin * spare[b], cos * spare[b] - sin * row[b]


@helper
def _subtract(total: np.ndarray, factor: float, x: np.ndarray) -> None:
    for a in range(len(total)):
        total[a] -= factor * x[a]


@reordered
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for a in range(len(x)):
        total += x[a] * y[a]
    return total
