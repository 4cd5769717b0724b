"""The steps of k-means. Bounds skip most rows, codes discard most centres, and float64 settles close calls."""

from functools import cached_property

import numpy as np

from fastml._cpu.codes import Codes, Frame, encode, fit_frame
from fastml._cpu.kmeans.assignment import Assignment
from fastml._cpu.kmeans.measuring import label_directly, squared_distances_to
from fastml._cpu.kmeans.repeats import find_repeats
from fastml._cpu.kmeans.seeding import Seeding
from fastml._cpu.kmeans.totals import Totals
from fastml._cpu.passes import column_means
from fastml._cpu.tiles import frozen
from fastml._sampling import sample_rows

__all__ = ["label", "prepare", "squared_distances_to_nearest"]
_FEWEST_PAIRS_FOR_CODES = 1 << 14


class Points:
    """Weighted rows, encoded once for every start and step of a fit."""

    def __init__(self, X: np.ndarray, weights: np.ndarray) -> None:
        self._X, self._weights = frozen(X), frozen(weights)
        self._frame = fit_frame(X)
        self._codes = encode(X, self._frame)

    def mean_variance(self) -> float:
        X = self._X
        return float(squared_distances_to(X, column_means(X)[None], np.zeros(len(X), np.int32)).sum() / X.size)

    def squared_distances_to(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return squared_distances_to(self._X, centres, labels)

    def start_seeding(self) -> Seeding:
        return Seeding(self._X, self._weights, self._frame, self._codes)

    def start_clustering(self, centres: np.ndarray) -> "Clustering":
        return Clustering(centres, self._frame, *self._distinct)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray, Codes, np.ndarray | slice]:
        repeats = find_repeats(self._X)
        if repeats is None:
            return self._X, self._weights, self._codes, slice(None)
        X, weights = self._X.take(repeats.kept, axis=0), np.bincount(repeats.stand_in, self._weights)
        return frozen(X), frozen(weights), encode(X, self._frame), repeats.stand_in


class Clustering:
    def __init__(
        self,
        centres: np.ndarray,
        frame: Frame,
        X: np.ndarray,
        weights: np.ndarray,
        codes: Codes,
        stand_in: np.ndarray | slice,
    ) -> None:
        self._assignment = Assignment(X, frame, codes, centres, many_steps=True)
        self._totals, self._stand_in = Totals(X, weights, len(centres)), stand_in

    def assign(self, centres: np.ndarray) -> bool:
        self._assignment.update(centres)
        return self._totals.update(self._assignment.labels) > 0

    def labels(self) -> np.ndarray:
        return self._assignment.labels[self._stand_in]

    def means(self) -> tuple[np.ndarray, np.ndarray]:
        return self._totals.means()


def prepare(X: np.ndarray, weights: np.ndarray) -> Points:
    return Points(X, weights)


def label(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    if len(X) * len(centres) < _FEWEST_PAIRS_FOR_CODES:
        return label_directly(X, centres)
    frame = fit_frame(np.vstack([sample_rows(X, 256), sample_rows(centres, 256)]))
    assignment = Assignment(frozen(X), frame, encode(X, frame), centres, many_steps=False)
    assignment.update(centres)
    return assignment.labels


def squared_distances_to_nearest(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return squared_distances_to(X, centres, label(X, centres))
