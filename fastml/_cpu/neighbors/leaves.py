"""The two ways to search a tree. Each says which queries a node can still help, and scans a leaf for them."""

from typing import NamedTuple

import numpy as np

from fastml._cpu.codes import CodePanels, Codes, Frame, code_limit, code_tile
from fastml._cpu.neighbors.heaps import Heaps
from fastml._cpu.neighbors.packets import PACKET, Packet, offer
from fastml._cpu.neighbors.tree import Tree
from fastml._cpu.norms import Norm, accumulate, clearly_less, rough_squared_distance, squared_distance
from fastml._cpu.simd import Block, lane_of, load, lowest_bit, multiply_add, spread, take_rows, zero_sums
from fastml._cpu.target import LANES_32, LANES_64, ROWS
from fastml._cpu.tiles import first_lanes, tile
from fastml._runtime.compiler import inlined, method

admit = method("admit")
reachable = method("reachable")
scan = method("scan")


@inlined
def _nearest_in_box(tree: Tree, node: int, panel: np.ndarray, step: int) -> Block:
    low, high = spread(tree.low, (node,), step, panel), spread(tree.high, (node,), step, panel)
    return min(max(load(panel, (step, 0)), low), high)


class ExactLeaves(NamedTuple):
    """For any norm: the tree is over the rows themselves, and tiles give the distances that decide.

    Queries are in the lanes, so the indexed rows need no packed copy.
    """

    norm: Norm
    X: np.ndarray

    def admit(self, packet: Packet, slot: int) -> None:
        pass

    def reachable(self, tree: Tree, node: int, packet: Packet, active: int) -> int:
        # Rounding is monotonic, so the same sum taken to the box is never above that to a row inside it.
        kept = 0
        for first in range(0, PACKET, LANES_64):
            lanes = (active >> first) & first_lanes(LANES_64)
            if lanes:
                panel = packet.panels[first // LANES_64]
                gap = zero_sums((node,), panel)
                for step in range(len(panel)):
                    gap = accumulate(
                        self.norm, gap, load(panel, (step, 0)), _nearest_in_box(tree, node, panel, step)
                    )
                worst = load(packet.worst_distance, (first,))
                nearer = (gap < worst) & lanes
                tied = (gap <= worst) & lanes & ~nearer
                while tied:  # without this, every copy of a repeated row would visit every other
                    lane = lowest_bit(tied)
                    tied &= tied - 1
                    nearer |= (tree.first_row[node] < packet.worst_row[first + lane]) << lane
                kept |= nearer << first
        return kept

    def scan(self, tree: Tree, leaf: int, packet: Packet, active: int, heaps: Heaps) -> None:
        stop = tree.stop[leaf]
        for start in range(tree.start[leaf], stop, ROWS):
            rows = take_rows(tree.order, start, stop)
            for first in range(0, PACKET, LANES_64):
                lanes = (active >> first) & first_lanes(LANES_64)
                if lanes:
                    distances = tile(self.norm, self.X, rows, packet.panels[first // LANES_64])
                    for r in range(min(ROWS, stop - start)):
                        hits = (distances[r] <= load(packet.worst_distance, (first,))) & lanes
                        while hits:
                            lane = lowest_bit(hits)
                            hits &= hits - 1
                            offer(packet, heaps, first + lane, lane_of(distances[r], lane), rows[r])


class CodedLeaves(NamedTuple):
    """For Euclidean distance in many dimensions: the tree is over codes, and only survivors are measured.

    Indexed rows are in the lanes, so a tile holds only queries that the leaf can help.
    """

    X: np.ndarray
    frame: Frame
    panels: CodePanels
    first_panel: np.ndarray  # of each leaf
    queries: np.ndarray
    query_codes: Codes

    def admit(self, packet: Packet, slot: int) -> None:
        packet.code_limit[slot] = code_limit(self.frame, packet.worst_distance[slot])

    def reachable(self, tree: Tree, node: int, packet: Packet, active: int) -> int:
        kept = 0
        for first in range(0, PACKET, LANES_32):
            lanes = (active >> first) & first_lanes(LANES_32)
            if lanes:
                panel = packet.panels[first // LANES_32]
                gap = zero_sums((node,), panel)
                for step in range(len(panel)):
                    outside = load(panel, (step, 0)) - _nearest_in_box(tree, node, panel, step)
                    gap = multiply_add(outside, outside, gap)
                kept |= ((gap <= load(packet.code_limit, (first,))) & lanes) << first
        return kept

    def scan(self, tree: Tree, leaf: int, packet: Packet, active: int, heaps: Heaps) -> None:
        count = 0
        while active:
            slot = lowest_bit(active)
            active &= active - 1
            packet.listed[count], packet.listed_slots[count] = packet.queries[slot], slot
            count += 1
        rows = tree.order[tree.start[leaf] : tree.stop[leaf]]
        for first_row in range(0, len(rows), LANES_32):
            panel = self.first_panel[leaf] + first_row // LANES_32
            for first in range(0, count, ROWS):
                queries, slots = (
                    take_rows(packet.listed, first, count),
                    take_rows(packet.listed_slots, first, count),
                )
                partial = code_tile(self.query_codes, queries, self.panels, panel)
                any_hit = 0
                for r in range(ROWS):
                    any_hit |= partial[r] <= _room(self, packet, slots[r])
                if any_hit:
                    for r in range(min(ROWS, count - first)):
                        _settle(self, packet, heaps, slots[r], partial[r], rows[first_row:])


@inlined
def _room(leaves: CodedLeaves, packet: Packet, slot: int) -> int:
    """The limit on a row of `code_tile`, which lacks the query's own norm."""
    return packet.code_limit[slot] - leaves.query_codes.norms[packet.queries[slot]]


@inlined
def _settle(
    leaves: CodedLeaves, packet: Packet, heaps: Heaps, slot: int, partial: Block, rows: np.ndarray
) -> None:
    survivors = first_lanes(min(len(rows), LANES_32)) & (partial <= _room(leaves, packet, slot))
    while survivors:
        row = rows[lowest_bit(survivors)]
        survivors &= survivors - 1
        query, point = leaves.queries[packet.queries[slot]], leaves.X[row]
        if not clearly_less(packet.worst_distance[slot], rough_squared_distance(query, point)):
            offer(packet, heaps, slot, squared_distance(query, point), row)
            packet.code_limit[slot] = code_limit(leaves.frame, packet.worst_distance[slot])
            survivors &= partial <= _room(leaves, packet, slot)
