"""From a tree's parameters to its fitted state, on data that is encoded once for any number of trees."""

import math
import threading
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight

from fastml import _backends, _sklearn
from fastml._backends import Grower, GrownTree, Rules
from fastml._runtime.fallback import original_method
from fastml._validation import check_sample_weight, encode_classes
from fastml.tree._growers import Growers
from fastml.tree._inputs import NEGATIVE_WEIGHTS, checked_for_fit, reason_not_to_grow, regression_targets

SEED_LIMIT = 2**31 - 1

_of_thread = threading.local()


def seeded(seed: int) -> np.random.RandomState:
    """This thread's one generator, seeded anew. Making another would cost as much as a small tree."""
    if not hasattr(_of_thread, "generator"):
        _of_thread.generator = np.random.RandomState()
    _of_thread.generator.seed(seed)
    return _of_thread.generator


class Training:
    """Rows and their targets, ready for trees to be grown on them from any thread.

    `y` is [output, row]: float64 targets, or positions among each output's `classes`.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, classes: list[np.ndarray] | None, splitter: str) -> None:
        self.X, self.y, self._classes = X, y, classes
        self._n_classes = np.array([1] * len(y) if classes is None else [len(each) for each in classes], np.intp)
        self._backend = _backends.trees()
        table = self._backend.prepare(X, random_splits=splitter == "random")
        self.precise = table.precise_features()
        self.growers = Growers(partial(self._backend.grower, table, y, int(self._n_classes.max()), _sklearn.NODE))

    def grow(
        self,
        tree: Any,
        weights: np.ndarray,
        features: np.ndarray | None = None,
        *,
        weights_are_copies: bool = False,
        on_pause: Callable[[], None] = lambda: None,
    ) -> Any:
        """Fit `tree` as if on `X[:, features]`. `on_pause` is called several times a second, and may raise."""
        weights = np.ascontiguousarray(weights, np.float64)
        n_features = len(self.precise if features is None else features)
        rules = _rules_of(tree, n_features, weights, weights_are_copies)
        state = tree.random_state
        seed = (seeded(int(state)) if isinstance(state, Integral) else check_random_state(state)).randint(0, SEED_LIMIT)

        def grow_with(grower: Grower) -> GrownTree:
            grown = grower.grow(rules, weights, seed, features, on_pause)
            return self._backend.prune(grown, tree.ccp_alpha, on_pause) if tree.ccp_alpha else grown

        self.growers.lend(grow_with, partial(self._store, tree, features, rules))
        return tree

    def _store(self, tree: Any, features: np.ndarray | None, rules: Rules, grown: GrownTree) -> None:
        is_precise = self.precise if features is None else self.precise[features]
        tree.n_features_in_, tree.n_outputs_, tree.max_features_ = len(is_precise), len(self.y), rules.max_features
        if self._classes is not None:
            is_single = len(self.y) == 1
            tree.classes_ = self._classes[0] if is_single else list(self._classes)
            tree.n_classes_ = self._n_classes[0] if is_single else self._n_classes.copy()
        precise = np.flatnonzero(is_precise)
        used = np.intersect1d(precise, grown.nodes["feature"]) if len(precise) else precise
        tree._precise_features = used if len(used) else None
        _sklearn.store_tree(tree, self._n_classes, *grown)


def fit(tree: Any, X: Any, y: Any, sample_weight: Any, check_input: bool) -> Any:
    reason = reason_not_to_grow(tree, X)
    if not reason:
        rows, targets = checked_for_fit(tree, X, y, separately=True, ensure_2d=False, dtype=None)
        encoded, classes = encode_targets(tree, targets)
        if len(targets) != len(rows):
            raise ValueError(f"Number of labels={len(targets)} does not match number of samples={len(rows)}")
        weights = check_sample_weight(sample_weight, rows, dtype=np.float64) * class_weights(tree, targets)
        if not weights.min() < 0:
            training = Training(rows, encoded, classes, tree.splitter)
            training.growers.expect(1)
            return training.grow(tree, weights)
    original = original_method(tree, "fit", reason or NEGATIVE_WEIGHTS)
    tree._precise_features = None
    return original(X, y, sample_weight, check_input)


def encode_targets(tree: Any, y: np.ndarray) -> tuple[np.ndarray, list[np.ndarray] | None]:
    """The `y` and `classes` of a `Training` for this tree."""
    columns = y.reshape(len(y), -1)
    if not is_classifier(tree):
        return regression_targets(tree, columns), None
    classes, positions = encode_classes(columns)
    return np.stack(positions, axis=1, dtype=np.int32).T, classes


def class_weights(tree: Any, y: np.ndarray) -> np.ndarray | float:
    """For each row."""
    return 1.0 if tree.class_weight is None else compute_sample_weight(tree.class_weight, y)


def _rules_of(tree: Any, n_features: int, weights: np.ndarray, weights_are_copies: bool) -> Rules:
    def count_of(setting: Any) -> int:
        return int(setting) if isinstance(setting, Integral) else math.ceil(setting * len(weights))

    total = weights.sum()
    if not 0 < total < math.inf:
        raise ValueError(f"The weights of the rows, with those of their classes, add up to {total}.")
    least_rows, least_weight = count_of(tree.min_samples_leaf), tree.min_weight_fraction_leaf * total
    return Rules(
        criterion=tree.criterion,
        max_features=_max_features(tree.max_features, n_features),
        max_depth=tree.max_depth or len(weights),
        min_samples_split=max(count_of(tree.min_samples_split), 2 * least_rows),
        min_samples_leaf=1 if weights_are_copies else least_rows,
        max_leaf_nodes=tree.max_leaf_nodes or 0,
        random_splits=tree.splitter == "random",
        draws_side_first=_sklearn.DRAWS_MISSING_SIDE_FIRST,
        weights_are_copies=weights_are_copies,
        min_weight_leaf=max(least_weight, least_rows) if weights_are_copies else least_weight,
        min_impurity_decrease=tree.min_impurity_decrease,
    )


def _max_features(setting: Any, n_features: int) -> Any:
    if setting is None or isinstance(setting, Integral):
        return setting or n_features
    if isinstance(setting, str):
        return max(1, int(math.sqrt(n_features) if setting == "sqrt" else math.log2(n_features)))
    return max(1, int(setting * n_features))
