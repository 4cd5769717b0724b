"""The jobs that `peers.py` times. `set_up(library, X, y)` gives the work, and what to compare of its result."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from ..common import find
from ..scores import by_matrix_root

_N_CHECKED = 2000
_NEWTON = "newton-cholesky"  # scikit-learn's quickest logistic solver on a narrow table, as a peer


class Generated(NamedTuple):
    title: str
    make: Callable

    def is_in(self, folder):
        return True

    def load(self, folder):
        return self.make()


class Public(NamedTuple):
    """Complete rows, drawn at random from the arrays `X` and `y` of a file."""

    title: str
    file: str
    n_rows: int
    prepare: Callable = np.asarray
    unit: float = 1.0  # of the target

    def is_in(self, folder):
        return (folder / self.file).exists()

    def load(self, folder):
        arrays = np.load(folder / self.file)
        X, y = arrays["X"].astype(float), arrays["y"].astype(float)
        rows = np.random.default_rng(0).choice(np.flatnonzero(np.isfinite(X).all(axis=1)), self.n_rows, replace=False)
        return self.prepare(X[rows]), y[rows] / self.unit


def _noise(n_rows, n_features, dtype=np.float64):
    def make():
        X = np.random.default_rng(0).standard_normal((n_rows, n_features), dtype)
        return X, X[:, 0] + np.random.default_rng(1).standard_normal(n_rows) > 0

    return Generated(f"Normal noise, {n_rows:,} × {n_features:,}" + ", float32" * (dtype == np.float32), make)


def _fashion(n_rows):
    return Public(f"Fashion-MNIST, {n_rows:,} × 784, float32", "fashion.npz", n_rows, lambda X: np.float32(X / 255))


def _detections():
    from fastml._cli.cases import detection_data

    return detection_data(5000)


def is_installed(library):
    return library == _NEWTON or find_spec(library)


def _model(library, path, **options):
    if library == _NEWTON:
        library, options = "sklearn", options | {"solver": _NEWTON}
    model = find(library, path)()
    usual = {"random_state": 0} | ({} if "Logistic" in path else {"n_jobs": -1})
    return model.set_params(**{name: usual[name] for name in usual.keys() & model.get_params().keys()} | options)


def _search(k, n_queries, library, X, y):
    X, queries = X[n_queries:], X[:n_queries]
    if library == "faiss":
        return partial(import_module("faiss").knn, np.float32(queries), np.float32(X), k), lambda found: found[0] ** 0.5
    if library == "pykdtree":
        return lambda: import_module("pykdtree.kdtree").KDTree(X).query(queries, k)[0], np.asarray
    model = _model(library, "neighbors.NearestNeighbors", n_neighbors=k)
    return lambda: model.fit(X).kneighbors(queries)[0], np.asarray


def _distances(metric, library, X, y):
    function, n_jobs = find(library, "metrics.pairwise_distances"), None if metric == "euclidean" else -1
    return partial(function, *np.split(X, 2), metric, n_jobs=n_jobs), lambda matrix: matrix[:100]


def _lloyd(k, library, X, y):
    def spread_about(centres):
        return np.mean(find("sklearn", "metrics.pairwise_distances_argmin_min")(X, centres.astype(X.dtype))[1] ** 2)

    if library == "faiss":
        model = import_module("faiss").Kmeans(X.shape[1], k, niter=30, max_points_per_centroid=len(X))
        rows = np.float32(X)
        return partial(model.train, rows, init_centroids=rows[:k]), lambda _: spread_about(model.centroids)
    model = _model(library, "cluster.KMeans", n_clusters=k, init=X[:k], max_iter=30, tol=0)
    return partial(model.fit, X), lambda fitted: spread_about(fitted.cluster_centers_)


def _fit(path, judge, library, X, y, **options):
    """The first rows are held back, to judge the model by."""
    model = _model(library, path, **options)
    return partial(model.fit, X[_N_CHECKED:], y[_N_CHECKED:]), lambda _: judge(model, X[:_N_CHECKED], y[:_N_CHECKED])


def _answer(path, method, n_fitted, n_asked, library, X, y, **options):
    model = _model(library, path, **options).fit(X[:n_fitted], y[:n_fitted])
    return partial(getattr(model, method), X[-n_asked:]), np.asarray


def _rank(name, library, X, y):
    return partial(find(library, f"metrics.{name}"), y, X[:, 0]), np.asarray


def _frechet(library, X, y):
    function = by_matrix_root if library == "scipy" else find(library, "metrics.frechet_distance")
    return partial(function, *np.split(X, 2)), np.asarray


def _coco(library, *contents):
    folder = tempfile.TemporaryDirectory()
    paths = [str(Path(folder.name, name)) for name in ("truth.json", "found.json")]
    for path, content in zip(paths, contents, strict=True):
        Path(path).write_text(json.dumps(content), encoding="utf-8")

    def work(_keep=folder):
        if library == "fastml":
            return find(library, "metrics.coco_evaluate")(*paths)
        modules = [f"{library}.coco", f"{library}.cocoeval"] if library == "pycocotools" else [library] * 2
        truth = import_module(modules[0]).COCO(paths[0])
        evaluation = import_module(modules[1]).COCOeval(truth, truth.loadRes(paths[1]), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        return evaluation

    return work, lambda evaluation: list(evaluation.stats[:12])


def _chances(model, X, y):
    return model.predict_proba(X)


def _score(model, X, y):
    return model.score(X, y)


def _loss(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


class Job(NamedTuple):
    title: str
    data: Generated | Public
    set_up: Callable
    libraries: tuple = ("sklearn", "sklearnex")  # the first is the reference
    tolerance: float = 1e-9

    def can_run(self, folder):
        return self.data.is_in(folder) and find_spec(self.libraries[0])


_ALONE, _WITH_FAISS = ("sklearn",), ("sklearn", "sklearnex", "faiss")
_WITH_NEWTON = "sklearn", "sklearnex", _NEWTON
_FOREST, _SVC, _LOGISTIC = "ensemble.RandomForestClassifier", "svm.SVC", "linear_model.LogisticRegression"
_COVER = Public("Covertype, 80,000 × 54", "covertype.npz", 80_000)
_SCALED_COVER = _COVER._replace(title="Covertype, standardised, 80,000 × 54", prepare=scale)
_ADULT = Public("Adult, 40,000 × 14", "adult.npz", 40_000)
_SCALED_ADULT = Public("Adult, standardised, 20,000 × 14", "adult.npz", 20_000, scale)
_HOUSES = Public("California housing, standardised, 18,000 × 8", "housing.npz", 18_000, scale, 1e5)
_CLASSES = Generated(
    "`make_classification`, 100,000 × 50", partial(make_classification, 100_000, 50, n_informative=20, random_state=0)
)

FAMILIES = {
    "Neighbours": [
        Job("Fit, and 5 neighbours of 5,000 rows", _fashion(65_000), partial(_search, 5, 5000), _WITH_FAISS, 1e-5),
        Job("Fit, and 5 neighbours of 5,000 rows", _SCALED_COVER, partial(_search, 5, 5000), _WITH_FAISS, 1e-5),
        Job(
            "Fit, and 5 neighbours of 5,000 rows",
            _noise(100_000, 128, np.float32),
            partial(_search, 5, 5000),
            _WITH_FAISS,
            1e-5,
        ),
        Job(
            "Fit, and 8 neighbours of 500,000 rows",
            _noise(1_500_000, 3),
            partial(_search, 8, 500_000),
            ("sklearn", "sklearnex", "pykdtree"),
        ),
    ],
    "Distance matrices": [
        Job("Euclidean, between two halves", _noise(16_000, 64), partial(_distances, "euclidean"), _ALONE),
        Job("Manhattan, between two halves", _noise(16_000, 64), partial(_distances, "manhattan"), _ALONE),
    ],
    "k-means": [
        Job("30 steps, k = 256", _fashion(60_000), partial(_lloyd, 256), _WITH_FAISS, 1e-3),
        Job("30 steps, k = 100", _SCALED_COVER, partial(_lloyd, 100), _WITH_FAISS, 1e-6),
        Job("`KMeans(100)`, with k-means++", _SCALED_COVER, partial(_fit, "cluster.KMeans", _score, n_clusters=100)),
    ],
    "Trees": [
        Job("One tree", _COVER, partial(_fit, "tree.DecisionTreeClassifier", _chances), _ALONE),
        Job(
            "One tree, by entropy",
            _CLASSES,
            partial(_fit, "tree.DecisionTreeClassifier", _chances, criterion="entropy"),
            _ALONE,
        ),
    ],
    "Forests and bagging": [
        Job("Random forest", _COVER, partial(_fit, _FOREST, _chances)),
        Job("Random forest", _fashion(30_000), partial(_fit, _FOREST, _chances)),
        Job("Random forest of 30 trees", _CLASSES, partial(_fit, _FOREST, _chances, n_estimators=30)),
        Job("Regression forest", _HOUSES, partial(_fit, "ensemble.RandomForestRegressor", _score), tolerance=3e-3),
        Job("Extra-trees", _COVER, partial(_fit, "ensemble.ExtraTreesClassifier", _score), tolerance=3e-3),
        Job(
            "Regression by extra-trees", _HOUSES, partial(_fit, "ensemble.ExtraTreesRegressor", _score), tolerance=3e-3
        ),
        Job(
            "A forest's `predict_proba` for 50,000 rows",
            _COVER,
            partial(_answer, _FOREST, "predict_proba", 30_000, 50_000),
        ),
        Job(
            "A forest's `predict_proba` for one row, with `n_jobs=None`",
            _ADULT,
            partial(_answer, _FOREST, "predict_proba", 5000, 1, n_jobs=None),
        ),
        Job(
            "Bagging of 50 trees",
            _ADULT,
            partial(_fit, "ensemble.BaggingClassifier", _chances, n_estimators=50),
            _ALONE,
        ),
    ],
    "AdaBoost": [
        Job("200 stumps", _ADULT, partial(_fit, "ensemble.AdaBoostClassifier", _chances, n_estimators=200), _ALONE),
        Job("20 stumps", _CLASSES, partial(_fit, "ensemble.AdaBoostClassifier", _chances, n_estimators=20), _ALONE),
        Job("Regression", _HOUSES, partial(_fit, "ensemble.AdaBoostRegressor", _score), _ALONE, 5e-2),
    ],
    "SVMs": [
        Job("`SVC`", _SCALED_ADULT, partial(_fit, _SVC, _score), tolerance=1e-3),
        Job("`SVC`, 10 classes", _fashion(12_000), partial(_fit, _SVC, _score), tolerance=1e-3),
        Job("`SVR`", _HOUSES, partial(_fit, "svm.SVR", _score), tolerance=1e-3),
        Job(
            "An `SVC`'s `decision_function` for 10,000 rows",
            _SCALED_ADULT,
            partial(_answer, _SVC, "decision_function", 10_000, 10_000),
            tolerance=1e-2,
        ),
    ],
    "Logistic regression": [
        Job("2 classes", _CLASSES, partial(_fit, _LOGISTIC, _loss), _WITH_NEWTON, 1e-2),
        Job(
            "7 classes, with `max_iter=1000`",
            _SCALED_COVER,
            partial(_fit, _LOGISTIC, _loss, max_iter=1000),
            _WITH_NEWTON,
            1e-2,
        ),
        Job(
            "10 classes, with `max_iter=1000`",
            _fashion(20_000),
            partial(_fit, _LOGISTIC, _loss, max_iter=1000),
            tolerance=1e-2,
        ),
    ],
    "AUC and precision": [
        Job("`roc_auc_score`", _noise(5_000_000, 1), partial(_rank, "roc_auc_score")),
        Job("`roc_auc_score`", _noise(1000, 1), partial(_rank, "roc_auc_score")),
        Job("`average_precision_score`", _noise(5_000_000, 1), partial(_rank, "average_precision_score"), _ALONE),
    ],
    "Fréchet and mAP": [
        Job("`frechet_distance`, between two halves", _noise(20_000, 2048, np.float32), _frechet, ("scipy",), 1e-6),
        Job(
            "`coco_evaluate`, from JSON files",
            Generated("Generated boxes on 5,000 images", _detections),
            _coco,
            ("pycocotools", "hotcoco"),
        ),
    ],
}
