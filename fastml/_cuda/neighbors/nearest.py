"""The k nearest rows, with the selection fused into the tile loop so that no distance matrix is stored.

Codes shortlist a few more than k rows by their lower bounds, and float64 settles those. If the k-th is nearer than
every bound that was turned away, the answer is proven. The other queries, and all under another norm, run the same
selection on float64 tiles, whose sums are the very ones that decide.

Where queries are few, the rows are split into *parts* with a shortlist each, so that every multiprocessor has work.
"""

import functools

import numpy as np

from fastml._cuda.codes import Codes, Frame, lower_bound
from fastml._cuda.language import (
    MOST_BLOCKS,
    THREADS,
    Array,
    barrier,
    count_parts,
    cuda,
    device,
    own_items,
    own_jobs,
    thread,
)
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import how_many, xp
from fastml._cuda.neighbors.heaps import NO_ROW, Heaps, empty_heaps, offer, sort
from fastml._cuda.shards import Shard
from fastml._cuda.tiles import Tile, dot, euclidean, minkowski, tile_of

_CODE_TILE = tile_of(dot, np.float32, 8, 8)
_ROWS_PER_LISTED = 64  # in a part, at least


def shortlist_size(k: int) -> int:
    return k + k // 8 + 4


def nearest(shard: Shard, frame: Frame | None, queries: Array, own_rows: Array, k: int, p: float) -> Heaps:
    """In order. `own_rows` has a row for each query to leave out, which need not exist."""
    _, X, codes = shard
    if frame is None or codes is None:
        return exact_nearest(X, queries, own_rows, k, p)
    listed = _shortlist(_CODE_TILE, codes, frame.encode(queries), own_rows, shortlist_size(k), p)
    settled = Heaps(xp.empty(listed.rows.shape), listed.rows)
    _settle.over(listed.rows.size, X, queries, settled)
    found = _best_of(settled, k)
    turned_away = listed.distances[:, 0].min(axis=0).astype(np.float64) * frame.unit**2
    doubtful = xp.flatnonzero((found.distances[-1] >= turned_away) & xp.isfinite(turned_away))
    if len(doubtful):
        again = exact_nearest(X, queries[doubtful], own_rows[doubtful], k, p)
        found.distances[:, doubtful], found.rows[:, doubtful] = again
    return found


def exact_nearest(X: Array, queries: Array, own_rows: Array, k: int, p: float) -> Heaps:
    no_floors = xp.empty(0)
    listed = _shortlist(tile_of(minkowski(p)), Codes(X, no_floors), Codes(queries, no_floors), own_rows, k, p)
    return _best_of(listed, k)


def _shortlist(tile: Tile, rows: Codes, queries: Codes, own_rows: Array, size: int, p: float) -> Heaps:
    """[part, place, query]."""
    n_rows, n_queries = len(rows.values), len(queries.values)
    n_strips = -(-n_queries // tile.height)
    n_parts = max(1, min(MOST_BLOCKS // n_strips, n_rows // (_ROWS_PER_LISTED * size)))
    n_parts = how_many(n_parts, 40 * size * n_queries, "A search for this many neighbours")
    heaps = empty_heaps((n_parts, size, n_queries), tile.dtype)
    queue_shape = min(tile.width, n_rows), min(tile.height, n_queries)
    n_blocks = how_many(min(n_strips * n_parts, MOST_BLOCKS), 24 * queue_shape[0] * queue_shape[1], "A search")
    queues = Heaps(xp.empty((n_blocks, *queue_shape), tile.dtype), xp.empty((n_blocks, *queue_shape), np.int32))
    _selector(tile)(n_blocks, rows, queries, own_rows, float(p), queues, heaps)
    return heaps


@functools.cache
def _selector(tile: Tile) -> Kernel:
    name, dtype, grid, height, width, add_up, row_of, column_of = tile
    (n_down, n_across), is_bound, not_yet_full = grid, tile is _CODE_TILE, dtype(np.nan)

    @device
    def floors_of(floors: Array, first: int, staged: Array) -> None:
        if is_bound:
            for i in range(thread(), len(staged), THREADS):
                staged[i] = floors[min(first + i, len(floors) - 1)]

    def select(rows: Codes, queries: Codes, own_rows: Array, p: float, queues: Heaps, heaps: Heaps) -> None:
        """Each thread queues those of its sums that beat their query's limit. Then each query's owner takes them in."""
        limits = cuda.shared.array(height, dtype)
        counts = cuda.shared.array(height, np.int32)
        query_floors = cuda.shared.array(height, dtype)
        row_floors = cuda.shared.array(width, dtype)
        queue, sums = (
            Heaps(queues.distances[cuda.blockIdx.x], queues.rows[cuda.blockIdx.x]),
            cuda.local.array(grid, dtype),
        )
        n_parts, n_rows = len(heaps.rows), len(rows.values)
        part_size = count_parts(count_parts(n_rows, n_parts), width) * width
        for job in own_jobs(count_parts(len(own_rows), height) * n_parts):
            top, part = job // n_parts * height, job % n_parts
            strip, own = queries.values[top : top + height], Heaps(heaps.distances[part], heaps.rows[part])
            floors_of(queries.floors, top, query_floors)
            for r in range(thread(), height, THREADS):
                limits[r], counts[r] = not_yet_full, 0
            for left in range(part * part_size, min((part + 1) * part_size, n_rows), width):
                floors_of(rows.floors, left, row_floors)
                add_up(strip, rows.values[left : left + width], p, sums)
                for i in range(n_down):
                    for j in range(n_across):
                        r, c = row_of(i), column_of(j)
                        value = lower_bound(sums[i, j], query_floors[r], row_floors[c]) if is_bound else sums[i, j]
                        if not value >= limits[r] and r < len(strip) and left + c < n_rows:
                            place = np.uint32(cuda.atomic.add(counts, r, 1))
                            queue.distances[place, r], queue.rows[place, r] = value, left + c
                barrier()
                for r in range(thread(), height, THREADS):
                    for waiting in range(counts[r]):
                        if queue.rows[waiting, r] != own_rows[top + r]:
                            offer(own, top + r, queue.distances[waiting, r], queue.rows[waiting, r])
                    if counts[r] and own.rows[0, top + r] != NO_ROW:
                        limits[r] = own.distances[0, top + r]
                    counts[r] = 0

    return Kernel(select, name, least_resident=2)


@Kernel
def _settle(X: Array, queries: Array, listed: Heaps) -> None:
    """The sum that decides is in feature order, so each pair takes one thread. A warp's pairs share few queries."""
    n_parts, size, _ = listed.rows.shape
    for item in own_items(listed.rows.size):
        query, part, place = item // (n_parts * size), item // size % n_parts, item % size
        row, total = listed.rows[part, place, query], 0.0
        for feature in range(X.shape[1] if row != NO_ROW else 0):
            total = euclidean(total, np.float64(queries[query, feature]), np.float64(X[row, feature]), 2.0)
        listed.distances[part, place, query] = total if row != NO_ROW else np.inf


def _best_of(listed: Heaps, k: int) -> Heaps:
    n_queries = listed.rows.shape[2]
    found = empty_heaps((k, n_queries), np.float64)
    _merge.over(n_queries, Heaps(*(each.reshape(-1, n_queries) for each in listed)), found)
    return found


@Kernel
def _merge(listed: Heaps, found: Heaps) -> None:
    for query in own_items(found.rows.shape[1]):
        for place in range(len(listed.rows)):
            offer(found, query, listed.distances[place, query], listed.rows[place, query])
        sort(found, query)
