"""Walk the tree with packets of queries.

Queries are sorted by the leaf that they fall in, so a packet wants much the same leaves and reads each from
memory once. Every query first scans its own leaf, which gives it a tight limit. The packet then goes depth
first, and a query drops out below any node that cannot improve on its limit.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._cpu.neighbors.heaps import Heaps, close_heap, open_heap
from fastml._cpu.neighbors.leaves import CodedLeaves, ExactLeaves, admit, reachable, scan
from fastml._cpu.neighbors.packets import PACKET, SPAN, Packet, list_queries
from fastml._cpu.neighbors.tree import LEAF, Tree, nearer_child, sort_by_leaf
from fastml._cpu.simd import lowest_bit
from fastml._cpu.target import LANES_32, LANES_64, ROW_BYTES, ROWS
from fastml._cpu.tiles import chunk_range, first_lanes, frozen, pack
from fastml._runtime.compiler import helper
from fastml._runtime.tasks import Task, count_chunks
from fastml._runtime.threads import thread_count


class _Queries(NamedTuple):
    points: np.ndarray  # in the tree's space
    order: np.ndarray
    home: np.ndarray  # the leaf that each falls in
    lane_dtype: Any


def search(tree: Tree, leaves: ExactLeaves | CodedLeaves, points: np.ndarray, heaps: Heaps) -> None:
    """Fill `heaps` for the queries whose coordinates in the tree's space are `points`."""
    coded = isinstance(leaves, CodedLeaves)
    lanes = LANES_32 if coded else LANES_64
    queries = _Queries(frozen(points), *sort_by_leaf(tree, points), np.empty(0, np.int16 if coded else np.float64))
    # A few queries are shared out in smaller packets, so that no thread is idle.
    size = min(PACKET, max(LANES_64, count_chunks(len(points), thread_count())))
    _search(count_chunks(len(points), size), size, lanes, tree, leaves, queries, heaps)


@Task
def _search(chunk: int, size: int, lanes: int, tree: Tree, leaves: Any, queries: _Queries, heaps: Heaps) -> None:
    start, stop = chunk_range(chunk, size, len(queries.order))
    width = ROW_BYTES // queries.lane_dtype.itemsize
    panels = np.empty((PACKET // lanes, queries.points.shape[1] * lanes // width, width), queries.lane_dtype.dtype)
    slots = np.empty((5, PACKET), np.int32)
    worst = np.empty(PACKET, np.float64)
    span = np.empty((SPAN // LANES_64, queries.points.shape[1], LANES_64), np.float64)
    sums = np.empty((SPAN // LANES_64, ROWS, LANES_64), np.float64)
    packet = Packet(slots[0], panels, worst, slots[1], slots[2], slots[3], slots[4], span, sums)
    stack = np.empty((2, tree.depth + 2 * PACKET), np.int64)

    members = queries.order[start:stop]
    for first in range(0, len(members), lanes):
        pack(queries.points, members, first, panels[first // lanes])
    for slot in range(len(members)):
        packet.queries[slot] = members[slot]
        packet.worst_distance[slot], packet.worst_row[slot] = open_heap(heaps, members[slot])
        admit(leaves, packet, slot)
    _walk(tree, leaves, queries, len(members), packet, heaps, stack[0], stack[1])
    for slot in range(len(members)):
        close_heap(heaps, members[slot])


@helper
def _walk(
    tree: Tree,
    leaves: Any,
    queries: _Queries,
    count: int,
    packet: Packet,
    heaps: Heaps,
    nodes: np.ndarray,
    masks: np.ndarray,
) -> None:
    """`nodes` and `masks` are a stack of visits to make. The root goes below the visits to home leaves."""
    nodes[0], masks[0], top = 0, first_lanes(count), 0
    for slot in range(count):
        home = queries.home[packet.queries[slot]]
        if top == 0 or nodes[top] != home:
            top += 1
            nodes[top], masks[top] = home, 0
        masks[top] |= 1 << slot
    visiting_homes = True
    while top >= 0:
        node, active = nodes[top], masks[top]
        visiting_homes &= top > 0
        top -= 1
        is_leaf = tree.left[node] == LEAF
        if is_leaf and not visiting_homes:
            for slot in range(count):
                active &= ~((queries.home[packet.queries[slot]] == node) << slot)
        active = reachable(leaves, tree, node, packet, active)
        if active and is_leaf:
            scan(leaves, tree, node, packet, list_queries(packet, active), heaps)
        elif active:
            near = nearer_child(tree, node, queries.points, packet.queries[lowest_bit(active)])
            nodes[top + 1], nodes[top + 2] = 2 * tree.left[node] + 1 - near, near
            masks[top + 1] = masks[top + 2] = active
            top += 2
