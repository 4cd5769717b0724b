"""`to_sklearn`: a copy of a model, or of anything that holds models, made of scikit-learn's own objects."""

import io
import pickle
from types import BuiltinFunctionType, FunctionType
from typing import Any, cast

import numpy as np
from sklearn import cluster, neighbors, svm
from sklearn.base import BaseEstimator

from fastml import _sklearn
from fastml._distances import Search
from fastml._geometry import SQUARED_EUCLIDEAN
from fastml._runtime.fallback import ACCELERATED, STOCK_CLASS
from fastml._sampling import sample_rows
from fastml._validation import is_sparse
from fastml.tree._grove import precise_features

_MOST_ERROR = 1e-2  # of a near neighbour's squared distance, or of an SVM's margin
_ROWS_TRIED = 100
_NEIGHBOURS = neighbors.NearestNeighbors, neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor


def convert(model: Any) -> Any:
    """Pickle's walk finds every object. Functions and classes pass through it by reference, so lambdas can."""
    file, references = io.BytesIO(), list[Any]()
    _Converter(file, references).dump(model)
    file.seek(0)
    return _Rebuilder(file, references).load()


class _Converter(pickle.Pickler):
    def __init__(self, file: io.BytesIO, references: list) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._references = references

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, type | FunctionType | BuiltinFunctionType):
            return None
        self._references.append(_stock_version(value))
        return len(self._references) - 1

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, BaseEstimator) or not isinstance(value, tuple(STOCK_CLASS.values())):
            return NotImplemented
        stock = _stock_version(type(value))
        state = dict(cast(dict, value.__getstate__()))
        for name in "_derived", "_precise_features", *([] if hasattr(stock, "set_callbacks") else ["_skl_callbacks"]):
            state.pop(name, None)
        _refuse_rounded_columns(value)
        if isinstance(value, _NEIGHBOURS) and hasattr(value, "n_samples_fit_"):
            state |= _neighbors_state(value)
        elif isinstance(value, cluster.KMeans) and hasattr(value, "cluster_centers_"):
            _refuse_lost_distances(value, value.cluster_centers_, value.cluster_centers_.dtype)
        elif isinstance(value, svm.SVC | svm.SVR) and value.kernel == "linear" and hasattr(value, "support_"):
            _refuse_lost_margin(value)
        return object.__new__, (stock,), state


class _Rebuilder(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, references: list) -> None:
        super().__init__(file)
        self._references = references

    def persistent_load(self, number: int) -> Any:
        return self._references[number]


def _stock_version(value: Any) -> Any:
    if value in STOCK_CLASS:
        return STOCK_CLASS[value]
    if (entry := ACCELERATED.get(value.__name__)) and entry.ours is value:
        return entry.stock
    lineage = value.__mro__ if isinstance(value, type) else [value]
    if any(str(each.__module__).partition(".")[0] == "fastml" for each in lineage):
        raise TypeError(f"{value.__qualname__} needs fastml, and has no counterpart in scikit-learn.")
    return value


def _refuse(model: Any, column: int, fault: str) -> None:
    name = f" ({model.feature_names_in_[column]!r})" if hasattr(model, "feature_names_in_") else ""
    raise ValueError(
        f"Under scikit-learn, this {type(model).__name__} would predict otherwise: column {column}{name} of its input "
        f"{fault}. Shift or scale that column, as StandardScaler does, and fit again."
    )


def _refuse_rounded_columns(model: Any) -> None:
    """An ensemble is met before its members, and knows the columns' names."""
    trees, features = getattr(model, "estimators_", []), getattr(model, "estimators_features_", None)
    for number, tree in enumerate([model, *trees]):
        if (precise := precise_features(tree)) is not None:
            column = features[number - 1][precise[0]] if features else precise[0]
            _refuse(model, int(column), "needs more than the float32 that scikit-learn's trees read")


def _neighbors_state(model: Any) -> dict[str, Any]:
    rows = _sklearn.fitted_rows(model)
    if not hasattr(model, "_derived") or is_sparse(rows) or model.metric == "precomputed":
        return {}
    twin = neighbors.NearestNeighbors()
    twin.set_params(**{name: getattr(model, name) for name in twin.get_params() if name != "radius"})
    state = _sklearn.index_state(ACCELERATED["NearestNeighbors.fit"].original(twin, np.asarray(rows)))
    if _sklearn.expands_distances(twin):
        _refuse_lost_distances(model, np.asarray(rows), np.dtype(np.float64))
    return state


def _refuse_lost_distances(model: Any, rows: np.ndarray, dtype: np.dtype) -> None:
    """scikit-learn's ‖x‖² − 2x·y + ‖y‖² is rounded at the size of its terms."""
    sample = sample_rows(rows, _ROWS_TRIED)
    squares, _ = Search(rows, SQUARED_EUCLIDEAN, "cpu", sample).nearest(sample, min(len(rows), 8))
    nearest, sizes = np.where(squares > 0, squares, np.inf).min(axis=1), np.median(sample**2, axis=0)
    if np.finfo(dtype).eps * sizes.sum() > _MOST_ERROR * np.median(nearest):
        _refuse(model, int(sizes.argmax()), "lies so far from zero that scikit-learn's distances lose their digits")


def _refuse_lost_margin(model: Any) -> None:
    if not _sklearn.was_fitted_on_sparse(model) and len(model.support_):
        sizes, coefs = np.median(model.support_vectors_**2, axis=0), model.dual_coef_
        margin = 1.0 if isinstance(model, svm.SVC) else np.ptp(model.support_vectors_ @ model.coef_[0]) or np.inf
        if np.finfo(float).eps * sizes.sum() * np.linalg.norm(coefs) > _MOST_ERROR * margin:
            _refuse(model, int(sizes.argmax()), "lies so far from zero that scikit-learn's sums lose their digits")
