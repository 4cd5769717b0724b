"""Let a bagging classifier of any members cope with a bag that misses a class.

scikit-learn gives such a class a weight of 0, which some members misread, and others refuse a bag of one class.
"""

import copy
import warnings
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.utils import _safe_indexing


class BagMember:
    """Stands for a member in scikit-learn's loop, and fits it as that loop would unless the result is unusable."""

    def __init__(self, member: Any, n_classes: int) -> None:
        self.member, self._n_classes = member, n_classes

    def fit(self, X: Any, y: np.ndarray, **params: Any) -> None:
        weights = params.get("sample_weight")
        drawn = np.unique(y if weights is None else y[weights > 0])
        if len(drawn) == self._n_classes:
            self.member.fit(X, y, **params)
            return
        try:
            if _gives_every_class(self.member.fit(X, y, **params), X):
                return
        except ValueError:
            if len(drawn) > 1 and weights is None:
                raise
        rows = np.flatnonzero(np.isin(y, drawn))
        if len(drawn) == 1:
            self.member = DummyClassifier().fit(_safe_indexing(X, rows), y[rows])
        else:
            params = {name: _safe_indexing(value, rows) if np.ndim(value) else value for name, value in params.items()}
            self.member = clone(self.member).fit(_safe_indexing(X, rows), y[rows], **params)


def _gives_every_class(member: Any, X: Any) -> bool:
    """Return whether a fitted member's scores for one row are numbers, with one for each of its `classes_`."""
    n_classes = len(getattr(member, "classes_", ()))
    if len(getattr(member, "n_support_", range(n_classes))) != n_classes:  # libsvm renames the classes that are left
        return False
    with warnings.catch_warnings(action="ignore"):
        if hasattr(member, "predict_proba"):
            shares = member.predict_proba(X[:1])
            return shares.size == n_classes and not np.isnan(shares).any()
        return (
            n_classes < 3
            or not hasattr(member, "decision_function")
            or member.decision_function(X[:1]).size >= n_classes
        )


def member_shares(member: Any, X: Any, n_classes: int) -> np.ndarray:
    """Return a member's probability for each of the ensemble's classes, or its vote if it gives none."""
    shares = np.zeros((X.shape[0], n_classes))
    if hasattr(member, "predict_proba"):
        shares[:, member.classes_] = member.predict_proba(X)
    else:
        shares[np.arange(len(shares)), member.predict(X)] = 1
    return shares


def with_whole_members(model: Any) -> Any:
    """Return the ensemble or, if some of its members lack a class, a copy that has only the others."""
    members = getattr(model, "estimators_", ())
    is_whole = [len(member.classes_) == model.n_classes_ if hasattr(member, "classes_") else True for member in members]
    if all(is_whole) or not any(is_whole):
        return model
    twin = copy.copy(model)
    twin.estimators_ = list(compress(members, is_whole))
    twin.estimators_features_, twin.n_estimators = list(compress(model.estimators_features_, is_whole)), sum(is_whole)
    return twin


def needs_our_decision_function(model: Any) -> bool:
    """Return whether this is a bagging classifier whose members' scores scikit-learn's code could not add up."""
    has_scores = isinstance(model, BaggingClassifier) and hasattr(
        getattr(model, "estimator_", None), "decision_function"
    )
    return has_scores and with_whole_members(model) is not model
