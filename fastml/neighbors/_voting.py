"""Predictions from neighbours, in batches, so that no table of votes outgrows the neighbours themselves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._sklearn import fitted_targets, neighbor_weights

_VALUES_PER_BATCH = 1 << 18


def _ballots(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The neighbours, their weights unless uniform, and the fitted targets as [row, output]."""
    if model.weights in (None, "uniform"):
        rows, weights = model.kneighbors(X, return_distance=False), None
    else:
        distances, rows = model.kneighbors(X)
        weights = np.asarray(neighbor_weights(distances, model.weights))
    targets = fitted_targets(model)
    return rows, weights, targets.reshape(len(targets), -1)


def _batches(n_queries: int, width: int) -> Iterator[slice]:
    size = max(1, _VALUES_PER_BATCH // width)
    return (slice(start, start + size) for start in range(0, n_queries, size))


def _tally(rows: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, n_classes: int) -> Iterator[np.ndarray]:
    """The votes of each batch of queries, as [query, class]."""
    if weights is not None and not weights.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. "
            "Please modify 'weights' to avoid this case if you are using a user-defined function."
        )
    for batch in _batches(len(rows), rows.shape[1] + n_classes):
        cells = labels[rows[batch]]
        cells += n_classes * np.arange(len(cells))[:, None]
        votes = np.bincount(cells.ravel(), None if weights is None else weights[batch].ravel(), len(cells) * n_classes)
        yield votes.reshape(-1, n_classes)


def _class_lists(model: Any) -> list[np.ndarray]:
    return model.classes_ if model.outputs_2d_ else [model.classes_]


def predict_classes(model: Any, X: Any) -> np.ndarray:
    rows, weights, targets = _ballots(model, X)
    columns = [
        classes[np.concatenate([votes.argmax(axis=1) for votes in _tally(rows, weights, labels, len(classes))])]
        for labels, classes in zip(targets.T, _class_lists(model), strict=True)
    ]
    return np.stack(columns, axis=1) if model.outputs_2d_ else columns[0]


def predict_shares(model: Any, X: Any) -> np.ndarray | list[np.ndarray]:
    rows, weights, targets = _ballots(model, X)
    tables = []
    for labels, classes in zip(targets.T, _class_lists(model), strict=True):
        shares, done = np.empty((len(rows), len(classes))), 0
        for votes in _tally(rows, weights, labels, len(classes)):
            np.divide(votes, votes.sum(axis=1, keepdims=True), out=shares[done : done + len(votes)])
            done += len(votes)
        tables.append(shares)
    return tables if model.outputs_2d_ else tables[0]


def predict_means(model: Any, X: Any) -> np.ndarray:
    rows, weights, targets = _ballots(model, X)
    parts = []
    for batch in _batches(len(rows), rows.shape[1] * targets.shape[1]):
        values = targets[rows[batch]]
        if weights is None:
            parts.append(values.mean(axis=1))
        else:
            shares = weights[batch, :, None].astype(np.float64)
            parts.append((values * shares).sum(axis=1) / shares.sum(axis=1))
    return np.concatenate(parts).reshape(len(rows), *fitted_targets(model).shape[1:])
