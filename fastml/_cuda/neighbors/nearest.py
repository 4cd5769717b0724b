"""The k nearest rows, with the selection fused into the tile loop so that no distance matrix is stored.

Codes shortlist a few more than k rows by their lower bounds, and float64 settles those. If the k-th is nearer than
every bound that was turned away, the answer is proven. The other queries try a longer list. Those still in doubt, and
all under another norm, run the same selection on float64 tiles, whose sums are the very ones that decide.

Where queries are few, the rows are split into *parts* with a shortlist each, so that every multiprocessor has work.
"""

import functools
from typing import Any

import numpy as np

from fastml._cuda import tensor_cores
from fastml._cuda.codes import Codes, Frame, partial_bound
from fastml._cuda.language import (
    MOST_BLOCKS,
    THREADS,
    Array,
    barrier,
    cuda,
    device,
    own_items,
    thread,
)
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import batches, how_many, xp
from fastml._cuda.neighbors.heaps import NO_ROW, Heaps, empty_heaps, offer, sort
from fastml._cuda.shards import Shard
from fastml._cuda.tiles import Tile, dot, euclidean, minkowski, tile_of

_CODE_TILE = tile_of(dot, np.float32, 8, 8)
_ROWS_PER_LISTED = 64  # in a part, at least
_MORE_ON_SECOND_TRY = THREADS // 2
_LONG_QUEUE = 8  # a block stops to empty its queues only once one is longer
_ONE = np.uint64(1)


def shortlist_size(k: int) -> int:
    return k + k // 8 + 4


def nearest(shard: Shard, frame: Frame | None, queries: Array, own_rows: Array, k: int, p: float) -> Heaps:
    """In order. `own_rows` has a row for each query to leave out, which need not exist."""
    if frame is None:
        return exact_nearest(shard.X, queries, own_rows, k, p)
    size = shortlist_size(k)
    found, doubtful = _by_codes(shard, frame, queries, own_rows, k, size)
    size += _MORE_ON_SECOND_TRY
    for span in batches(len(doubtful), 16 * queries.shape[1] + 64 * size, "A search for this many neighbours"):
        own = doubtful[span]
        again, unproven = _by_codes(shard, frame, queries[own], own_rows[own], k, size)
        found.distances[:, own], found.rows[:, own] = again
        if len(own := own[unproven]):
            found.distances[:, own], found.rows[:, own] = exact_nearest(shard.X, queries[own], own_rows[own], k, p)
    return found


def _by_codes(shard: Shard, frame: Frame, queries: Array, own_rows: Array, k: int, size: int) -> tuple[Heaps, Array]:
    """The best of a shortlist, and the queries for which that is not proven to be the answer."""
    assert shard.codes is not None
    tile = tensor_cores.TILE if frame.is_split else _CODE_TILE
    listed = _shortlist(tile, shard.codes, len(shard.X), frame.encode(queries), own_rows, size, 2)
    settled = Heaps(xp.empty(listed.rows.shape), listed.rows)
    _settle.over(listed.rows.size, shard.X, queries, settled)
    found = _best_of(settled, k)
    turned_away = listed.distances[:, 0].min(axis=0).astype(np.float64) * frame.unit**2
    return found, xp.flatnonzero((found.distances[-1] >= turned_away) & xp.isfinite(turned_away))


def exact_nearest(X: Array, queries: Array, own_rows: Array, k: int, p: float) -> Heaps:
    tile, no_floors = tile_of(minkowski(p)), xp.empty(0)
    return _best_of(_shortlist(tile, Codes(X, no_floors), len(X), Codes(queries, no_floors), own_rows, k, p), k)


def _shortlist(tile: Tile, rows: Codes, n_rows: int, queries: Codes, own_rows: Array, size: int, p: float) -> Heaps:
    """[part, place, query]."""
    n_queries = len(own_rows)
    n_strips = -(-n_queries // tile.height)
    n_parts = max(1, min(MOST_BLOCKS // n_strips, n_rows // (_ROWS_PER_LISTED * size)))
    n_parts = how_many(n_parts, 40 * size * n_queries, "A search for this many neighbours")
    heaps = empty_heaps((n_parts, size, n_queries), tile.dtype)
    queue_shape = min(tile.width + _LONG_QUEUE, n_rows), min(tile.height, n_queries)
    n_blocks = how_many(min(n_strips * n_parts, MOST_BLOCKS), 24 * queue_shape[0] * queue_shape[1], "A search")
    queues = Heaps(xp.empty((n_blocks, *queue_shape), tile.dtype), xp.empty((n_blocks, *queue_shape), np.int32))
    part_size = -(-n_rows // (n_parts * tile.width)) * tile.width
    _selector(tile)(n_blocks, rows, n_rows, part_size, queries, own_rows, float(p), queues, heaps)
    return heaps


@functools.cache
def _selector(tile: Tile) -> Kernel:
    name, dtype, grid, height, width, add_up, row_of, column_of, _ = tile
    (n_down, n_across), is_bound, not_yet_full = grid, dtype is np.float32, dtype(np.nan)

    @device
    def pick(sums: Array, cell: int) -> Any:
        """An index that is known only at run time would move the sums out of their registers."""
        value = sums[0, 0]
        for i in range(n_down):
            for j in range(n_across):
                value = sums[i, j] if cell == i * n_across + j else value
        return value

    def select(
        rows: Codes, n_rows: int, part_size: int, queries: Codes, own_rows: Array, p: float, queues: Heaps, heaps: Heaps
    ) -> None:
        """Each thread queues those of its sums that beat their query's limit. Then each query's owner takes them in."""
        limits, counts = cuda.shared.array(height, dtype), cuda.shared.array(height, np.int32)
        query_floors, row_floors = cuda.shared.array(height, dtype), cuda.shared.array(width, dtype)
        last_crowded, sums = cuda.shared.array(1, np.int32), cuda.local.array(grid, dtype)
        place = cuda.shared.array(2, np.int32)  # read anew, so that the heaps' addresses hold no registers
        n_parts = len(heaps.rows)
        job = np.int32(cuda.blockIdx.x)  # 32 bits, here and below, as the sums leave few registers
        while job // n_parts * height < len(own_rows):
            top, part = np.int32(job // n_parts * height), int(job % n_parts)
            left, stop = np.uint32(min(part * part_size, n_rows)), np.int32(min((part + 1) * part_size, n_rows))
            barrier()
            for r in range(thread(), height, THREADS):
                limits[r], counts[r] = not_yet_full, 0
                query_floors[r] = queries.floors[min(top + r, len(own_rows) - 1)] if is_bound else 0
            if thread() == 0:
                last_crowded[0], place[0], place[1] = -1, part, top
            while left < stop:
                add_up(queries.values[top : top + height], rows.values[left : left + width], p, sums)
                for c in range(thread(), width * is_bound, THREADS):
                    row_floors[c] = rows.floors[min(left + c, n_rows - 1)]
                barrier()
                hits = np.uint64(0)
                for i in range(n_down):
                    for j in range(n_across):
                        if is_bound:
                            sums[i, j] = partial_bound(sums[i, j], row_floors[column_of(j)]) + query_floors[row_of(i)]
                        hits |= np.uint64(not sums[i, j] >= limits[row_of(i)]) << np.uint64(i * n_across + j)
                while hits:
                    hit = int(cuda.popc(~hits & (hits - _ONE)))
                    r, row, hits = row_of(hit // n_across), left + column_of(hit % n_across), hits & (hits - _ONE)
                    if place[1] + r < len(own_rows) and row < stop:
                        cell = cuda.blockIdx.x, cuda.atomic.add(counts, r, 1), r
                        queues.distances[cell], queues.rows[cell] = pick(sums, hit), row
                        if cell[1] >= _LONG_QUEUE:
                            cuda.atomic.max(last_crowded, 0, left)
                barrier()
                if last_crowded[0] == left or left + width >= stop:
                    _empty_queues(queues, counts, limits, own_rows, heaps, place[0], place[1])
                left = np.uint32(left + width)
            job = np.int32(job + cuda.gridDim.x)

    return Kernel(select, name, least_resident=2)


@device
def _empty_queues(
    queues: Heaps, counts: Array, limits: Array, own_rows: Array, heaps: Heaps, part: int, top: int
) -> None:
    own = Heaps(heaps.distances[part], heaps.rows[part])
    for r in range(thread(), len(counts), THREADS):
        for waiting in range(counts[r]):
            cell = cuda.blockIdx.x, waiting, r
            if queues.rows[cell] != own_rows[top + r]:
                offer(own, top + r, queues.distances[cell], queues.rows[cell])
        if counts[r] and own.rows[0, top + r] != NO_ROW:
            limits[r] = own.distances[0, top + r]
        counts[r] = 0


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
