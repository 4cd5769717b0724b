"""Naive NumPy versions of everything that the kernels compute. They judge every backend."""

import math

import numpy as np
from scipy.special import log_softmax, xlogy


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


def impurity(y, weights, criterion):
    """Of [row, output] targets, as a mean over the outputs."""
    shares = weights / weights.sum()
    if criterion in ("gini", "entropy"):
        classes = [np.bincount(column, shares) for column in y.T]
        return np.mean([1 - p @ p if criterion == "gini" else -xlogy(p, p).sum() / np.log(2) for p in classes])
    mean = shares @ y
    if criterion == "poisson":
        return (shares @ xlogy(y, y / mean)).mean() if mean.all() else np.inf
    return (shares @ (y - mean) ** 2).mean()


def risk_of_split(goes_left, y, weights, criterion):
    return sum(weights[side].sum() * impurity(y[side], weights[side], criterion) for side in (goes_left, ~goes_left))


def least_risk(X, y, weights, criterion, least_rows=1):
    """Over every threshold of every feature, with the missing values on either side."""
    splits = [(x <= level) | (np.isnan(x) & left) for x in X.T for level in np.unique(x) for left in (False, True)]
    allowed = [split for split in splits if least_rows <= split.sum() <= len(split) - least_rows]
    return min((risk_of_split(split, y, weights, criterion) for split in allowed), default=np.inf)


def leaf_of(structure, row):
    node = 0
    while structure.children_left[node] >= 0:
        value = float(row[structure.feature[node]])
        goes_left = structure.missing_go_to_left[node] if np.isnan(value) else value <= structure.threshold[node]
        node = (structure.children_left if goes_left else structure.children_right)[node]
    return node


def kernel_matrix(A, B, kernel, gamma, coef0=0.0, degree=3):
    if kernel == "rbf":
        return np.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=2))
    dots = A @ B.T
    if kernel == "linear":
        return dots
    return (gamma * dots + coef0) ** degree if kernel == "poly" else np.tanh(gamma * dots + coef0)


def dual_objective(K, y, coefs, epsilon):
    return y @ coefs - coefs @ K @ coefs / 2 - epsilon * abs(coefs).sum()


def kkt_violation(K, y, coefs, intercept, lower, upper, epsilon):
    """The most that any one coefficient would gain for a unit's move."""
    errors = y - K @ coefs - intercept
    to_rise = (errors - np.where(coefs >= 0, epsilon, -epsilon))[coefs < upper]
    to_fall = (-errors - np.where(coefs <= 0, epsilon, -epsilon))[coefs > lower]
    return max(to_rise.max(initial=0), to_fall.max(initial=0))


def log_loss_and_errors(scores, labels, weights):
    """Scores are [row, 1] for two classes. The errors are the loss's derivatives in them."""
    full = np.c_[np.zeros(len(scores)), scores] if scores.shape[1] == 1 else scores
    logs = log_softmax(full, axis=1)
    errors = weights[:, None] * (np.exp(logs) - np.eye(full.shape[1])[labels])
    return -weights @ logs[np.arange(len(labels)), labels], errors[:, -scores.shape[1] :]


def overlap(a, b, margin):
    """Of two (x, y, width, height) boxes."""
    sides = [max(0, min(a[k] + a[k + 2], b[k] + b[k + 2]) - max(a[k], b[k]) + margin) for k in (0, 1)]
    common = sides[0] * sides[1]
    return common and common / ((a[2] + margin) * (a[3] + margin) + (b[2] + margin) * (b[3] + margin) - common)


def voc_ap(boxes, found, threshold, interpolation, margin):
    """For the records of one class."""
    n_true, taken, hits = sum(not box["iscrowd"] for box in boxes), set(), []
    for detection in sorted(found, key=lambda record: -record["score"]):
        near = [
            (overlap(detection["bbox"], box["bbox"], margin), box)
            for box in boxes
            if box["image_id"] == detection["image_id"]
        ]
        most, box = max(near, key=lambda pair: pair[0], default=(0, None))
        if most < threshold:
            hits.append(False)
        elif not box["iscrowd"]:
            hits.append(box["id"] not in taken)
            taken.add(box["id"])
    recall, precision = np.cumsum(hits) / n_true, np.cumsum(hits) / np.arange(1, len(hits) + 1)
    levels = np.linspace(0, 1, 11) if interpolation == "11point" else np.arange(1, n_true + 1) / n_true
    return np.mean([precision[recall >= level].max(initial=0) for level in levels])
