"""Newton's step for many free variables at once, which does what would take SMO millions on unscaled data.

One of them, the *anchor*, takes up the others' changes, so that their sum holds. The step stops wherever a variable
meets a bound, pins it there, and goes on with the rest. A tiny ridge makes the flat directions of a singular kernel
into very long steps, which thus end at a bound.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._cpu.svm.bench import NOT_CACHED, Bench, ceiling, floor, is_free, kernel_row, set_coef
from fastml._runtime.compiler import helper, inlined, reordered

_RIDGE = 2.0**-44  # relative to the diagonal, and above its rounding


class Workspace(NamedTuple):
    free: np.ndarray  # the variables that take part, with the anchor last
    slopes: np.ndarray
    step: np.ndarray
    reached: np.ndarray  # their coefficients so far
    factor: np.ndarray


@inlined
def face_cost(size: int, n_variables: int) -> int:
    """In the time that SMO takes to scan one variable."""
    return size * size * (size + 100) // 8 + (size // 2 + 4) * n_variables


@helper
def cross_face(bench: Bench, space: Workspace, most: int, start: int, level: float) -> tuple[int, float]:
    """Move up to `most` free variables, from `start` on. Return how many met a bound, and the objective's gain."""
    size = _choose(bench, space.free, most, start)
    _state_problem(bench, space, size, level)
    if not _factorise(space.factor, size):
        return 0, 0.0
    for _ in range(size):
        _solve(space.factor, size, space.slopes, space.step)
        length, blocker = _walk(bench, space.free, size, space.step, space.reached)
        if blocker >= size:
            break
        for a in range(size):
            space.slopes[a] *= 1 - length
        space.slopes[blocker] = 0.0
        _pin(space.factor, size, blocker, space.step)
    return _arrive(bench, space, size, level)


@helper
def _choose(bench: Bench, free: np.ndarray, most: int, start: int) -> int:
    """List the variables, and return the anchor's place. It is the one furthest from a bound."""
    coefs, count, roomiest, most_room = bench.dual.coefs, 0, 0, 0.0
    for turn in range(start, start + len(coefs)):
        t = turn if turn < len(coefs) else turn - len(coefs)
        if is_free(bench, t) and count < most:
            room = min(ceiling(bench, t) - coefs[t], coefs[t] - floor(bench, t))
            if room > most_room:
                roomiest, most_room = count, room
            free[count], count = t, count + 1
    free[roomiest], free[count - 1] = free[count - 1], free[roomiest]
    return count - 1


@helper
def _state_problem(bench: Bench, space: Workspace, size: int, level: float) -> None:
    """The slopes and curvatures of moving each variable against the anchor."""
    free, to_anchor = space.free, space.step
    for a in range(size, -1, -1):
        t = free[a]
        row = bench.cache.values[kernel_row(bench, t, level, NOT_CACHED)]
        space.reached[a], space.slopes[a] = bench.dual.coefs[t], bench.residuals[t] + bench.rise_offsets[t]
        to_anchor[a] = row[free[size]]
        if a < size:
            for b in range(a, size):
                space.factor[a, b] = (row[free[b]] - to_anchor[b]) - (to_anchor[a] - to_anchor[size])
            space.factor[a, a] += _RIDGE * (abs(row[t]) + abs(to_anchor[size]))
            space.slopes[a] -= space.slopes[size]


@helper
def _arrive(bench: Bench, space: Workspace, size: int, level: float) -> tuple[int, float]:
    coefs, n_pinned, gain = bench.dual.coefs, 0, 0.0
    for a in range(size + 1):
        t = space.free[a]
        row, rise = bench.cache.values[kernel_row(bench, t, level, NOT_CACHED)], space.reached[a] - coefs[t]
        gain += rise * (bench.residuals[t] + bench.rise_offsets[t] - rise * row[t] / 2)
        _subtract(bench.residuals[: bench.width], rise, row)
        set_coef(bench, t, space.reached[a])
        n_pinned += not is_free(bench, t)
    return n_pinned, gain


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
