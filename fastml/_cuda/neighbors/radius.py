"""Every row within each query's reach. Float64 tiles list the pairs as they find them, and a sort orders them."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._cuda.language import Array, count_parts, cuda, own_jobs
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import download, free_bytes, how_many, require, xp
from fastml._cuda.tiles import SHEET, SIDE, minkowski, own_cells, sheet_filler

_BYTES_PER_PAIR = 96  # with the sort's
_EXPECTED_PER_QUERY = 256


class Pairs(NamedTuple):
    queries: Array
    rows: Array
    distances: Array


def within(X: Array, queries: Array, own_rows: Array, reach: Array, p: float, by_distance: bool) -> Pairs:
    """On the host, in order of query."""
    room = how_many(len(queries) * min(len(X), _EXPECTED_PER_QUERY), _BYTES_PER_PAIR, "A search")
    count, pairs = _list(X, queries, own_rows, reach, p, room)
    if count > room:
        del pairs
        if count * _BYTES_PER_PAIR > free_bytes() and len(queries) > 1:
            half = len(queries) // 2
            a, b = (within(X, queries[s], own_rows[s], reach[s], p, by_distance) for s in np.s_[:half, half:])
            return Pairs(*map(np.concatenate, zip(a, b._replace(queries=b.queries + half), strict=True)))
        require(count * _BYTES_PER_PAIR, "One query's list of neighbours")
        count, pairs = _list(X, queries, own_rows, reach, p, count)
    order = pairs.rows[:count].argsort()
    for key in [pairs.distances] * by_distance + [pairs.queries]:
        order = order[xp.argsort(key[order], kind="stable")]
    return Pairs(*(download(field[order]) for field in pairs))


def _list(X: Array, queries: Array, own_rows: Array, reach: Array, p: float, room: int) -> tuple[int, Pairs]:
    pairs, count = Pairs(xp.empty(room, np.int32), xp.empty(room, np.int32), xp.empty(room)), xp.zeros(1, np.int64)
    n_tiles = -(-len(X) // SIDE) * -(-len(queries) // SIDE)
    _lister(minkowski(p))(n_tiles, X, queries, own_rows, reach, float(p), count, pairs)
    return int(count[0]), pairs


@functools.cache
def _lister(term: Callable) -> Kernel:
    fill = sheet_filler(term)

    def list_pairs(
        X: Array, queries: Array, own_rows: Array, reach: Array, p: float, count: Array, pairs: Pairs
    ) -> None:
        sheet, n_across = cuda.shared.array(SHEET, np.float64), count_parts(len(X), SIDE)
        for job in own_jobs(count_parts(len(queries), SIDE) * n_across):
            top, left = job // n_across * SIDE, job % n_across * SIDE
            fill(queries[top : top + SIDE], X[left : left + SIDE], p, sheet)
            for cell in own_cells():
                query, row, distance = top + cell // SIDE, left + cell % SIDE, sheet[cell // SIDE, cell % SIDE]
                if query < len(queries) and row < len(X) and distance <= reach[query] and row != own_rows[query]:
                    place = cuda.atomic.add(count, 0, 1)
                    if place < len(pairs.rows):
                        pairs.queries[place], pairs.rows[place], pairs.distances[place] = query, row, distance

    return Kernel(list_pairs, term.__name__)
