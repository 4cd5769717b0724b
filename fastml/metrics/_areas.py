"""ROC AUC and average precision, and their averages over classes, labels or rows."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn import metrics as stock

from fastml._cpu import ranking
from fastml.metrics._curves import binary_average_precision, binary_roc_auc, is_label
from fastml.metrics._inputs import (
    Classes,
    among,
    as_array,
    as_floats,
    as_indicators,
    as_weights,
    classes_of,
    replaces,
    require,
)

Metric = Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]
_AVERAGES = "macro", "micro", "weighted", "samples", None


@replaces(stock.roc_auc_score)
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> Any:
    require(average in _AVERAGES and multi_class in ("raise", "ovr", "ovo"))
    require(sample_weight is None or np.size(sample_weight))
    require(max_fpr is None or (isinstance(max_fpr, Real) and 0 < max_fpr <= 1))
    y, scores, max_fpr = as_array(y_true), as_floats(y_score), float(max_fpr or 1)
    weights = as_weights(sample_weight, len(y))
    if y.ndim == 2:
        return _averaged(partial(binary_roc_auc, max_fpr=max_fpr), as_indicators(y), scores, weights, average)
    classes = classes_of(y)
    if scores.shape == (len(y), 2) and len(classes.names) == 1:  # the result is NaN, whichever column was meant
        scores = scores.sum(axis=1)
    if scores.shape == y.shape and len(classes.names) <= 2:
        return binary_roc_auc(classes.labels, scores, weights, max_fpr)
    names, places = classes if labels is None else among(classes, labels)
    require(scores.shape == (len(y), len(names)) and len(names) > 2 and np.allclose(1, scores.sum(axis=1)))
    require(max_fpr == 1 and multi_class != "raise" and average != "samples")
    if multi_class == "ovr":
        return _averaged(binary_roc_auc, _one_hot(Classes(names, places)), scores, weights, average)
    require(average in ("macro", "weighted") and weights is None)
    return (
        _one_against_one(places, scores, average == "weighted")
        if len(classes.names) > 1
        else binary_roc_auc(classes.labels, scores[:, 0], None)
    )


@replaces(stock.average_precision_score)
def average_precision_score(
    y_true: Any, y_score: Any, *, average: str | None = "macro", pos_label: Any = 1, sample_weight: Any = None
) -> Any:
    require(average in _AVERAGES and is_label(pos_label))
    y, scores = as_array(y_true), as_floats(y_score)
    weights, classes = as_weights(sample_weight, len(y)), classes_of(y) if y.ndim == 1 else None
    if classes is None or len(classes.names) > 2:
        require(pos_label == 1)
        if classes and scores.ndim == 1:  # given a list, scikit-learn 1.9 fails before it can say so
            raise ValueError(
                "`y_score` needs to be of shape `(n_samples, n_classes)`, since `y_true` contains multiple classes. "
                f"Got `y_score.shape={scores.shape}`."
            )
        return _averaged(
            binary_average_precision, _one_hot(classes) if classes else as_indicators(y), scores, weights, average
        )
    present = classes.names.tolist()
    require(scores.shape == y.shape and (pos_label in present or len(present) == 1))
    return binary_average_precision(~classes.labels if pos_label == present[0] else classes.labels, scores, weights)


def _one_hot(classes: Classes) -> np.ndarray:
    return (np.arange(len(classes.names))[:, None] == classes.labels).T


def _averaged(
    metric: Metric, truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | None, average: str | None
) -> Any:
    require(truth.shape == scores.shape)
    if average == "micro":
        return metric(truth.ravel(), scores.ravel(), None if weights is None else weights.repeat(truth.shape[1]))
    shares = None
    if average == "samples":
        shares, weights = weights, None
    else:
        truth, scores = truth.T, scores.T
    if average == "weighted":
        shares = truth.sum(axis=1) if weights is None else np.einsum("ki,i->k", truth, weights)
        if not shares.any():
            require(np.isfinite(scores).all())
            return 0.0
    pairs = zip(np.ascontiguousarray(truth), np.ascontiguousarray(scores), strict=True)
    results = np.array([metric(*pair, weights) for pair in pairs])
    if average is None:
        return results
    return float(results.mean() if shares is None else np.average(np.where(shares == 0, 0, results), weights=shares))


def _one_against_one(labels: np.ndarray, scores: np.ndarray, is_weighted: bool) -> float:
    """Hand and Till's measure, over the classes that are present. Each column is sorted once for all its pairs."""
    order, sizes = labels.argsort(), np.bincount(labels)
    present = np.flatnonzero(sizes)
    areas, sizes = np.empty((len(present), len(present))), sizes[present]
    for own, column in enumerate(present):
        by_class = np.split(scores[order, column], sizes.cumsum()[:-1])
        ranking.sort_in_place(*by_class)
        areas[own] = [ranking.areas(other, by_class[own])[0] for other in by_class]
    first, second = np.triu_indices(len(present), 1)
    shares = sizes[first] + sizes[second] if is_weighted else None
    return float(np.average((areas + areas.T)[first, second] / 2, weights=shares))
