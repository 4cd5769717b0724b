"""`_cpu/cholesky.py` for a whole block. Each function ends with a barrier."""

import math

from fastml._cuda.language import THREADS, WARP, WARPS, Array, barrier, device, thread


@device
def _own(start: int, stop: int) -> range:
    return range(start + thread(), stop, THREADS)


@device
def factorise(R: Array, size: int) -> bool:
    for k in range(size):
        pivot = R[k, k]
        barrier()
        if not pivot > 0:
            return False
        for b in _own(k, size):
            R[k, b] /= math.sqrt(pivot)
        barrier()
        for a in range(k + 1 + thread() // WARP, size, WARPS):
            for b in range(a + thread() % WARP, size, WARP):
                R[a, b] -= R[k, a] * R[k, b]
        barrier()
    return True


@device
def solve(R: Array, size: int, right: Array, x: Array) -> None:
    """An unknown is divided by its pivot only at the end of a sweep, which saves a barrier in each step."""
    for a in _own(0, size):
        x[a] = right[a]
    barrier()
    for k in range(size):
        for b in _own(k + 1, size):
            x[b] -= x[k] / R[k, k] * R[k, b]
        barrier()
    _divide(R, size, x)
    for k in range(size - 1, 0, -1):
        for a in _own(0, k):
            x[a] -= x[k] / R[k, k] * R[a, k]
        barrier()
    _divide(R, size, x)


@device
def _divide(R: Array, size: int, x: Array) -> None:
    for a in _own(0, size):
        x[a] /= R[a, a]
    barrier()


@device
def pin(R: Array, size: int, pinned: int, spare: Array) -> None:
    for a in _own(0, size):
        spare[a] = R[pinned, a]
        R[pinned, a] = R[a, pinned] = 1.0 if a == pinned else 0.0
    barrier()
    for k in range(pinned + 1, size):
        radius = math.sqrt(R[k, k] * R[k, k] + spare[k] * spare[k])
        cos, sin = R[k, k] / radius, spare[k] / radius
        for b in _own(k + 1, size):
            R[k, b], spare[b] = cos * R[k, b] + sin * spare[b], cos * spare[b] - sin * R[k, b]
        barrier()
        if thread() == 0:
            R[k, k] = radius
    barrier()
