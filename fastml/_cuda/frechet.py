"""The Fréchet distance's linear algebra, nearly all of it products of float64 tiles. Matrices stay on the GPU.

The trace of the root is the sum of the singular values of C = F₁ᵀF₂, which is tr(UᵀC) for C's polar factor U.
The Newton-Schulz iteration finds U by products alone. Unlike that for a square root, it is at ease with a singular C:
a singular value too small to converge is too small to count.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastml._arrays import Matrix, Resident
from fastml._cpu.frechet import is_faithful, least_pivot, nearest_factor
from fastml._cuda.language import MOST_BLOCKS, Array, barrier, count_parts, cuda, own_jobs
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import download, require, slabs, upload, xp
from fastml._cuda.teams import last_greatest, share_of, whole_block
from fastml._cuda.tiles import SHEET, SIDE, dot, own_cells, sheet_filler

_FEWEST_TERMS_PER_PART = 512
_PIVOTS_PER_PANEL = 32
_NEGLIGIBLE = 2.0**-50  # a singular value, beside the root of the sum of their squares
_MOST_STRETCH = 1.65  # at √3 the largest would be sent to 0, and lose its digits
_fill = sheet_filler(dot)


def _product(A: Array, B: Array) -> Array:
    """ABᵀ. Where it has few tiles, the sums are split into parts, to give every multiprocessor work."""
    n_tiles = -(-len(A) // SIDE) * -(-len(B) // SIDE)
    parts = xp.empty((max(1, min(MOST_BLOCKS // n_tiles, A.shape[1] // _FEWEST_TERMS_PER_PART)), len(A), len(B)))
    _multiply(len(parts) * n_tiles, A, B, A is B, parts)
    return parts.sum(axis=0) if len(parts) > 1 else parts[0]


@Kernel
def _multiply(A: Array, B: Array, is_symmetric: int, parts: Array) -> None:
    sheet, n_down, n_across = cuda.shared.array(SHEET, np.float64), count_parts(len(A), SIDE), count_parts(len(B), SIDE)
    for job in own_jobs(len(parts) * n_down * n_across):
        part, top, left = job // (n_down * n_across), job // n_across % n_down * SIDE, job % n_across * SIDE
        start, stop = part * A.shape[1] // len(parts), (part + 1) * A.shape[1] // len(parts)
        if top <= left or not is_symmetric:
            _fill(A[top : top + SIDE, start:stop], B[left : left + SIDE, start:stop], 2.0, sheet)
            for cell in own_cells():
                r, c = divmod(cell, SIDE)
                if top + r < len(A) and left + c < len(B):
                    parts[part, top + r, left + c] = sheet[r, c]
                if is_symmetric and top < left and left + r < len(A):
                    parts[part, left + r, top + c] = sheet[c, r]


def add_scatter(upper: Matrix, X: Matrix, centre: np.ndarray) -> Resident:
    require(4 * 8 * upper.size, "A covariance of this many features")
    total = upload(upper)
    for _, slab in slabs(X, 20 * X.shape[1], "One row"):
        columns = upload((slab - upload(centre)).T)
        total = total + _product(columns, columns)
    return Resident(total)


def factor(upper: Matrix) -> Matrix:
    """By pivoted Cholesky of the correlations: one block finds a panel of pivots, and a product updates the rest."""
    require(6 * 8 * upper.size, "A factor of this covariance")
    held, size = upload(upper), len(upper)
    variances = download(held.diagonal())
    units = np.sqrt(variances.clip(0))
    inverses = upload(np.divide(1, units, out=np.zeros(size), where=units > 0))
    rest = upload((xp.triu(held) + xp.triu(held, 1).T) * inverses * inverses[:, None])
    pivots, columns, rank = rest.diagonal().copy(), xp.zeros((size, size)), xp.zeros(1, np.int64)
    for first in range(0, size, _PIVOTS_PER_PANEL):
        panel = columns[first : first + _PIVOTS_PER_PANEL]
        _eliminate(1, rest, pivots, least_pivot(size), panel, rank)
        if int(rank[0]) < first + len(panel):
            break
        by_feature = upload(panel.T)
        rest -= _product(by_feature, by_feature)
    found = upload((columns[: int(rank[0])] * upload(units)).T)
    if is_faithful(download((found * found).sum(axis=1)), variances):
        return Resident(found)
    return nearest_factor(download(held))


@Kernel
def _eliminate(rest: Array, pivots: Array, least: float, panel: Array, rank: Array) -> None:
    """`pivots` is the diagonal of what remains, with -inf for the features that are done."""
    block = whole_block()
    for step in range(len(panel)):
        largest, chosen = -np.inf, 0
        for feature in share_of(block, len(pivots)):
            if pivots[feature] > largest:
                largest, chosen = pivots[feature], feature
        largest, chosen = last_greatest(block, largest, chosen)
        if not largest > least:
            return
        for feature in share_of(block, len(pivots)):
            entry = rest[chosen, feature]
            for earlier in range(step):
                entry -= panel[earlier, chosen] * panel[earlier, feature]
            entry = (largest if feature == chosen else entry) / math.sqrt(largest)
            if pivots[feature] > -np.inf:
                panel[step, feature] = entry
                pivots[feature] = -np.inf if feature == chosen else pivots[feature] - entry * entry
        if block.rank == 0:
            rank[0] += 1
        barrier()


def root_trace(first: Matrix, second: Matrix) -> float:
    if not (first.size and second.size):
        return 0.0
    narrow, tall = sorted((first, second), key=lambda each: each.shape[1])
    require(16 * (first.size + second.size) + 56 * narrow.shape[1] * tall.shape[1], "The root of these covariances")
    cross = _product(upload(upload(narrow).T), upload(upload(tall).T))
    unit = float(abs(cross).max())
    if not unit:
        return 0.0
    cross /= unit
    polar = cross / math.sqrt(float((cross * cross).sum()))
    for stretch in _stretches():
        polar = 1.5 * stretch * polar - 0.5 * stretch**3 * _product(_product(polar, polar), upload(polar.T))
    return unit * float((polar * cross).sum())


def _stretches() -> Iterator[float]:
    """A step sends a singular value x to (3y − y³) / 2, where y is x stretched. These bring all that count to 1."""
    least = _NEGLIGIBLE
    while least < 1 - _NEGLIGIBLE:
        stretch = min(math.sqrt(3 / (1 + least + least * least)), _MOST_STRETCH)  # that sends both ends to one place
        least = min(1.5 * y - 0.5 * y**3 for y in (stretch * least, stretch))
        yield stretch
