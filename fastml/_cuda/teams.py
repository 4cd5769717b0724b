"""Sums, extremes and running sums over a *team* of threads, which is a warp or a whole block.

Values are float64, which also holds the kernels' integers exactly. Every member gets the same bits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._cuda.language import (
    THREADS,
    WARP,
    WARPS,
    across,
    barrier,
    cuda,
    device,
    from_lane,
    thread,
    warp_barrier,
)

LANE_BITS = WARP.bit_length() - 1


class Team(NamedTuple):
    rank: int
    size: int


@device
def team_of(size: int) -> Team:
    return Team(thread() & (size - 1), size + 0)


@device
def whole_block() -> Team:
    return team_of(THREADS)


@device
def share_of(team: Team, count: int) -> range:
    return range(team.rank, count, team.size)


@device
def meet(team: Team) -> None:
    if team.size == WARP:
        warp_barrier()
    else:
        barrier()


def _reduction(combine: Callable) -> Any:
    @device
    def reduce(team: Team, own: float) -> float:
        value, board = np.float64(own), cuda.shared.array(WARPS, np.float64)
        for bit in range(LANE_BITS):
            value = combine(value, across(value, 1 << bit))
        if team.size > WARP:
            barrier()
            if team.rank % WARP == 0:
                board[team.rank // WARP] = value
            barrier()
            value = board[0]
            for warp in range(1, WARPS):
                value = combine(value, board[warp])
        return value

    return reduce


total = _reduction(device(lambda a, b: a + b))
greatest = _reduction(device(lambda a, b: max(a, b)))


@device
def least(team: Team, own: float) -> float:
    return -greatest(team, -np.float64(own))


@device
def _later(best: tuple, value: float, place: int) -> tuple:
    is_ahead = (value > best[0]) | (value == best[0]) & (place > best[1])
    return value if is_ahead else best[0], np.int32(place) if is_ahead else best[1]


@device
def last_greatest(team: Team, own: float, place: int) -> tuple[float, int]:
    """The greatest value, and the greatest of the places that have it."""
    best, values = (np.float64(own), np.int32(place)), cuda.shared.array(WARPS, np.float64)
    places = cuda.shared.array(WARPS, np.int32)
    for bit in range(LANE_BITS):
        best = _later(best, across(best[0], 1 << bit), across(best[1], 1 << bit))
    if team.size > WARP:
        barrier()
        if team.rank % WARP == 0:
            values[team.rank // WARP], places[team.rank // WARP] = best
        barrier()
        for warp in range(WARPS):
            best = _later(best, values[warp], places[warp])
    return best[0], int(best[1])


@device
def running_total(team: Team, own: float) -> tuple[float, float]:
    """The sum over the members before this one, and over all. It is exact for integers."""
    lane, value, board = team.rank % WARP, np.float64(own), cuda.shared.array(WARPS, np.float64)
    for bit in range(LANE_BITS):
        earlier = from_lane(value, max(lane - (1 << bit), 0))
        value += earlier if lane >= 1 << bit else 0.0
    whole = from_lane(value, WARP - 1)
    if team.size > WARP:
        barrier()
        if lane == 0:
            board[team.rank // WARP] = whole
        barrier()
        whole = 0.0
        for warp in range(WARPS):
            value += board[warp] if warp < team.rank // WARP else 0.0
            whole += board[warp]
    return value - own, whole
