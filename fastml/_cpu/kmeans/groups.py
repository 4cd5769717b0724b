"""Centres, put in *slots* so that each run of `size` slots is a compact *group*, which shares a lower bound."""

from typing import NamedTuple

import numpy as np

from fastml._cpu.codes import Codes, Frame, encode
from fastml._cpu.target import ROWS
from fastml._cpu.tiles import frozen
from fastml._runtime.tasks import count_chunks

NO_CENTRE = 1_500_000_000  # as a squared norm: beyond any two codes, with room in int32 for a row's own
_MOST_GROUPS = 128


class Groups(NamedTuple):
    size: int
    centre_at: np.ndarray  # [slot]
    group_of: np.ndarray  # [centre]


class Centres(NamedTuple):
    values: np.ndarray
    codes: Codes
    slots: Codes  # by slot, and with values times −2, ready for a tile
    drift: np.ndarray  # how far each has moved since the last step, at most, in code units
    group_drift: np.ndarray


def group_centres(codes: np.ndarray, for_many_steps: bool) -> Groups:
    n_centres, n_features = codes.shape
    # A group's tiles should cost a few times what it takes to bring a row to them.
    size = 2.5 * (20 + n_features / 9) / (0.3 + n_features / 24)
    # The bounds may take about as much memory as the codes.
    n_groups = max(1, min(int(n_centres / size), 4 + n_features // 3, _MOST_GROUPS)) if for_many_steps else 1
    size = ROWS * count_chunks(n_centres, ROWS * n_groups)
    order = _bisect(codes, np.arange(n_centres, dtype=np.int32), size)
    return Groups(size, order, (np.argsort(order) // size).astype(np.int32))


def _bisect(codes: np.ndarray, members: np.ndarray, size: int) -> np.ndarray:
    """Order `members` by halving them again and again with a balanced 2-means."""
    if len(members) <= size:
        return members
    n_left = count_chunks(len(members), size) // 2 * size
    points = codes[members] - codes[members].mean(axis=0)
    direction = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(3):
        ranks = np.einsum("ij,j->i", points, direction).argsort()
        direction = -points[ranks[:n_left]].sum(axis=0)
    return np.concatenate([_bisect(codes, half, size) for half in np.split(members[ranks], [n_left])])


def encode_centres(centres: np.ndarray, previous: np.ndarray, frame: Frame, groups: Groups) -> Centres:
    codes = encode(centres, frame)
    slots = Codes(codes.values[groups.centre_at] * np.int16(-2), codes.norms[groups.centre_at])
    with np.errstate(over="ignore"):
        moves = centres - previous
        moves *= frame.scale
        # The margin covers the float32 rounding of this and of each bound that it is applied to.
        drift = (np.sqrt(np.einsum("ij,ij->i", moves, moves)) * (1 + 2.0**-20) + 0.01).astype(np.float32)
    group_drift = np.maximum.reduceat(drift[groups.centre_at], np.arange(0, len(centres), groups.size))
    return Centres(frozen(centres), codes, slots, drift, group_drift)
