"""Cheap, repeatable summaries of a matrix, for choosing a method, an origin or a scale."""

import numpy as np

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_VALUES_ALWAYS_ALLOWED = 1 << 17


def sample_rows(X: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows as float64, spread so that no period in the row order can hide."""
    count = min(count, max(len(X) // 16, _VALUES_ALWAYS_ALLOWED // X.shape[1], 4))  # callers make a few copies
    if len(X) > count:
        X = X[(np.arange(count) * _GOLDEN_RATIO % 1 * len(X)).astype(np.intp)]
    return np.array(X, np.float64)


def middle(sample: np.ndarray) -> np.ndarray:
    """Each column's median, as one of its own values, so that integers less it stay integers."""
    return np.sort(sample, axis=0)[len(sample) // 2].copy()
