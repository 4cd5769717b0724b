"""Seeded matrices of the kinds that break fast distance code."""

import numpy as np
import pandas as pd


def _blobs(rng, shape):
    return 4 * rng.normal(size=(12, shape[1]))[rng.integers(12, size=shape[0])] + rng.normal(size=shape)


def _with_outliers(rng, shape):
    X = _blobs(rng, shape)
    X[[shape[0] // 3, -1]] *= 1e12
    return X


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "blobs": _blobs,
    "ties": lambda rng, shape: rng.integers(3, size=shape) * 1.0,
    "near ties": lambda rng, shape: rng.integers(3, size=shape) * 0.1 + 0.7,
    "duplicates": lambda rng, shape: rng.normal(size=(9, shape[1]))[rng.integers(9, size=shape[0])],
    "constant": lambda rng, shape: np.full(shape, 0.3),
    "huge offset": lambda rng, shape: _blobs(rng, shape) + 1e6 * rng.integers(-9, 9, size=shape[1]),
    "tiny unit": lambda rng, shape: _blobs(rng, shape) * 1e-30,
    "huge unit": lambda rng, shape: _blobs(rng, shape) * 1e30,
    "mixed units": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-5, 5, size=shape[1]),
    "outliers": _with_outliers,
    "sentinels": lambda rng, shape: np.where(rng.random(shape) < 0.03 / shape[1], -999_999, rng.normal(size=shape)),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(size=shape),
    "far clusters": lambda rng, shape: rng.normal(size=shape) + 1e6 * rng.integers(3, size=(shape[0], 1)),
    "rare indicators": lambda rng, shape: (rng.random(shape) < 0.02) * 9 + rng.normal(size=shape) / 9,
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
}


def table(kind, n_rows, n_features, dtype=np.float64, seed=0):
    return KINDS[kind](np.random.default_rng(seed), (n_rows, n_features)).astype(dtype)


def rows_and_queries(kind, n_rows, n_queries, n_features, dtype=np.float64):
    X = table(kind, n_rows + n_queries, n_features, dtype)
    return X[:n_rows], X[n_rows:]


# Ways to hold a matrix of small whole numbers.
FORMS = {
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"-" + X.tobytes(), offset=1).reshape(X.shape),
    "frame": pd.DataFrame,
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int64"),
    "lists": np.ndarray.tolist,
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in ["u1", "i2", "i8", "u8", "f2", "f4", "g", "O"]},
}
