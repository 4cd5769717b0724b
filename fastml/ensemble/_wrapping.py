"""Fit an ensemble of any estimators with scikit-learn's own loop, and keep each `class_weight` on its classes.

Wrappers number the classes from 0 before their members see them, so a member's weights must be renumbered too.
"""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target

from fastml._runtime.fallback import stock_method

_SEARCH_SPACES = "param_grid", "param_distributions"


def fit_with(model: Any, substitutes: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
    """scikit-learn's `fit`, as if the model had these parameters. Its own never change."""
    twin = copy.copy(model)
    vars(twin).update(substitutes)
    stock_method(twin, "fit")(*args, **kwargs)
    fitted = vars(twin) | {name: getattr(model, name) for name in substitutes}
    vars(model).clear()
    vars(model).update(fitted)
    return model


def renumbered(estimator: Any, y: Any) -> Any:
    """The estimator, or a clone, with every `class_weight` within it by position among the classes of `y`."""
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        return estimator
    settings = {name: value for name, value in estimator.get_params().items() if _may_name_classes(name, value)}
    if not settings or type_of_target(y) not in ("binary", "multiclass"):
        return estimator
    classes = np.unique(y)
    if classes.tolist() == list(range(len(classes))):
        return estimator
    return clone(estimator).set_params(**{name: _renumbered(name, value, classes) for name, value in settings.items()})


def _may_name_classes(name: str, value: Any) -> bool:
    return name.endswith(("class_weight", *_SEARCH_SPACES)) and isinstance(value, dict | list | tuple)


def _renumbered(name: str, value: Any, classes: np.ndarray) -> Any:
    if not _may_name_classes(name, value):
        return value
    if not isinstance(value, dict):
        return [_renumbered(name, each, classes) for each in value]
    if name.endswith(_SEARCH_SPACES):
        return {key: _renumbered(key, each, classes) for key, each in value.items()}
    try:
        return dict(enumerate(compute_class_weight(value, classes=classes, y=classes).tolist()))
    except ValueError:
        return value  # its keys are not these classes, so they can only be positions already
