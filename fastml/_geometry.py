"""From a user's metric and rows to what the kernels take: a Minkowski norm over C-ordered floats.

Cosine distance is half the squared Euclidean distance between unit rows, which unlike 1 − x·y keeps its digits
for near neighbours. Rows in an extreme unit are rescaled by a power of two, which changes no digit, so that
their powers neither overflow nor vanish.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastml._cpu.summaries import largest_magnitude
from fastml._sampling import middle, sample_rows

_SAFE_LOG2 = 900  # sums of powers stay within 2 to this, either way
_LARGEST = 1e300


class Metric(NamedTuple):
    p: float
    rooted: bool = True
    cosine: bool = False


EUCLIDEAN, SQUARED_EUCLIDEAN = Metric(2.0), Metric(2.0, rooted=False)
_NAMED = {
    **dict.fromkeys(["euclidean", "l2"], EUCLIDEAN),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], Metric(1.0)),
    **dict.fromkeys(["chebyshev", "infinity"], Metric(math.inf)),
    "sqeuclidean": SQUARED_EUCLIDEAN,
    "cosine": Metric(2.0, rooted=False, cosine=True),
}


def find_metric(name: Any, parameters: dict[str, Any]) -> Metric | None:
    """The allow-list. `None` means that only scikit-learn knows this metric with these parameters."""
    if not isinstance(name, str):
        return None
    if name != "minkowski":
        return None if parameters else _NAMED.get(name)
    p = parameters.get("p", 2)
    plain = parameters.keys() <= {"p", "w"} and parameters.get("w") is None
    return Metric(float(p)) if plain and isinstance(p, Real) and float(p) > 0 else None


def unknown_metric(name: Any, parameters: dict[str, Any]) -> str:
    """The reason to fall back."""
    given = f" with {', '.join(map(str, parameters))}" if parameters else ""
    return f"the metric {name!r}{given} has no kernel"


class Space(NamedTuple):
    """A metric, and the power of two that the kernels' rows are multiplied by."""

    metric: Metric
    exponent: int

    def place(self, X: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
        """`X` for the kernels, in `dtype` if that loses nothing. It is copied at most once."""
        if self.metric.cosine:
            return _unit_rows(X)
        if self.exponent:
            scaled = np.array(X, np.float64, order="C")
            with np.errstate(over="ignore"):
                return np.ldexp(scaled, self.exponent, out=scaled).clip(-_LARGEST, _LARGEST, out=scaled)
        narrow = np.can_cast(X.dtype, np.float32) and dtype != np.float64
        X = np.asarray(X, np.float32 if narrow else np.float64, order="C")
        return X if X.flags.aligned else X.copy()

    def reach(self, radii: np.ndarray) -> np.ndarray:
        """The largest of the kernels' sums that is reported as no more than each radius.

        A radius to the power p would round, and miss rows that lie at that very distance. So this sets the sum's
        bits one by one, from the highest.
        """
        bits = np.zeros(radii.shape, np.int64)
        with np.errstate(all="ignore"):
            for bit in reversed(range(63)):
                fits = self.restore_unit(self.take_root((bits | 1 << bit).view(np.float64))) <= radii
                bits[fits] |= 1 << bit
        return bits.view(np.float64)

    def take_root(self, reduced: np.ndarray) -> np.ndarray:
        """In place."""
        if self.metric.rooted and self.metric.p not in (1, math.inf):
            reduced **= 1 / self.metric.p
        return reduced

    def restore_unit(self, distances: np.ndarray) -> np.ndarray:
        """The user's distances from the kernels', in place, once any root is taken."""
        if self.metric.cosine:
            distances *= 0.5
            return np.minimum(distances, 2, out=distances)
        if self.exponent:
            with np.errstate(over="ignore"):
                np.ldexp(distances, -self.exponent * (1 if self.metric.rooted else 2), out=distances)
        return distances


def fit_space(metric: Metric, *matrices: np.ndarray) -> Space:
    power = 1 if metric.p == math.inf else max(metric.p, 1)
    # Integers and float32 span too few binades to upset a square.
    if metric.cosine or (power <= 2 and all(X.dtype.kind != "f" or X.itemsize < 8 for X in matrices)):
        return Space(metric, 0)
    largest = max(map(largest_magnitude, matrices))
    sample = np.vstack([sample_rows(X, 32) for X in matrices]) / 2
    spreads = np.abs(sample - middle(sample)).max(axis=1)
    spreads = np.sort(spreads[spreads > 0])
    typical = spreads[(len(spreads) - 1) // 2] if len(spreads) else largest
    lowest = math.ceil(-_SAFE_LOG2 / power) - math.frexp(typical)[1]
    highest = math.floor(_SAFE_LOG2 / power) - math.frexp(largest)[1] - 1
    if lowest <= 0 <= highest:
        return Space(metric, 0)
    # If no scale suits both, the typical rows come before the outliers.
    return Space(metric, max(lowest, (lowest + highest) // 2))


def zero_rows(unit_rows: np.ndarray) -> np.ndarray:
    """A mask of those rows from a cosine space that were all zeros."""
    return unit_rows[:, -1] != 0


def _unit_rows(X: np.ndarray) -> np.ndarray:
    """One more coordinate puts a row of zeros at right angles to the rest, as scikit-learn has it."""
    unit = np.empty((len(X), X.shape[1] + 1))
    rows = unit[:, :-1]
    rows[:] = X
    largest = np.maximum(rows.max(axis=1), -rows.min(axis=1))
    unit[:, -1] = largest == 0
    # Dividing by the largest entry keeps squares in range, and gives exact multiples of a row the same bits.
    rows /= (largest + unit[:, -1])[:, None]
    unit /= np.sqrt(np.einsum("ij,ij->i", unit, unit))[:, None]
    return unit
