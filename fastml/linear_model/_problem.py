"""A fit in the solver's coordinates, and the way between those and `coef_` and `intercept_`.

The solver sees no row without weight, no empty column, no offset and no extreme unit. None of this moves the optimum.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from fastml import _backends
from fastml._cpu.passes import largest_magnitude
from fastml.linear_model._objective import Objective, Point
from fastml.linear_model._settings import Penalty

_EXTREME = 1e100  # beyond it, or its inverse, squares are in danger
_RAREST_CLASS = 1e-12  # as a share of the weight: one with none would have an infinite intercept


class Problem:
    def __init__(self, X: Any, labels: np.ndarray, weights: np.ndarray, n_classes: int, penalty: Penalty, fit_intercept: bool, largest: float) -> None:
        self._n_features, self._n_scores, self._dtype = X.shape[1], n_classes if n_classes > 2 else 1, X.dtype
        if not weights.all():
            X, labels, weights = X[weights > 0], labels[weights > 0], weights[weights > 0]
        X, self._columns = _without_empty_columns(X) if issparse(X) else (np.require(X, None, ["C", "A"]), slice(None))
        X, self._units = (X, np.ones(X.shape[1])) if 1 / _EXTREME < largest < _EXTREME or not largest else _in_ordinary_units(X)
        self._constant = fit_intercept * (penalty.intercept_scaling or 1.0)
        self._has_free_intercept = fit_intercept and penalty.intercept_scaling is None
        total = weights.sum()
        self._shares = np.maximum(np.bincount(labels, weights, n_classes) / total, _RAREST_CLASS)
        examples = _backends.logistic().prepare(X, labels, weights / total, self._n_scores, self._constant, self._has_free_intercept)
        inverse_units = np.append(1 / self._units, not self._has_free_intercept)[:, None]
        strengths = penalty.strength / total * inverse_units
        l2 = np.minimum((1 - penalty.l1_share) * strengths * inverse_units, 1e300)
        self.objective = Objective(examples, X.shape[0], l2, penalty.l1_share * strengths if penalty.l1_share else None)

    def cold_start(self) -> Point:
        """With each class at its share of the weight."""
        parameters, logs = np.zeros((len(self._units) + 1, self._n_scores)), np.log(self._shares)
        if self._has_free_intercept:
            parameters[-1] = logs - logs.mean() if self._n_scores > 1 else logs[1] - logs[0]
        return self.objective.at(parameters)

    def warm_start(self, coef: np.ndarray, intercept: np.ndarray) -> Point:
        slopes = coef.T[self._columns] * self._units[:, None]
        level = (intercept + self.objective.examples.centre @ slopes) / self._constant if self._constant else np.zeros(self._n_scores)
        parameters = np.ascontiguousarray(np.vstack([slopes, level]))
        if self._n_scores > 1 and self.objective.l1 is None:
            parameters -= parameters.mean(axis=1, keepdims=True)
        return self.objective.at(parameters)

    def attributes(self, point: Point) -> dict[str, np.ndarray]:
        coef = np.zeros((self._n_scores, self._n_features), self._dtype)
        coef[:, self._columns] = point.parameters[:-1].T / self._units
        # From the slopes as they were rounded, or an offset would magnify that.
        intercept = self._constant * point.parameters[-1] - coef[:, self._columns] @ (self.objective.examples.centre * self._units)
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
    largest = abs(X).max(axis=0)
    units = np.ldexp(1.0, np.frexp(largest.toarray().ravel() if issparse(X) else largest)[1].clip(-1000, 1000))
    return (csr_array((X.data / units[X.indices], X.indices, X.indptr), X.shape) if issparse(X) else X / units), units
