"""A matrix lives on the host or on a GPU. These are the few things that the public layer does to either."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastml._cpu import passes


class Resident:
    """A C-ordered float matrix on a GPU.

    A range of its rows stays there. Any other index, NumPy's conversion and a pickle give a copy on the host. So
    code that was written for the host, such as scikit-learn's, is right on it too.
    """

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype, self.size, self.ndim = array, array.shape, array.dtype, array.size, 2

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        is_range = isinstance(index, slice) and index.step is None
        return Resident(self.array[index]) if is_range else on_host(self.array[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(on_host(self.array), dtype, copy=copy or None)

    def __reduce__(self) -> tuple:
        return np.asarray, (on_host(self.array),)


Matrix: TypeAlias = Any  # an `np.ndarray` or a `Resident`


def on_host(array: Any) -> np.ndarray:
    """From NumPy or CuPy."""
    return array if isinstance(array, np.ndarray | np.generic) else array.get()  # type: ignore[return-value]


def unwrapped(X: Matrix) -> Any:
    """NumPy's array or CuPy's. Most of NumPy's functions take either."""
    return X.array if isinstance(X, Resident) else X


def beside(array: Any, values: np.ndarray) -> Any:
    """`values`, wherever NumPy's or CuPy's `array` is."""
    if isinstance(array, np.ndarray):
        return values
    from fastml._cuda.memory import upload

    return upload(values)


def transformed(X: Matrix, function: Callable[[Any], Any]) -> Matrix:
    """`function` gives a new C-ordered matrix, from NumPy's array or CuPy's."""
    return Resident(function(X.array)) if isinstance(X, Resident) else function(X)


def as_floats(X: Matrix, dtype: np.dtype | type | None = None) -> Matrix:
    """`X` in C order, as float32 if that loses nothing and `dtype` is not float64. It is copied at most once."""
    return as_dtype(X, np.float32 if np.can_cast(X.dtype, np.float32) and dtype != np.float64 else np.float64)


def as_dtype(X: Matrix, dtype: type) -> Matrix:
    """In C order, and copied at most once."""
    if isinstance(X, Resident):
        return X if X.dtype == dtype else Resident(X.array.astype(dtype))
    X = np.asarray(X, dtype, order="C")
    return X if X.flags.aligned else X.copy()


def largest_magnitude(X: Matrix) -> float:
    """NaN if there is any, so this also shows whether `X` is finite."""
    if isinstance(X, Resident):
        return max(float(X.array.max()), -float(X.array.min()))
    return passes.largest_magnitude(X)


def column_means(X: Matrix) -> np.ndarray:
    if isinstance(X, Resident):
        return on_host(X.array.sum(axis=0, dtype=np.float64)) / len(X)
    return passes.column_means(X)


def weighted_column_sums(X: Matrix, weights: np.ndarray) -> np.ndarray:
    if isinstance(X, Resident):
        return on_host((X.array * beside(X.array, weights)[:, None]).sum(axis=0))
    return np.einsum("i,ij->j", weights, X)


def squares_about(X: Matrix, centre: np.ndarray) -> np.ndarray:
    """Each row's squared distance from the centre."""
    if isinstance(X, Resident):
        from fastml._cuda import rows

        return rows.squares_about(X, centre)
    return passes.squares_about(X, centre)


def unit_rows(X: Matrix) -> Matrix:
    """One more coordinate puts a row of zeros at right angles to the rest, as scikit-learn has it."""
    if isinstance(X, Resident):
        from fastml._cuda import rows

        return Resident(rows.unit_rows(X.array))
    unit = np.empty((len(X), X.shape[1] + 1))
    unit[:, :-1] = X
    passes.normalise(unit)
    return unit
