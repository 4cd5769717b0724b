"""A fit in the solver's coordinates, and the way between those and `coef_` and `intercept_`.

The solver sees no row without weight, no empty column, no offset and no extreme unit. None of this moves the optimum.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from fastml import _backends
from fastml._arrays import Spread, as_floats, column_magnitudes, largest_magnitude, transformed
from fastml.linear_model._objective import Objective, Point
from fastml.linear_model._settings import Penalty

_STRONGEST = 1e280  # penalty, which is as good as infinite
_EXTREME = 1e100  # beyond it, or its inverse, squares are in danger


class Problem:
    def __init__(
        self, X: Any, labels: np.ndarray, weights: np.ndarray, n_classes: int, penalty: Penalty, fit_intercept: bool
    ) -> None:
        self._n_features, self._n_scores = X.shape[1], n_classes if n_classes > 2 else 1
        self._dtype = X.dtype if penalty.intercept_scaling is None else np.dtype(np.float64)  # as liblinear gives
        if not weights.all():
            X, labels, weights = X[weights > 0], labels[weights > 0], weights[weights > 0]
        X, self._columns = _without_empty_columns(X) if issparse(X) else (as_floats(X), slice(None))
        X, self._units = _in_ordinary_units(X)
        self._constant, total = fit_intercept * (penalty.intercept_scaling or 1.0), weights.sum()
        is_intercept_free = fit_intercept and penalty.intercept_scaling is None
        examples = _backends.logistic("dask" if isinstance(X, Spread) else "cpu").prepare(
            X, labels, weights / total, self._n_scores, self._constant, is_intercept_free
        )
        inverse_units = np.append(1 / self._units, not is_intercept_free)[:, None]
        with np.errstate(over="ignore"):
            strengths = np.minimum(min(penalty.strength / total, _STRONGEST) * inverse_units, _STRONGEST)
            l2 = np.minimum((1 - penalty.l1_share) * strengths * inverse_units, _STRONGEST)
        self.objective = Objective(
            examples, len(labels), l2, penalty.l1_share * strengths if penalty.l1_share else None
        )
        # Taking columns out of CSR costs more than leaving them in.
        self.is_worth_screening = penalty.l1_share > 0 and not issparse(X)

    def cold_start(self) -> Point:
        """At zero, where curvature is greatest. From the classes' shares, steps would overshoot for the rare ones."""
        return self.objective.at(np.zeros((len(self._units) + 1, self._n_scores)))

    def warm_start(self, coef: np.ndarray, intercept: np.ndarray | float) -> Point:
        if np.shape(coef) != (self._n_scores, self._n_features):
            found = np.add(np.shape(coef), (0, self._constant > 0))
            wanted = (self._n_scores, self._n_features + (self._constant > 0))
            raise ValueError(f"Initialization coef is of shape {tuple(found.tolist())}, expected shape {wanted}")
        slopes = coef.T[self._columns] * self._units[:, None]
        level = (
            (intercept + self.objective.examples.centre @ slopes) / self._constant
            if self._constant
            else np.zeros(self._n_scores)
        )
        parameters = np.ascontiguousarray(np.vstack([slopes, level]))
        if self._n_scores > 1 and self.objective.l1 is None:
            parameters -= parameters.mean(axis=1, keepdims=True)
        return self.objective.at(parameters)

    def attributes(self, point: Point) -> dict[str, np.ndarray]:
        coef = np.zeros((self._n_scores, self._n_features), self._dtype)
        coef[:, self._columns] = point.parameters[:-1].T / self._units
        # From the slopes as they were rounded, or an offset would magnify that.
        intercept = self._constant * point.parameters[-1] - coef[:, self._columns] @ (
            self.objective.examples.centre * self._units
        )
        if self._n_scores > 1:
            intercept -= intercept.mean()
        return {"coef_": coef, "intercept_": intercept.astype(self._dtype)}


def _without_empty_columns(X: Any) -> tuple[Any, np.ndarray | slice]:
    """Hashed features leave most of a million columns empty."""
    if X.shape[1] * 16 < X.nnz:
        return X, slice(None)
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = is_used[0] = True
    if is_used.mean() > 0.75:
        return X, slice(None)
    places, columns = (is_used.cumsum() - 1).astype(X.indices.dtype), np.flatnonzero(is_used)
    return csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], len(columns))), columns


def _in_ordinary_units(X: Any) -> tuple[Any, np.ndarray]:
    if 1 / _EXTREME < (largest_magnitude(X.data if issparse(X) else X) or 1) < _EXTREME:
        return X, np.ones(X.shape[1])
    largest = abs(X).max(axis=0).toarray().ravel() if issparse(X) else column_magnitudes(X)
    units = np.ldexp(1.0, np.frexp(largest)[1].clip(-1000, 1000))
    if issparse(X):
        return csr_array((X.data / units[X.indices], X.indices, X.indptr), X.shape), units
    return transformed(X, lambda rows: rows / units), units
