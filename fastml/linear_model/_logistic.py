"""The `LogisticRegression` class: validation, the start, and what to tell the user."""

import warnings
from typing import Any, Self

import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn import linear_model as stock
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight

from fastml import _sklearn
from fastml._cpu.passes import largest_magnitude
from fastml._progress import Progress
from fastml._runtime.fallback import accelerates_class, original_method, stock_method, unknown_extension
from fastml._runtime.threads import serial_blas
from fastml._validation import FLOATS, check_sample_weight, checked_for_fit, encode_classes, is_plain
from fastml.linear_model._minimise import Ending, Outcome, minimise
from fastml.linear_model._objective import Point
from fastml.linear_model._problem import Problem
from fastml.linear_model._settings import penalty_of

_PARAMETERS = """penalty alpha C l1_ratio dual tol fit_intercept intercept_scaling class_weight random_state solver
    max_iter verbose warm_start n_jobs"""
_CALLER = 4


@accelerates_class(stock.LogisticRegression, _PARAMETERS)
class LogisticRegression(stock.LogisticRegression):
    """The objective that `solver` stands for, minimised by Newton's method or L-BFGS, whichever suits the data."""

    @_sklearn.fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if reason := unknown_extension(self):
            return original_method(self, "fit", reason)(X, y, sample_weight)
        given = X, y, sample_weight
        X, y = checked_for_fit(self, X, y, accept_sparse="csr", dtype=FLOATS, order="C")
        (classes,), (labels,) = encode_classes(y[:, None])
        weights = np.ones(len(y)) if sample_weight is None else check_sample_weight(sample_weight, X, dtype=np.float64)
        if self.class_weight is not None:
            weights = weights * compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=weights)[labels]
        if weights.min() < 0:
            return original_method(self, "fit", "some weights are negative")(*given)
        penalty = penalty_of(self, X.shape)
        self.classes_ = classes
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            largest = largest_magnitude(X.data if issparse(X) else X)
            problem = Problem(X, labels, weights, len(classes), penalty, self.fit_intercept, largest)
            outcome = minimise(problem.objective, problem.cold_start(), self.tol, self.max_iter, lambda _: False)
            vars(self).update(problem.attributes(outcome.point))
        self.n_iter_ = np.array([outcome.n_iter], np.int32)
        if outcome.ending != Ending.CONVERGED: print(outcome.ending)
        return self
