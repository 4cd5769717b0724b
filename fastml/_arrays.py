"""A matrix lives on the host, on a GPU or on a Dask cluster. Here is all that the public layer does to any."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._cpu import passes
from fastml._runtime.threads import map_in_threads

_VALUES_PER_SLAB, _VALUES_PER_COPY = 1 << 24, 1 << 21


class Elsewhere:
    """A C-ordered float matrix that is not in this process's memory.

    An index, NumPy's conversion and a pickle give a copy that is. So code that was written for NumPy's arrays, such as
    scikit-learn's, is right on it too.
    """

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype, self.size, self.ndim = array, array.shape, array.dtype, array.size, 2

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return on_host(self.array[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(on_host(self.array), dtype, copy=copy or None)

    def __reduce__(self) -> tuple:
        return np.asarray, (on_host(self.array),)


class Resident(Elsewhere):
    """On a GPU. A range of its rows stays there."""

    def __getitem__(self, index: Any) -> Any:
        is_range = isinstance(index, slice) and index.step is None
        return Resident(self.array[index]) if is_range else on_host(self.array[index])


class Spread(Elsewhere):
    """A Dask array, in blocks of whole rows. The rows that a mask chooses stay there."""

    def __getitem__(self, index: Any) -> Any:
        is_mask = isinstance(index, np.ndarray) and index.dtype == bool
        return spread(self.array[index]) if is_mask else on_host(self.array[index])

    @functools.cached_property
    def largest_magnitude(self) -> float:
        return float(abs(self.array).max().compute())


type Matrix = Any  # an `np.ndarray` or an `Elsewhere`


def is_dask_matrix(X: Any) -> bool:
    """Of dense numbers."""
    is_dask = "dask.array" in sys.modules and isinstance(X, sys.modules["dask.array"].Array)
    return is_dask and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "biuf" and type(X._meta) is np.ndarray


def spread(X: Any) -> Any:
    """A Dask matrix as a `Spread`. Anything else is left as it is."""
    if not is_dask_matrix(X):
        return X
    if np.isnan(X.shape).any():  # as from a data frame
        X = X.copy().compute_chunk_sizes()
    if not X.size:
        return X
    X = X.rechunk((tuple(filter(None, X.chunks[0])), -1))  # Dask's own reductions fail on an empty block
    return transformed(
        Spread(X), functools.partial(as_dtype, dtype=np.float32 if X.dtype == np.float32 else np.float64)
    )


def on_host(array: Any) -> np.ndarray:
    """From NumPy, CuPy or Dask."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    return np.asarray(array.compute()) if hasattr(array, "compute") else array.get()


def unwrapped(X: Matrix) -> Any:
    """NumPy's, CuPy's or Dask's array. Most of NumPy's functions take any."""
    return X.array if isinstance(X, Elsewhere) else X


def beside(array: Any, values: np.ndarray) -> Any:
    """`values`, in a form that can meet NumPy's, CuPy's or Dask's `array`."""
    if not hasattr(array, "__cuda_array_interface__"):
        return values
    from fastml._cuda.memory import upload

    return upload(values)


def transformed(X: Matrix, function: Callable[[Any], Any]) -> Matrix:
    """`function` gives a C-ordered matrix, from NumPy's array or CuPy's. For a `Spread`, it must keep the rows."""
    if isinstance(X, Spread):
        example = function(np.zeros((1, X.shape[1]), X.dtype))
        chunks = X.array.chunks[0], example.shape[1:]
        return Spread(X.array.map_blocks(function, chunks=chunks, dtype=example.dtype, meta=example[:0, :0]))
    return Resident(function(X.array)) if isinstance(X, Resident) else function(X)


def as_floats(X: Matrix, dtype: np.dtype | type | None = None) -> Matrix:
    """`X` in C order, as float32 if that loses nothing and `dtype` is not float64. It is copied at most once."""
    return as_dtype(X, np.float32 if np.can_cast(X.dtype, np.float32) and dtype != np.float64 else np.float64)


def as_dtype(X: Matrix, dtype: type) -> Matrix:
    """In C order, and copied at most once."""
    if isinstance(X, Elsewhere):
        return X if X.dtype == dtype else type(X)(X.array.astype(dtype))
    X = np.asarray(X, dtype, order="C")
    return X if X.flags.aligned else X.copy()


def copied(X: Matrix) -> Matrix:
    """Return a copy of a C-ordered matrix. On the host, threads share the work, most of which is page faults."""
    if isinstance(X, Resident):
        return Resident(X.array.copy())
    result, height = np.empty(X.shape, X.dtype), _VALUES_PER_COPY // X.shape[1] + 1
    slabs = [slice(first, first + height) for first in range(0, len(X), height)]
    list(map_in_threads(lambda slab, _: np.copyto(result[slab], X[slab]), slabs, len(slabs)))
    return result


def largest_magnitude(X: Matrix) -> float:
    """NaN if there is any, so this also shows whether `X` is finite."""
    if isinstance(X, Spread):
        return X.largest_magnitude
    if isinstance(X, Resident):
        return max(float(X.array.max()), -float(X.array.min()))
    return passes.largest_magnitude(X)


def column_means(X: Matrix) -> np.ndarray:
    if isinstance(X, Elsewhere):
        return on_host(X.array.sum(axis=0, dtype=np.float64)) / len(X)
    return passes.column_means(X)


def weighted_column_sums(X: Matrix, weights: np.ndarray) -> np.ndarray:
    if isinstance(X, Resident):  # a slab at a time, as the products are float64
        height = _VALUES_PER_SLAB // X.shape[1] + 1
        slabs = (slice(first, first + height) for first in range(0, len(X), height))
        return on_host(sum((X.array[slab] * beside(X.array, weights[slab])[:, None]).sum(axis=0) for slab in slabs))
    if isinstance(X, Spread):
        return on_host((X.array * weights[:, None]).sum(axis=0))
    return np.einsum("i,ij->j", weights, X)


def column_magnitudes(X: Matrix) -> np.ndarray:
    return on_host(abs(unwrapped(X)).max(axis=0))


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
