"""What each family asks of a backend, and the choice of one.

Matrices are finite, C-ordered, and float32 or float64. Distances are *reduced*, which is to say before the root.
"""

from importlib import import_module
from typing import Any, Protocol

import numpy as np

from fastml._runtime.config import get_config


class Index(Protocol):
    """If the queries are themselves the indexed rows from `own_rows` on, each is left out of its own results."""

    def nearest(self, queries: np.ndarray, k: int, own_rows: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows, each [query, k], in order of (distance, row)."""

    def within(
        self, queries: np.ndarray, reach: np.ndarray, own_rows: int | None, by_distance: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances and rows up to each query's reach, end to end, and the offsets that part the queries.

        They are in order of (distance, row), or of row alone.
        """


class Neighbors(Protocol):
    def prepare(self, X: np.ndarray, p: float, once: bool) -> Index:
        """Index `X` under the Minkowski norm `p`. `once` says that it will serve a single search."""


class Pairwise(Protocol):
    def distances(self, X: np.ndarray, Y: np.ndarray, p: float, dtype: np.dtype, take_root: bool) -> np.ndarray:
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

    def start_seeding(self) -> Seeding: ...

    def start_clustering(self, centres: np.ndarray) -> Clustering: ...


class KMeans(Protocol):
    def prepare(self, X: np.ndarray, weights: np.ndarray) -> Points: ...

    def label(self, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Each row's nearest centre."""

    def squared_distances_to(self, X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From each row to `centres[label]`."""


def _family(name: str) -> Any:
    return import_module(f"fastml._{get_config()['device']}.{name}")


def neighbors() -> Neighbors:
    return _family("neighbors")


def pairwise() -> Pairwise:
    return _family("pairwise")


def kmeans() -> KMeans:
    return _family("kmeans")
