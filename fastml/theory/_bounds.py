"""Bounds on the gap between the error on `n` samples and the true error."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from fastml.theory._checks import fraction, whole

_MOST_BITS = 200_000  # of an exact count
_MOST_SAMPLES, _MOST_CAPACITY = 10**30, 10**10


def sauer_bound(n: int, vc_dimension: int) -> int:
    """The most dichotomies of `n` points under any hypotheses of this VC dimension: Σ C(n, i), for i up to that."""
    n, capacity = whole(n, "n", 0), whole(vc_dimension, "vc_dimension", 0)
    if min(n, capacity * n.bit_length()) > _MOST_BITS:
        raise ValueError(f"This count may have more than the limit of {_MOST_BITS:,} bits.")
    if capacity >= n:
        return 1 << n
    term = total = 1
    for i in range(capacity):
        term = term * (n - i) // (i + 1)
        total += term
    return total


def _log_sauer(n: int, capacity: int) -> float:
    if 2 * capacity >= n:
        return n * math.log(2) + (math.log(special.betainc(n - capacity, capacity + 1, 0.5)) if capacity < n else 0)
    # From the largest term down. They fall at least as fast as a normal density's.
    lower = capacity - np.arange(min(capacity, 10 * math.isqrt(capacity) + 50), dtype=float)
    largest = -math.log(n + 1) - special.betaln(float(n - capacity + 1), capacity + 1)
    return largest + math.log1p(np.cumprod(lower / (n - lower + 1)).sum())


def hoeffding_bound(n: int, epsilon: float, n_hypotheses: int = 1) -> float:
    """A bound on the chance that any of M hypotheses has a gap above `epsilon`: 2 M exp(−2 ε² n), and at most 1."""
    exponent = -2 * fraction(epsilon, "epsilon") ** 2 * whole(n, "n", 1)
    return math.exp(min(0.0, math.log(2 * whole(n_hypotheses, "n_hypotheses", 1)) + exponent))


def hoeffding_sample_size(epsilon: float, delta: float, n_hypotheses: int = 1) -> int:
    """The least `n` at which `hoeffding_bound` is at most `delta`."""
    log_odds = math.log(2 * whole(n_hypotheses, "n_hypotheses", 1)) - math.log(fraction(delta, "delta"))
    return _least(lambda n: 2 * fraction(epsilon, "epsilon") ** 2 * n >= log_odds)


def vc_bound(n: int, vc_dimension: int, delta: float = 0.05) -> float:
    """The gap that no hypothesis exceeds, but with chance `delta`: √(8/n · log(4 m(2n) / δ)), with Sauer's m."""
    n, capacity = whole(n, "n", 1), whole(vc_dimension, "vc_dimension", 0)
    if n > _MOST_SAMPLES or capacity > _MOST_CAPACITY:
        raise ValueError(f"The limits are {_MOST_SAMPLES:.0e} samples and a VC dimension of {_MOST_CAPACITY:.0e}.")
    return math.sqrt(8 / n * (math.log(4) + _log_sauer(2 * n, capacity) - math.log(fraction(delta, "delta"))))


def vc_sample_size(epsilon: float, delta: float, vc_dimension: int) -> int:
    """The least `n` at which `vc_bound` is at most `epsilon`."""
    return _least(lambda n: vc_bound(n, vc_dimension, delta) <= fraction(epsilon, "epsilon"))


def _least(is_enough: Callable[[int], bool]) -> int:
    low, high = 0, _MOST_SAMPLES
    if not is_enough(high):
        raise ValueError(f"That takes more than the limit of {_MOST_SAMPLES:.0e} samples.")
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high
