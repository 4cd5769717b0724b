"""Cheap, repeatable summaries of a matrix. They steer how an answer is found, not what it is."""

import numpy as np

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def sample_rows(X: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows as float64, spread so that no period in the row order can hide."""
    if len(X) > count:
        X = X[(np.arange(count) * _GOLDEN_RATIO % 1 * len(X)).astype(np.intp)]
    return X.astype(np.float64)


def middle(sample: np.ndarray) -> np.ndarray:
    """Each column's median, as one of its own values, so that integers less it stay integers."""
    return np.sort(sample, axis=0)[len(sample) // 2].copy()
