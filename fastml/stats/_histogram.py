"""Bins that show a sample's shape."""

import math

import numpy as np

_MOST_BINS = 60


def even_edges(values: np.ndarray) -> np.ndarray:
    """Rounded values lie on a lattice, and bins that ignored it would show a comb."""
    width, gaps = np.ptp(values) / min(_MOST_BINS, 2 * math.isqrt(len(values))), np.diff(np.sort(values))
    if not width:
        return np.histogram_bin_edges(values, 1)
    step = gaps.min(where=gaps > 1e-6 * width, initial=np.ptp(values))
    step = step if np.count_nonzero(gaps > 1e-6 * width) < len(gaps) else min(step, width)
    width = step * math.ceil(width / step)
    return values.min() - step / 2 + width * np.arange(math.ceil((np.ptp(values) + step) / width) + 1)


def bulk(values: np.ndarray) -> np.ndarray:
    """Without those that are far out."""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    reach = high - low or np.inf
    return values[(values >= low - reach) & (values <= high + reach)]
