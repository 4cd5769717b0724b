"""Everything private that fastml knows about scikit-learn, for 1.9 and 1.10."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import _fit_context as fit_context
from sklearn.neighbors._base import _get_weights as neighbor_weights
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils._param_validation import validate_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

__all__ = ["check_sample_weight", "fit_context", "neighbor_weights"]


def validates_like(original: Callable) -> Callable:
    """A decorator that checks a function's arguments as scikit-learn checks those of `original`."""
    constraints = vars(original)["_skl_parameter_constraints"]
    return validate_params(constraints, prefer_skip_nested_validation=True)


def check_algorithm_and_metric(estimator: Any) -> None:
    estimator._check_algorithm_metric()


def store_fitted_rows(estimator: Any, X: np.ndarray) -> None:
    """Leave a neighbours model as a brute-force fit would, so that scikit-learn's own methods can serve it."""
    estimator._fit_X, estimator._fit_method, estimator._tree = X, "brute", None


def fitted_rows(estimator: Any) -> Any:
    return estimator._fit_X


def store_fitted_targets(estimator: Any, y: np.ndarray) -> None:
    estimator._y = y


def fitted_targets(estimator: Any) -> np.ndarray:
    """A regressor's targets, or a classifier's as positions in `classes_`."""
    return estimator._y


def finish_kmeans_fit(estimator: Any) -> None:
    """Set what `get_feature_names_out` and scikit-learn's own `predict` read."""
    estimator._n_features_out = len(estimator.cluster_centers_)
    estimator._n_threads = _openmp_effective_n_threads()


def start_callbacks(estimator: Any, n_subtasks: int) -> Any:
    """The root context of a fit's callbacks, or `None` if it has none to call."""
    return estimator._init_callback_context(max_subtasks=n_subtasks) if hasattr(estimator, "_skl_callbacks") else None
