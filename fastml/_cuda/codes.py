"""*Codes* are rows in float32, less a centre and in a unit near their spread. Their dot products bound distances.

For codes a and b, ‖a‖² + ‖b‖² − 2a·b is within `error(d)` · (‖a‖² + ‖b‖²) of the true squared distance: d roundings in
the dot product, four for the rounding of the codes, and a few for the last sums. So each code comes with a *floor*,
its squared norm less that share, and the same expression in floors is a lower bound.

Far values are clamped, which brings no two rows further apart, so the lower bound holds for them too.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._arrays import Matrix
from fastml._cuda.language import Array, device, fma, own_items
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import upload, xp
from fastml._cuda.rows import measure
from fastml._sampling import middle, sample_rows

_FARTHEST = 2.0**40
CLAMPED = np.float32(_FARTHEST**2 / 2)  # no code with a lower floor has been
UNDERFLOW = 2.0**-100  # more than float32 can lose to it
_MOST_FEATURES = 1 << 16  # beyond which the bounds are too loose to pay
_MOST_BINADES = 400  # from 1 to the unit, so that float64 holds every squared distance that codes can resolve


class Codes(NamedTuple):
    values: Array
    floors: Array


def error(n_features: int) -> float:
    return (n_features + 16) * 2.0**-24 * 1.01


class Frame(NamedTuple):
    centre: Array
    unit: float

    def encode(self, X: Array) -> Codes:
        values = xp.empty(X.shape, np.float32)
        _encode.over(X.size, X, self.centre, 1 / self.unit, values)
        norms = measure(values, xp.zeros((1, X.shape[1])))
        return Codes(values, (norms * (1 - error(X.shape[1])) - UNDERFLOW).astype(np.float32))


def fit_frame(X: Matrix) -> Frame | None:
    """`None` if codes would be of no use."""
    sample = sample_rows(X, 64)
    centre = middle(sample)
    with np.errstate(over="ignore"):
        spreads = np.sort(abs(sample - centre).max(axis=1))
    spread = spreads[len(spreads) // 2] or spreads[-1] or 1.0
    if X.shape[1] > _MOST_FEATURES or not abs(math.log2(spread)) < _MOST_BINADES:
        return None
    return Frame(upload(centre), 2.0 ** math.frexp(spread)[1])


@Kernel
def _encode(X: Array, centre: Array, scale: float, codes: Array) -> None:
    for item in own_items(X.size):
        row, feature = divmod(item, len(centre))
        codes[row, feature] = min(max((X[row, feature] - centre[feature]) * scale, -_FARTHEST), _FARTHEST)


@device
def lower_bound(product: float, floor_a: float, floor_b: float) -> float:
    return fma(np.float32(-2), product, floor_a + floor_b)
