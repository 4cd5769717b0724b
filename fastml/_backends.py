"""What each family asks of a backend, and the choice of one.

Matrices are finite, C-ordered, and float32 or float64. The GPU's backend also takes a `Resident` one, and Dask's a
`Spread`. Small results are NumPy's arrays. Distances are *reduced*, which is to say before the root.
"""

import functools
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._arrays import Matrix
from fastml._runtime.loading import loading_code


class Index(Protocol):
    """If the queries are themselves the indexed rows from `own_rows` on, each is left out of its own results."""

    def nearest(self, queries: Matrix, k: int, own_rows: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows, each [query, k], in order of (distance, row)."""

    def within(
        self, queries: Matrix, reach: np.ndarray, own_rows: int | None, by_distance: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances and rows up to each query's reach, end to end, and the offsets that part the queries.

        They are in order of (distance, row), or of row alone.
        """


class Neighbors(Protocol):
    def prepare(self, X: Matrix, p: float, once: bool) -> Index:
        """Index `X` under the Minkowski norm `p`. `once` says that it will serve a single search."""


class Pairwise(Protocol):
    def distances(self, X: Matrix, Y: Matrix, p: float, dtype: np.dtype, take_root: bool) -> Matrix:
        """From each row of `X` to each of `Y`."""


class Seeding(Protocol):
    """One run of k-means++. The *potential* is the weighted sum of squared distances to the nearest centre."""

    def score(self, rows: np.ndarray) -> np.ndarray:
        """The potential that each of these rows would leave, were it the next centre."""

    def accept(self, trial: int) -> None:
        """Make a centre of the row at this position in the last `score`."""

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        """The rows at which the running potential reaches these fractions of the whole."""


class Clustering(Protocol):
    """One run of Lloyd's iteration. Centres are float64."""

    def assign(self, centres: np.ndarray) -> bool:
        """Give each row its nearest centre, and say whether any label has changed."""

    def labels(self) -> np.ndarray:
        """As of the last `assign`."""

    def means(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's weighted mean and total weight."""


class Points(Protocol):
    def mean_variance(self) -> float:
        """Of the features, with no weights."""

    def squared_distances_to(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From each row to `centres[label]`."""

    def start_seeding(self) -> Seeding: ...

    def start_clustering(self, centres: np.ndarray) -> Clustering: ...


class KMeans(Protocol):
    def prepare(self, X: Matrix, weights: np.ndarray) -> Points: ...

    def label(self, X: Matrix, centres: np.ndarray) -> np.ndarray:
        """Each row's nearest centre."""

    def squared_distances_to_nearest(self, X: Matrix, centres: np.ndarray) -> np.ndarray: ...


LEAF, UNDEFINED = -1, -2  # as a node's child, and as a leaf's feature and threshold
NUMERIC, LISTED, HASHED = range(3)  # kinds of split: by a threshold, a list of categories, or their hashes
MOST_LISTED, MOST_HASHED = 256, 2**24  # categories in a feature


class DamagedTreeError(ValueError):
    def __str__(self) -> str:
        return "The tree is damaged: a node names a child or a feature that it cannot have."


class Rules(NamedTuple):
    """A tree's parameters, with fractions resolved."""

    criterion: str
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_leaf_nodes: int  # or 0, to grow depth first
    random_splits: bool
    draws_side_first: bool  # that of a random split's missing values, before its threshold
    weights_are_copies: bool  # a row of weight 3 counts as 3 rows
    min_weight_leaf: float
    min_impurity_decrease: float


class Order(NamedTuple):
    """For one tree."""

    rules: Rules
    weights: Any  # on the host, or from `Trees.hold`
    seed: int
    features: np.ndarray | None  # the table's columns that it sees, if not all


class GrownTree(NamedTuple):
    nodes: np.ndarray  # records with the fields of scikit-learn's node
    values: np.ndarray  # [node, output, class]
    depth: int


class Table(Protocol):
    def precise_features(self) -> np.ndarray:
        """A mask of those that float32 would harm, and that therefore keep float64."""

    def trees_at_once(self) -> int:
        """The most that a grower takes in one call."""


class Grower(Protocol):
    def grow(self, orders: Sequence[Order], on_pause: Callable[[], None]) -> list[GrownTree]:
        """The result is valid until the next call. `on_pause` is called several times a second, and may raise."""

    def leaves(self) -> Any:
        """Held: each row's leaf in the tree just grown, or 0 if it had no weight. Weights must not have been copies."""


class Walker(Protocol):
    """Sends rows down a fixed list of trees. Sums run in the order of the trees."""

    def leaves(self, X: Matrix) -> np.ndarray:
        """[row, tree]."""

    def each(self, X: Matrix) -> np.ndarray:
        """[row, tree], the first value of each leaf."""

    def total(self, X: Matrix) -> np.ndarray:
        """[row, value], over the trees."""

    def add_to(self, totals: np.ndarray, X: Matrix, chosen: np.ndarray) -> None:
        """`totals[chosen] += total(X[chosen])`, for a mask."""

    def votes(self, X: Matrix, weights: np.ndarray) -> np.ndarray:
        """[row, class]. Each tree gives its weight to its likeliest class, and takes it equally from the others."""


class Trees(Protocol):
    """Here matrices may hold NaN, and one for `prepare` may be in Fortran order."""

    def prepare(self, X: Matrix, random_splits: bool) -> Table: ...

    def grower(self, table: Table, y: np.ndarray, n_classes: int, node_dtype: np.dtype) -> Grower:
        """For one thread. `y` is [output, row]: int32 labels, or float64 targets with one class."""

    def prune(self, tree: GrownTree, alpha: float, on_pause: Callable[[], None]) -> GrownTree: ...

    def pruning_path(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The alphas at which the tree shrinks, and its leaves' impurity at each."""

    def walker(
        self, nodes: Sequence[np.ndarray], values: Sequence[np.ndarray], columns: Sequence[np.ndarray]
    ) -> Walker:
        """For each tree, `columns` say where in `X` its features are."""

    def parents(self, nodes: np.ndarray, n_features: int) -> np.ndarray:
        """Each node's, or -1. Raises `DamagedTreeError` unless every node is sound."""

    def paths(self, parents: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes from the root to each leaf, end to end, and the offsets that part the leaves."""

    def hold(self, values: np.ndarray) -> Any:
        """In the backend's memory, as an array that NumPy's functions take."""

    def reweight(self, weights: Any, powers: Any, rate: float) -> None:
        """`weights *= exp(rate * powers)`, for held arrays of float64 or boolean powers."""


class CategoricalTrees(Protocol):
    """What differs from the CPU's `Trees` where some columns hold codes: every whole number below a count, and NaN."""

    def prepare(self, X: np.ndarray, random_splits: bool, is_categorical: np.ndarray) -> Table: ...

    def grower(self, table: Table, y: np.ndarray, n_classes: int, node_dtype: np.dtype) -> Grower:
        """Unless splits are random, `y` is one output of at most two classes. Weights must not be copies."""

    def walker(
        self, nodes: Sequence[np.ndarray], values: Sequence[np.ndarray], columns: Sequence[np.ndarray]
    ) -> Walker: ...


LINEAR, POLYNOMIAL, RBF, SIGMOID, PRECOMPUTED = range(5)


class Kernel(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int
    centre: np.ndarray  # is taken from every row first


class Dual(NamedTuple):
    """The variables of an SVM's dual problem, or of several problems end to end. `svm/_solver.py` states it."""

    rows: np.ndarray  # int32, of the training data
    lower: np.ndarray
    upper: np.ndarray
    coefs: np.ndarray
    residuals: np.ndarray


class Goal(NamedTuple):
    epsilon: float
    gap: float  # that is good enough
    most_steps: int


class Gram(Protocol):
    """The kernel's values between training rows, computed as they are needed."""

    diagonal: np.ndarray
    capacity: int  # the most variables in a problem for `descend`
    brief_capacity: int  # the same, for a few hundred steps

    def descend(self, dual: Dual, starts: np.ndarray, goal: Goal, steps: np.ndarray) -> None:
        """Run SMO in place, on each of the problems that `starts` part, and add to its count of `steps`.

        It may stop short, so as to return within a second.
        """

    def times(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """`K[rows, columns] @ coefs`."""


class Machine(Protocol):
    def sums(self, X: Matrix) -> np.ndarray:
        """[output, row]: the support vectors' kernel values, times their coefficients."""


class Svm(Protocol):
    """Here matrices are float64."""

    def prepare(self, X: Matrix, kernel: Kernel, cache_bytes: int) -> Gram: ...

    def machine(
        self, vectors: np.ndarray, kernel: Kernel, coefs: np.ndarray, sizes: np.ndarray, outputs: np.ndarray
    ) -> Machine:
        """The vectors come in groups of these `sizes`. In group g, `coefs[k]` add to the output `outputs[g, k]`."""


class Examples(Protocol):
    """Weighted rows with class labels. Each row is taken less a centre, and with one more feature that is constant.

    Parameters are [feature, score]. Two classes have one score, and more have one each. A row's *curvature* between
    two classes is its weight times both their probabilities, as of the last `evaluate`.
    """

    centre: np.ndarray
    pass_cost: float  # of `evaluate`, in the time of one multiply-add in a tile
    row_cost: float  # of adding a row to a Gram matrix

    def evaluate(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted log loss and its gradient."""

    def moments(self, power: int) -> np.ndarray:
        """[feature, score]: the sum of the rows' first or second powers, times their curvature in that score."""

    def grams(self, pairs: np.ndarray, n_rows: int, penalties: np.ndarray) -> np.ndarray:
        """For each pair of classes, the upper triangle of the sum of the rows' outer products, times their curvature.

        A second class of `REST` stands for all but the first. Unless `n_rows` is 0, the sums are estimated from about
        that many rows for each class, chosen for a Hessian that has these `penalties` on its diagonal.
        """

    def with_features(self, features: np.ndarray) -> "Examples":
        """Of dense rows only."""


REST = -1


class NewtonStep(NamedTuple):
    """The point that a step has reached, and what it took."""

    coefs: np.ndarray
    gradient: np.ndarray  # of all but the L1 penalty
    value: float
    length: float  # as a share of the whole step
    gain: float  # that the quadratic model promised
    cost: float  # in the time of one multiply-add in a tile


class ProximalNewton(Protocol):
    latest: NewtonStep  # at first, the start

    def step(self) -> None: ...


class Logistic(Protocol):
    def prepare(
        self, X: Any, labels: np.ndarray, weights: np.ndarray, n_scores: int, constant: float, may_centre: bool
    ) -> Examples:
        """`X` may be CSR. Weights are positive."""

    def lasso(self, hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """The minimum of the quadratic about `start`, plus each variable's magnitude times its penalty."""

    def proximal_newton(self, examples: Examples, l1: np.ndarray, l2: np.ndarray, coefs: np.ndarray) -> ProximalNewton:
        """Start from `coefs`, by coordinate descent on a copy of the columns. This is for two classes, on the CPU."""


class Frechet(Protocol):
    """A symmetric matrix is given by its upper triangle. A *factor* of S is a matrix F with FFᵀ = S."""

    def add_scatter(self, upper: Matrix, X: Matrix, centre: np.ndarray) -> Matrix:
        """The sum with (X − centre)ᵀ(X − centre). It may be made in place."""

    def factor(self, upper: Matrix) -> Matrix: ...

    def root_trace(self, first: Matrix, second: Matrix) -> float:
        """The trace of the root of the product of the matrices that have these factors."""


@functools.cache
def _load(module: str) -> Any:
    with loading_code():
        return import_module(module)


def neighbors(device: str) -> Neighbors:
    return _load(f"fastml._{device}.neighbors")


def pairwise(device: str) -> Pairwise:
    return _load(f"fastml._{device}.pairwise")


def kmeans(device: str) -> KMeans:
    return _load(f"fastml._{device}.kmeans")


def trees(device: str) -> Trees:
    return _load(f"fastml._{device}.trees")


def categorical_trees() -> CategoricalTrees:
    return _load("fastml._cpu.trees.categorical")


def svm(device: str) -> Svm:
    return _load(f"fastml._{device}.svm")


def frechet(device: str) -> Frechet:
    return _load(f"fastml._{device}.frechet")


def logistic(device: str) -> Logistic:
    return _load(f"fastml._{device}.logistic")
