"""A packet: up to 64 nearby queries that walk the tree together, each with one bit of a mask."""

from typing import NamedTuple

import numpy as np

from fastml._cpu.neighbors.heaps import Heaps, precedes, replace_worst
from fastml._cpu.simd import lowest_bit
from fastml._runtime.compiler import helper

PACKET = 64
SPAN = 32  # rows that an exact scan packs at a time


class Packet(NamedTuple):
    """The vectors have an entry for each of the 64 slots."""

    queries: np.ndarray  # row numbers; the last fills any spare slots
    panels: np.ndarray  # their coordinates in the tree's space, packed
    worst_distance: np.ndarray  # the entry to beat
    worst_row: np.ndarray
    code_limit: np.ndarray  # `worst_distance` as a bound on codes, where the leaves have any
    listed: np.ndarray  # scratch for a list of queries
    listed_slots: np.ndarray
    span: np.ndarray  # scratch for `SPAN` rows, packed
    sums: np.ndarray  # and for a tile against each of those panels


@helper
def offer(packet: Packet, heaps: Heaps, slot: int, distance: float, row: int) -> None:
    if precedes(distance, row, packet.worst_distance[slot], packet.worst_row[slot]):
        worst = replace_worst(heaps, packet.queries[slot], distance, row)
        packet.worst_distance[slot], packet.worst_row[slot] = worst


@helper
def list_queries(packet: Packet, active: int) -> int:
    """List the queries whose bit is set, and count them."""
    count = 0
    while active:
        slot = lowest_bit(active)
        active &= active - 1
        packet.listed[count], packet.listed_slots[count] = packet.queries[slot], slot
        count += 1
    return count
