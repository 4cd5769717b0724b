"""The dichotomies of halfspaces, in exact integers.

Each point is a vector, and so a hyperplane in the space of weights. A dichotomy is a region between those hyperplanes.
A new one adds as many regions as the earlier ones cut it into (Zaslavsky, 1975), which is the same problem in one
dimension fewer.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

Vector = tuple[int, ...]
_PRIME = 2**31 - 1
MOST_STEPS = 3_000_000


def count(vectors: list[Vector]) -> int:
    if _are_surely_independent(vectors):
        return 1 << len(vectors)
    axes = list(_pivots(vectors))
    return _regions(_directions(tuple(vector[axis] for axis in axes) for vector in vectors))


def are_independent(vectors: list[Vector]) -> bool:
    return _are_surely_independent(vectors) or sum(1 for _ in _pivots(vectors, only_rank=True)) == len(vectors)


def _are_surely_independent(vectors: list[Vector]) -> bool:
    """As they are if their remainders are, which takes no long integers to find."""
    if len(vectors) > len(vectors[0]):
        return False
    rows = np.array([[each % _PRIME for each in vector] for vector in vectors], np.int64)
    while len(rows) and rows[0].any():
        axis = rows[0].argmax()
        rows = (rows[1:] * rows[0, axis] - np.outer(rows[1:, axis], rows[0])) % _PRIME
    return not len(rows)


def _pivots(vectors: list[Vector], only_rank: bool = False) -> Iterator[int]:
    """Axes that span as much as all of them do. It refuses as soon as they are too many."""
    axes, rest, n_steps = list(range(len(vectors[0]))), _directions(vectors), 0
    while rest:
        rank = len(vectors[0]) - len(axes) + 1
        n_steps += (
            len(rest) * len(axes) * rank // 10 if only_rank else math.comb(len(vectors), rank - 1) * max(1, rank // 3)
        )
        if n_steps > MOST_STEPS:
            raise ValueError(
                f"{len(vectors):,} points that span {rank - 1} or more dimensions take more than the limit of "
                f"{MOST_STEPS:,} steps. In general position, their count is that of growth_function."
            )
        yield axes.pop(_pivot(rest[0]))
        rest = _seen_along(rest[0], rest[1:])


def _pivot(vector: Vector) -> int:
    return next(axis for axis, each in enumerate(vector) if each)


def _directions(vectors: Iterable[Vector]) -> list[Vector]:
    """The distinct lines that they span."""
    lines: dict[Vector, None] = {}
    for vector in vectors:
        if divisor := math.gcd(*vector):
            divisor = divisor if vector > (0,) * len(vector) else -divisor
            lines[tuple([each // divisor for each in vector])] = None
    return list(lines)


def _seen_along(line: Vector, vectors: list[Vector]) -> list[Vector]:
    pivot = _pivot(line)
    size, others = line[pivot], [(axis, each) for axis, each in enumerate(line) if axis != pivot]
    return _directions(
        tuple([size * vector[axis] - vector[pivot] * each for axis, each in others]) for vector in vectors
    )


def _regions(lines: list[Vector]) -> int:
    if len(lines) <= 2 or len(lines[0]) == 2:
        return 2 * len(lines) or 1
    return 1 + sum(_regions(_seen_along(line, lines[:i])) for i, line in enumerate(lines))
