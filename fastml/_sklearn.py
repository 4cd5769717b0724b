"""Everything private that fastml knows about scikit-learn, for 1.9 and 1.10."""

import functools
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn import __version__, get_config
from sklearn.base import _fit_context as fit_context
from sklearn.ensemble._bagging import _generate_bagging_indices
from sklearn.ensemble._base import _BaseHeterogeneousEnsemble as NamedEnsemble
from sklearn.ensemble._bootstrap import _get_n_samples_bootstrap as count_draws
from sklearn.linear_model._logistic import _check_solver as check_solver
from sklearn.neighbors._base import _get_weights as neighbor_weights
from sklearn.tree._tree import NODE_DTYPE as NODE
from sklearn.tree._tree import TREE_LEAF, Tree
from sklearn.utils import _align_api_if_sparse as as_configured_sparse
from sklearn.utils import _safe_indexing, validation
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions, validate_params
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.metadata_routing import _raise_for_params, process_routing
from sklearn.utils.metadata_routing import _raise_for_unsupported_routing as refuse_routing
from sklearn.utils.metaestimators import _safe_split as split_rows
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

from fastml._backends import HASHED, LISTED, NUMERIC, DamagedTreeError, GrownTree

__all__ = [
    "NODE",
    "HasMethods",
    "Interval",
    "NamedEnsemble",
    "StrOptions",
    "as_configured_sparse",
    "check_sample_weight",
    "check_solver",
    "count_draws",
    "fit_context",
    "neighbor_weights",
    "refuse_routing",
    "split_rows",
]

HAS_CATEGORIES = "split_kind" in NODE.names  # since 1.10
_PADDING = NODE.itemsize - sum(NODE[name].itemsize for name in NODE.names)
_PADDED = np.dtype([("fields", f"V{NODE.itemsize - _PADDING}"), ("padding", f"V{_PADDING}")])
VERSION_STAMP = {"_sklearn_version": __version__}  # a stock class warns of a state that lacks it
DRAWS_MISSING_SIDE_FIRST = HAS_CATEGORIES  # the same release reordered a random split's draws


def validates_like(original: Callable) -> Callable:
    """A decorator that checks a function's arguments as scikit-learn checks those of `original`."""
    constraints = vars(original)["_skl_parameter_constraints"]
    return validate_params(constraints, prefer_skip_nested_validation=True)


def detached_copy(function: Any) -> tuple[Callable, CellType]:
    """A copy of a public function, and the cell where the function itself keeps its body, within its checks."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    closure = tuple(CellType(cell.cell_contents) for cell in cells.values())
    copy = FunctionType(function.__code__, function.__globals__, closure=closure)
    return functools.wraps(function)(copy), cells["func"]


def gives_frames(estimator: Any) -> bool:
    return hasattr(estimator, "transform") and _get_output_config("transform", estimator)["dense"] != "default"


def check_algorithm_and_metric(estimator: Any) -> None:
    estimator._check_algorithm_metric()


def store_fitted_rows(estimator: Any, X: np.ndarray) -> None:
    """Leave a neighbours model as a brute-force fit would, so that scikit-learn's own methods can serve it."""
    estimator._fit_X, estimator._fit_method, estimator._tree = X, "brute", None


def fitted_rows(estimator: Any) -> Any:
    return estimator._fit_X


def index_state(estimator: Any) -> dict[str, Any]:
    """What scikit-learn's own fit has built to search with."""
    return {"_fit_X": estimator._fit_X, "_fit_method": estimator._fit_method, "_tree": estimator._tree}


def expands_distances(estimator: Any) -> bool:
    return estimator._fit_method == "brute" and estimator.effective_metric_ in ("euclidean", "l2", "sqeuclidean")


def store_fitted_targets(estimator: Any, y: np.ndarray) -> None:
    estimator._y = y


def fitted_targets(estimator: Any) -> np.ndarray:
    """A regressor's targets, or a classifier's as positions in `classes_`."""
    return estimator._y


def finish_kmeans_fit(estimator: Any, n_starts: int, tolerance: float) -> None:
    """Set what scikit-learn's own fit leaves, some of which `get_feature_names_out` and its `predict` read."""
    estimator._n_features_out, estimator._n_init, estimator._tol = len(estimator.cluster_centers_), n_starts, tolerance
    estimator._n_threads = _openmp_effective_n_threads()


def read_parameter_names_once(cls: Any) -> None:
    """scikit-learn inspects `__init__` anew in every fit, `get_params` and `clone`, which a small fit would notice."""
    names = cls._get_param_names()
    cls._get_param_names = classmethod(lambda own: names.copy() if own is cls else super(cls, own)._get_param_names())


def validate_parameters(estimator: Any) -> None:
    if not get_config()["skip_parameter_validation"]:
        estimator._validate_params()


def store_tree(estimator: Any, n_classes: np.ndarray, grown: GrownTree, counts: np.ndarray | None) -> None:
    """Copy the arrays into a new `tree_`. `counts` are from `category_counts`."""
    nodes, values, depth = grown
    arguments = [estimator.n_features_in_, n_classes, len(n_classes)]
    if counts is not None:
        arguments.append(counts)
        _store_subsets(estimator, nodes, counts)
    elif HAS_CATEGORIES:
        arguments.append(np.full(estimator.n_features_in_, -1, np.intp))
        nodes["split_kind"] = np.where(nodes["left_child"] == TREE_LEAF, TREE_LEAF, NUMERIC)
        nodes["left_cat_bitset"] = 0
        store_no_categories(estimator)
    nodes.view(_PADDED)["padding"] = bytes(_PADDING)  # or a pickle would hold whatever was in that memory
    structure = Tree(*arguments)
    structure.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values})
    estimator.tree_ = structure


def _store_subsets(tree: Any, nodes: np.ndarray, counts: np.ndarray) -> None:
    kinds = np.where(counts < 0, NUMERIC, HASHED if tree.splitter == "random" else LISTED)
    nodes["split_kind"] = np.where(
        nodes["left_child"] == TREE_LEAF, TREE_LEAF, kinds.take(nodes["feature"], mode="clip")
    )
    nodes["left_cat_bitset"][nodes["split_kind"] <= NUMERIC] = 0
    tree.is_categorical_, tree._categorical_counts = counts >= 0, counts
    if not has_category_encoder(tree):  # it is a forest's member
        tree._categorical_encoder = tree._preprocessor = None


def store_no_categories(estimator: Any) -> None:
    if HAS_CATEGORIES:
        estimator.is_categorical_ = estimator._categorical_counts = None
        estimator._categorical_encoder = estimator._preprocessor = None


def categorical_mask(estimator: Any, X: Any) -> np.ndarray | None:
    """The columns that `categorical_features` names, if there are any."""
    setting = getattr(estimator, "categorical_features", None) if HAS_CATEGORIES else None
    return None if setting is None else validation._check_categorical_features(X, setting)


def learn_categories(estimator: Any, X: Any, mask: np.ndarray) -> np.ndarray:
    """Fit the encoder of a tree or a forest. Return what `encode_categories` would."""
    estimator.is_categorical_ = mask
    return estimator._preprocess_X(X, reset=True)


def encode_categories(estimator: Any, X: Any) -> np.ndarray:
    """As float32. A category that is missing or unknown becomes NaN."""
    return estimator._preprocess_X(X, reset=False)


def has_category_encoder(estimator: Any) -> bool:
    return getattr(estimator, "_preprocessor", None) is not None


def category_counts(estimator: Any) -> np.ndarray | None:
    """For each feature, with -1 for a numeric one, or `None` if all are."""
    return estimator._categorical_counts if HAS_CATEGORIES else None


def take_columns(estimator: Any, X: Any, columns: np.ndarray) -> Any:
    """Of an array or any library's data frame, as the encoder finds them: by name, if both it and `X` have names."""
    names = getattr(estimator._preprocessor, "feature_names_in_", None)
    if names is not None and validation._get_feature_names(X) is not None:
        columns = names[columns]
    return _safe_indexing(X, columns, axis=1)


def arrays_of(structure: Any) -> tuple[np.ndarray, np.ndarray]:
    """Views of a `Tree`'s nodes and values."""
    if structure.node_count > structure.capacity:
        raise DamagedTreeError
    state = structure.__getstate__()
    return state["nodes"], state["values"]


def encode_forest_classes(forest: Any, y: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, Any]:
    """Set `classes_` and `n_classes_`, as lists. Return the labels' positions, and any weights from `class_weight`."""
    return forest._validate_y_class_weight(y, weights)


def store_forest_sampling(forest: Any, n_rows: int, n_draws: int | None, weights: np.ndarray | None) -> None:
    """What `estimators_samples_` reads."""
    forest._n_samples, forest._n_samples_bootstrap, forest._sample_weight = n_rows, n_draws, weights


def store_bagging_sampling(model: Any, n_rows: int, n_draws: int, n_features: int, weights: np.ndarray | None) -> None:
    """What `estimators_samples_` and `bag_drawer` read."""
    model._n_samples, model._max_samples, model._max_features = n_rows, n_draws, n_features
    model._sample_weight = weights


def bagging_seeds(seeds: np.ndarray) -> dict[str, np.ndarray]:
    """The state that `estimators_samples_` redraws the bags from."""
    return {"_seeds": seeds}


def bag_drawer(model: Any) -> Callable[[np.random.RandomState], tuple[np.ndarray, np.ndarray]]:
    """It gives a member's features and rows, and holds no reference to the model."""
    sizes = model.n_features_in_, model._n_samples, model._max_features, model._max_samples
    settings = model.bootstrap_features, model.bootstrap, *sizes, model._sample_weight
    return lambda generator: _generate_bagging_indices(generator, *settings)


def take_callbacks(estimator: Any) -> dict[str, Any]:
    """Remove them, with the state of the fit that they are watching."""
    names = "_skl_callbacks", "_skl_callbacks_to_teardown", "_callback_fit_ctx"
    return {name: vars(estimator).pop(name) for name in names if name in vars(estimator)}


def start_callbacks(estimator: Any, n_subtasks: int | None) -> Any:
    """The root context of a fit's callbacks, or `None` if it has none to call."""
    return estimator._init_callback_context(max_subtasks=n_subtasks) if hasattr(estimator, "_skl_callbacks") else None


def store_svm(
    estimator: Any, gamma: float, sizes: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray, steps: np.ndarray
) -> None:
    """What libsvm's own prediction reads. In these, the first class of a pair is the positive one."""
    estimator._gamma, estimator._sparse, estimator._effective_probability = gamma, False, False
    estimator._n_support, estimator._dual_coef_, estimator._intercept_ = sizes, coefs, intercepts
    estimator._probA, estimator._probB, estimator._num_iter = np.empty(0), np.empty(0), steps


def store_svm_as_sparse(estimator: Any) -> None:
    """libsvm reads the coefficients' values as a dense table, so every zero is stored."""

    def in_full(table: np.ndarray) -> Any:
        columns, starts = np.indices(table.shape, np.int32)[1].ravel(), np.arange(len(table) + 1, dtype=np.int32)
        return as_configured_sparse(csr_array((table.ravel(), columns, starts * table.shape[1]), table.shape))

    estimator.support_vectors_, estimator._sparse = as_configured_sparse(csr_array(estimator.support_vectors_)), True
    estimator.dual_coef_, estimator._dual_coef_ = in_full(estimator.dual_coef_), in_full(estimator._dual_coef_)


def svm_state(estimator: Any) -> tuple[float, Any, np.ndarray]:
    """The gamma, coefficients and intercepts that `store_svm` was given."""
    return estimator._gamma, estimator._dual_coef_, estimator._intercept_


def was_fitted_on_sparse(svm: Any) -> bool:
    return getattr(svm, "_sparse", False)


def callback_metadata(estimator: Any, sample_weight: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """What logistic regression sends to its callbacks as a task begins, and as it ends. 1.10 routes this."""
    if not hasattr(estimator, "_get_manual_callback_params"):
        if params:
            raise TypeError(f"{type(estimator).__name__}.fit() got an unexpected keyword argument {min(params)!r}")
        return (None if sample_weight is None else {"sample_weight": sample_weight},) * 2
    _raise_for_params(params, estimator, "fit")
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", sample_weight=sample_weight, **params).callback
    else:
        routed = estimator._get_manual_callback_params(sample_weight)
    return routed["on_fit_task_begin"], routed["on_fit_task_end"]
