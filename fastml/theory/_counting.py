"""The dichotomies of given points."""

import itertools
import operator
from typing import Any

import numpy as np

from fastml.theory import _halfspaces
from fastml.theory._growth import growth_function, vc_dimension
from fastml.theory._points import as_integers, checked_points, ranks_of

_MOST_BOXES = 30_000_000
_BOXES_PER_SET = 40  # more than is usual, so that a hopeless count is refused an axis early


def count_dichotomies(points: Any, hypotheses: str) -> int:
    """In how many ways the hypotheses can label these points, exactly.

    `points` is a vector or [point, coordinate], of integers, floats, `Fraction`s or `Decimal`s.
    """
    table = checked_points(points)
    vc_dimension(hypotheses, table.shape[1])
    ranks, firsts = np.unique(ranks_of(table), axis=0, return_index=True)
    if table.shape[1] == 1:
        return growth_function(hypotheses, len(ranks))
    if hypotheses == "halfspaces":
        return _halfspaces.count(as_integers(table[firsts]))
    return 1 << len(ranks) if _each_sticks_out(ranks) else _count_boxes(ranks)


def shatters(points: Any, hypotheses: str) -> bool:
    """Whether the hypotheses can label these points in every way. They cannot if a point is repeated."""
    table = checked_points(points)
    if len(table) > vc_dimension(hypotheses, table.shape[1]):
        return False
    if hypotheses == "halfspaces":
        return _halfspaces.are_independent(as_integers(table))
    return len(table) == 1 or _each_sticks_out(ranks_of(table))


def _each_sticks_out(ranks: np.ndarray) -> bool:
    """Of the box round the others."""
    ends = np.hstack([ranks == 0, ranks == ranks.max(axis=0)])
    return bool(ends[:, ends.sum(axis=0) == 1].any(axis=1).all())


def _count_boxes(ranks: np.ndarray) -> int:
    """A set of points is the bits of an integer, and a box is the points within a slab on every axis."""
    sets, sizes = {(1 << len(ranks)) - 1}, (ranks.max(axis=0) + 1).tolist()
    n_slabs, n_boxes = [size * (size + 1) // 2 for size in sizes], 0
    for column, own, following in zip(ranks.T, n_slabs, [*n_slabs[1:], 0], strict=True):
        n_boxes += (cost := len(sets) * own * (1 + len(ranks) // 200))
        if max(n_boxes, cost * following // _BOXES_PER_SET) > _MOST_BOXES:
            raise ValueError(f"These {len(ranks):,} points take more than the limit of {_MOST_BOXES:,} boxes to try.")
        below = [
            int.from_bytes(np.packbits(column < cut, bitorder="little"), "little") for cut in range(column.max() + 2)
        ]
        slabs = list(itertools.starmap(operator.xor, itertools.combinations(below, 2)))
        sets = {inside & slab for inside in sets for slab in slabs}
    return len(sets | {0})
