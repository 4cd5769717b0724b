"""Whether scikit-learn's own code would round so much that a model that fastml fitted predicts otherwise."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn import cluster, neighbors, svm

from fastml import _sklearn
from fastml._distances import Search
from fastml._geometry import SQUARED_EUCLIDEAN
from fastml._sampling import sample_rows
from fastml.svm._sparse import is_worth_filling
from fastml.tree._grove import precise_features

NEIGHBOURS = neighbors.NearestNeighbors, neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor
_MOST_ERROR = 1e-2  # of a near neighbour's squared distance, or of an SVM's margin
_ROWS_TRIED = 100


class Loss(NamedTuple):
    column: int
    fault: str


def loss_in_sklearn(model: Any) -> Loss | None:
    if isinstance(model, NEIGHBOURS):
        is_expanded = hasattr(model, "n_samples_fit_") and _sklearn.expands_distances(model)
        is_dense = is_expanded and not issparse(rows := _sklearn.fitted_rows(model))
        return _lost_distances(rows, np.dtype(np.float64)) if is_dense else None
    if isinstance(model, cluster.KMeans) and hasattr(model, "cluster_centers_"):
        return _lost_distances(model.cluster_centers_, model.cluster_centers_.dtype)
    if isinstance(model, svm.SVC | svm.SVR) and model.kernel == "linear" and len(getattr(model, "support_", ())):
        return _lost_margin(model)
    return _rounded_column(model)


def _rounded_column(model: Any) -> Loss | None:
    trees, features = getattr(model, "estimators_", []), getattr(model, "estimators_features_", None)
    for number, tree in enumerate([model, *trees]):
        if (precise := precise_features(tree)) is not None:
            column = features[number - 1][precise[0]] if features else precise[0]
            return Loss(int(column), "needs more than the float32 that scikit-learn's trees read")
    return None


@np.errstate(over="ignore", invalid="ignore")
def _lost_distances(rows: np.ndarray, dtype: np.dtype) -> Loss | None:
    """scikit-learn's ‖x‖² − 2x·y + ‖y‖² is rounded at the size of its terms."""
    sample = sample_rows(rows, _ROWS_TRIED)
    sizes = np.mean(sample**2, axis=0)
    error = np.finfo(dtype).eps * sizes.sum()
    if error <= _MOST_ERROR * sample.var(axis=0).sum() / len(rows) ** 2:  # even if the rows lay along one line
        return None
    squares, _ = Search(rows, SQUARED_EUCLIDEAN, "cpu", sample).nearest(sample, min(len(rows), 8))
    nearest, sizes = np.where(squares > 0, squares, np.inf).min(axis=1), np.median(sample**2, axis=0)
    if np.finfo(dtype).eps * sizes.sum() > _MOST_ERROR * np.median(nearest):
        return Loss(int(sizes.argmax()), "lies so far from zero that scikit-learn's distances lose their digits")
    return None


def _lost_margin(model: Any) -> Loss | None:
    vectors, coefs = model.support_vectors_, model.dual_coef_
    if issparse(vectors):
        if not is_worth_filling(model, vectors):
            return None
        vectors, coefs = vectors.toarray(), coefs.toarray()
    sizes = np.median(vectors**2, axis=0)
    margin = 1.0 if isinstance(model, svm.SVC) else np.ptp((vectors - vectors[0]) @ (coefs[0] @ (vectors - vectors[0])))
    if np.finfo(float).eps * sizes.sum() * np.linalg.norm(coefs) > _MOST_ERROR * (margin or np.inf):
        return Loss(int(sizes.argmax()), "lies so far from zero that scikit-learn's sums lose their digits")
    return None
