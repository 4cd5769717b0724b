"""A sparse table that is narrow, such as one of one-hot columns, is solved far sooner as a dense one."""

from typing import Any

from scipy.sparse import issparse

_LEAST_DENSITY = 0.02  # libsvm's merge of two sparse rows takes about as long for a value as a tile does for a hundred


def is_worth_filling(model: Any, X: Any) -> bool:
    """The dense copy may take as much room as the kernel's cache."""
    if not issparse(X) or X.ndim != 2 or model.kernel == "precomputed":
        return False
    size = X.shape[0] * X.shape[1]
    return X.nnz >= _LEAST_DENSITY * size and 8 * size <= model.cache_size * 2**20
