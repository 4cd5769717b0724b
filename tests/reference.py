"""Naive NumPy versions of everything that the kernels compute. They judge every backend."""

import math

import numpy as np


def reduced_distances(X, Y, p=2):
    """The sums that decide: float64, in feature order, before any root."""
    total = np.zeros((len(X), len(Y)))
    with np.errstate(over="ignore"):
        for x, y in zip(X.T.astype(np.float64), Y.T.astype(np.float64), strict=True):
            gap = np.abs(x[:, None] - y)
            if p == math.inf:
                total = np.maximum(total, gap)
            else:
                total += math.prod([gap] * int(p)) if p == int(p) else gap**p
    return total


def distances(X, Y, p=2):
    return reduced_distances(X, Y, p) ** (1 if p == math.inf else 1 / p)


def nearest(X, queries, k, p=2):
    """`None` as the queries asks about each row, and leaves it out."""
    table = reduced_distances(X if queries is None else queries, X, p)
    if queries is None:
        np.fill_diagonal(table, np.nan)
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, axis=1), rows


def labels(X, centres):
    return reduced_distances(X, centres).argmin(axis=1)


def means(X, weights, labels, n_clusters):
    """Each cluster's weighted mean, or NaN, and its total weight."""
    result, masses = np.full((n_clusters, X.shape[1]), np.nan), np.bincount(labels, weights, n_clusters)
    for cluster in np.flatnonzero(masses):
        terms = X[labels == cluster].astype(np.float64) * weights[labels == cluster, None]
        result[cluster] = [math.fsum(column) / masses[cluster] for column in terms.T]
    return result, masses


def potential(X, weights, centre_rows):
    """Each row's weighted squared distance to the nearest of `X[centre_rows]`."""
    return weights * reduced_distances(X, X[centre_rows]).min(axis=1)
