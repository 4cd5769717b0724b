"""Information measures. As in `scipy.stats.entropy`, each distribution lies along `axis` and is normalised first.

`base` is the logarithm's: e by default, or 2 for bits. An `axis` of `None` takes the whole array as one distribution.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

_quietly = np.errstate(all="ignore")  # log 0 and 0 / 0 are dealt with where they arise


@_quietly
def self_information(p: Any, base: float | None = None, axis: int | None = 0) -> Any:
    """Each outcome's surprise, −log p. A single number is taken as a probability."""
    chances = _checked("p", p)
    if chances.ndim == 0 and chances > 1:
        raise ValueError(f"A single number is taken as a probability, but p is {chances}.")
    return _in_base(-np.log(_normalised("p", chances, axis) if chances.ndim else chances), base)


@_quietly
def entropy(p: Any, base: float | None = None, axis: int | None = 0) -> Any:
    """−Σ p log p."""
    p = _normalised("p", _checked("p", p), axis)
    return _in_base(-_expectation(p, np.log(p), axis), base)


@_quietly
def cross_entropy(p: Any, q: Any, base: float | None = None, axis: int | None = 0) -> Any:
    """−Σ p log q. It is infinite if `q` rules out what `p` allows."""
    p, q = _pair(p, q, axis)
    return _in_base(-_expectation(p, np.log(q), axis), base)


@_quietly
def kl_divergence(p: Any, q: Any, base: float | None = None, axis: int | None = 0) -> Any:
    """Kullback and Leibler's Σ p log(p / q). It is infinite if `q` rules out what `p` allows."""
    p, q = _pair(p, q, axis)
    logs = np.log(p / q)
    if not np.max(logs, initial=0) < np.inf:  # the ratio may only have overflowed
        logs = np.where(logs == np.inf, np.log(p) - np.log(q), logs)
    return _in_base(_expectation(p, logs, axis), base)


@_quietly
def js_divergence(p: Any, q: Any, base: float | None = None, axis: int | None = 0) -> Any:
    """Jensen and Shannon's: the mean KL of `p` and `q` from their mixture. SciPy's `jensenshannon` is its root."""
    p, q = _pair(p, q, axis)
    both = p + q
    total = _expectation(p, np.log(2 * p / both), axis) + _expectation(q, np.log(2 * q / both), axis)
    return _in_base(np.minimum(total / 2, math.log(2)), base)


def _checked(name: str, values: Any) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them first, with 0 to leave them out.")
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
    array = array.astype(np.float64, copy=False)
    if not (np.min(array, initial=0) >= 0 and np.max(array, initial=0) < np.inf):
        raise ValueError(
            f"{name} holds {array[~((array >= 0) & (array < np.inf))][0]}, which is no probability or count."
        )
    return array


def _pair(p: Any, q: Any, axis: int | None) -> tuple[np.ndarray, np.ndarray]:
    p, q = _checked("p", p), _checked("q", q)
    if p.shape != q.shape:
        try:
            p, q = np.broadcast_arrays(p, q)
        except ValueError:
            raise ValueError(f"The shapes of p and q, {p.shape} and {q.shape}, do not broadcast.") from None
    return _normalised("p", p, axis), _normalised("q", q, axis)


def _normalised(name: str, counts: np.ndarray, axis: int | None) -> np.ndarray:
    counts = np.atleast_1d(counts)
    totals = counts.sum(axis, keepdims=True)
    if not totals.all():
        raise ValueError(f"{name} holds a distribution that is empty or all zero, along axis {axis}.")
    if np.max(totals, initial=0) == np.inf:
        return _normalised(name, counts / counts.max(axis, keepdims=True), axis)
    return counts / totals


def _expectation(p: np.ndarray, logs: np.ndarray, axis: int | None) -> Any:
    """0 log 0 is 0."""
    logs *= p
    logs[p == 0] = 0.0
    return logs.sum(axis)


def _in_base(nats: Any, base: float | None) -> Any:
    """None of these measures is negative, but for rounding."""
    if base is not None and not (isinstance(base, Real) and 1 < base < math.inf):
        raise ValueError(f"base must be a number above 1, or None for e. Got {base!r}.")
    return (np.maximum(nats, 0) + 0.0) / (1 if base is None else math.log(base))
