"""A team sorts a node's *entries*, each a key above a position in one int64."""

import numpy as np

from fastml._cuda.language import (
    THREADS,
    WARP,
    WARPS,
    Array,
    count_parts,
    cuda,
    device,
    lanes_with,
    thread,
    warp_barrier,
)
from fastml._cuda.teams import Team, meet, running_total, share_of

POSITION_BITS = 32
POSITION_MASK = (1 << POSITION_BITS) - 1
_N_DIGITS, _DIGIT_BITS = THREADS, THREADS.bit_length() - 1
_COUNTERS = WARPS, _N_DIGITS
FEW_ENTRIES = 2 * WARP


@device
def sort(team: Team, entries: Array, spare: Array, last_key: int) -> bool:
    """Say whether they have ended up in `spare`."""
    meet(team)
    if len(entries) <= FEW_ENTRIES:
        for i in share_of(team, len(entries)):
            n_smaller = 0
            for other in entries:
                n_smaller += int(other < entries[i])
            spare[n_smaller] = entries[i]
        meet(team)
        return True
    is_in_spare, shift = False, POSITION_BITS
    while last_key:
        _sort_by_digit(team, spare if is_in_spare else entries, entries if is_in_spare else spare, shift)
        is_in_spare, shift, last_key = not is_in_spare, shift + _DIGIT_BITS, last_key >> _DIGIT_BITS
    return is_in_spare


@device
def _sort_by_digit(team: Team, source: Array, target: Array, shift: int) -> None:
    """Each warp counts a run of the entries, and then deals them out in order."""
    counters, lane, warp = cuda.shared.array(_COUNTERS, np.int32), thread() % WARP, thread() // WARP
    n_warps = team.size // WARP
    run_size = count_parts(len(source), n_warps)
    run = source[team.rank // WARP * run_size : (team.rank // WARP + 1) * run_size]
    for digit in range(lane, _N_DIGITS, WARP):
        counters[warp, digit] = 0
    warp_barrier()
    for i in range(lane, len(run), WARP):
        cuda.atomic.add(counters, (warp, run[i] >> shift & (_N_DIGITS - 1)), 1)
    meet(team)
    _count_to_place(team, counters[warp - team.rank // WARP :], n_warps)
    meet(team)
    for start in range(0, len(run), WARP):
        entry = run[min(start + lane, len(run) - 1)]
        digit = entry >> shift & (_N_DIGITS - 1) if start + lane < len(run) else _N_DIGITS
        peers = lanes_with(digit)
        n_before = int(cuda.popc(peers & ((1 << lane) - 1)))
        if digit < _N_DIGITS:
            target[counters[warp, digit] + n_before] = entry
        warp_barrier()
        if digit < _N_DIGITS and not n_before:
            counters[warp, digit] += cuda.popc(peers)
        warp_barrier()
    meet(team)


@device
def _count_to_place(team: Team, counters: Array, n_warps: int) -> None:
    """From how many entries each warp has of each digit, to where the first of them goes."""
    n_own, count = _N_DIGITS // team.size, 0
    for digit in range(team.rank * n_own, (team.rank + 1) * n_own):
        for warp in range(n_warps):
            count += counters[warp, digit]
    place = int(running_total(team, count)[0])
    for digit in range(team.rank * n_own, (team.rank + 1) * n_own):
        for warp in range(n_warps):
            counters[warp, digit], place = place, place + counters[warp, digit]
