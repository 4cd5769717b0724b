"""The jobs that `compare` times. Each takes a library's name, and runs the very same code for either."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, stats
from sklearn import datasets
from sklearn.preprocessing import scale

from fastml import metrics


def _same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def _within_tol(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Two SVMs that each meet `tol` differ by a few times that."""
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=1e-2)


def _no_higher(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return bool(ours <= theirs * (1 + 1e-6))


class Case(NamedTuple):
    name: str
    data: str
    job: Callable[[str], np.ndarray]
    agree: Callable[[np.ndarray, np.ndarray], bool] = _same


def _find(library: str, path: str) -> Any:
    module, name = path.split(".")
    return getattr(import_module(f"{library}.{module}"), name)


def _predict(path: str, X: np.ndarray, y: np.ndarray, library: str, **options: Any) -> np.ndarray:
    split = len(X) * 4 // 5
    return _find(library, path)(**options).fit(X[:split], y[:split]).predict(X[split:])


def _decide(path: str, X: np.ndarray, y: np.ndarray, library: str) -> np.ndarray:
    split = len(X) * 4 // 5
    model = _find(library, path)().fit(X[:split], y[:split])
    return getattr(model, "decision_function", model.predict)(X[split:])


def _minimise(path: str, X: np.ndarray, y: np.ndarray, library: str) -> np.ndarray:
    model = _find(library, path)(max_iter=1000).fit(X, y)
    return (model.coef_**2).sum() / 2 - model.predict_log_proba(X)[np.arange(len(y)), y].sum()


def _search(path: str, X: np.ndarray, library: str, **options: Any) -> np.ndarray:
    return _find(library, path)(**options).fit(X).kneighbors()[0]


def _cluster(path: str, X: np.ndarray, library: str, **options: Any) -> np.ndarray:
    return _find(library, path)(random_state=0, **options).fit(X).labels_


def _measure(path: str, X: np.ndarray, library: str, **options: Any) -> np.ndarray:
    return _find(library, path)(X[::2], X[1::2], **options)[::7, ::7].copy()


def _score(path: str, y: np.ndarray, scores: np.ndarray, library: str) -> np.ndarray:
    return np.array(_find(library, path)(y, scores))


def _diverge(p: np.ndarray, q: np.ndarray, library: str) -> np.ndarray:
    return (metrics.kl_divergence if library == "fastml" else stats.entropy)(p, q, axis=1)


def _frechet(a: np.ndarray, b: np.ndarray, library: str) -> np.ndarray:
    if library == "fastml":
        return np.array(metrics.frechet_distance(a, b))
    first, second = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    return (
        np.square(a.mean(axis=0) - b.mean(axis=0)).sum()
        + np.trace(first + second - 2 * linalg.sqrtm(first @ second)).real
    )


def _detect(truth: dict, found: list, library: str) -> np.ndarray:
    if library == "fastml":
        return metrics.coco_evaluate(truth, found).stats
    with contextlib.redirect_stdout(None):
        dataset = import_module("pycocotools.coco").COCO()
        dataset.dataset = truth
        dataset.createIndex()
        evaluation = import_module("pycocotools.cocoeval").COCOeval(dataset, dataset.loadRes(found), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation.stats


def _case(action: Callable, path: str, source: str, *arrays: np.ndarray, **options: Any) -> Case:
    size = " x ".join(f"{length:,}" for length in arrays[0].shape)
    agree = _within_tol if action is _decide else _no_higher if action is _minimise else _same
    return Case(path.split(".")[1], f"{source}, {size}", partial(action, path, *arrays, **options), agree)


def cases() -> Iterator[Case]:
    """Made one at a time, so that the first row is printed early. Large jobs ask scikit-learn for every core."""
    X, y = datasets.load_breast_cancer(return_X_y=True)
    yield _case(_predict, "neighbors.KNeighborsClassifier", "breast cancer", scale(X), y)
    yield _case(_cluster, "cluster.KMeans", "breast cancer", scale(X), n_clusters=8)
    yield _case(_predict, "neighbors.KNeighborsRegressor", "diabetes", *datasets.load_diabetes(return_X_y=True))
    yield _case(_search, "neighbors.NearestNeighbors", "digits", datasets.load_digits().data)
    yield _case(_predict, "tree.DecisionTreeClassifier", "breast cancer", X, y, random_state=0)
    yield _case(_predict, "ensemble.RandomForestClassifier", "breast cancer", X, y, random_state=0)
    yield _case(_decide, "svm.SVC", "breast cancer", scale(X), y)
    yield _case(_minimise, "linear_model.LogisticRegression", "digits", *datasets.load_digits(return_X_y=True))

    X, y = datasets.make_classification(80_000, 50, n_informative=12, n_redundant=30, random_state=0)
    yield _case(_predict, "neighbors.KNeighborsClassifier", "generated", X, y, n_jobs=-1)
    yield _case(_cluster, "cluster.KMeans", "generated", X, n_clusters=100)
    yield _case(_minimise, "linear_model.LogisticRegression", "generated", X, y)
    yield _case(_decide, "svm.SVC", "generated", X[:15_000], y[:15_000])
    yield _case(_measure, "metrics.pairwise_distances", "generated", X[:10_000], metric="manhattan", n_jobs=-1)
    X, y, seeded = X[:20_000], y[:20_000], {"random_state": 0}
    yield _case(_predict, "tree.DecisionTreeClassifier", "generated", X, y, **seeded)
    yield _case(_predict, "ensemble.AdaBoostClassifier", "generated", X, y, n_estimators=20, **seeded)
    for name, size in ("RandomForestClassifier", 20), ("ExtraTreesClassifier", 50), ("BaggingClassifier", 4):
        yield _case(_predict, f"ensemble.{name}", "generated", X, y, n_estimators=size, n_jobs=-1, **seeded)
    X, y = datasets.make_friedman1(200_000, 6, random_state=0)
    # Smaller leaves would leave ties between features to scikit-learn's rounding.
    yield _case(_predict, "tree.DecisionTreeRegressor", "generated", X, y, min_samples_leaf=20, **seeded)
    few = X[:20_000], y[:20_000]
    yield _case(_predict, "ensemble.AdaBoostRegressor", "generated", *few, **seeded)
    yield _case(_decide, "svm.SVR", "generated", X[:10_000], y[:10_000])
    forest = {"n_estimators": 40, "min_samples_leaf": 20, "n_jobs": -1}
    yield _case(_predict, "ensemble.RandomForestRegressor", "generated", *few, **forest, **seeded)
    yield _case(_predict, "neighbors.KNeighborsRegressor", "generated", X, y, n_jobs=-1)
    X = datasets.make_swiss_roll(400_000, noise=0.5, random_state=0)[0]
    yield _case(_search, "neighbors.NearestNeighbors", "generated", X, n_jobs=-1)
    yield from _metric_cases()


def _metric_cases() -> Iterator[Case]:
    """Where scikit-learn has no such metric, the usual tool stands in for it."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1_000_000)
    for name in "roc_auc_score", "average_precision_score", "log_loss":
        yield _case(_score, f"metrics.{name}", "generated", y, (rng.random(len(y)) + 0.3 * y) / 1.3)
    a, b = rng.random((2, 4000, 768))
    yield Case("kl_divergence", "SciPy, 4,000 x 768", partial(_diverge, a, b))
    yield Case("frechet_distance", "SciPy, 4,000 x 768", partial(_frechet, a, b))
    if find_spec("pycocotools"):
        yield Case("coco_evaluate", "pycocotools, 500 images", partial(_detect, *detection_data(500)))


def detection_data(n_images: int, n_classes: int = 20) -> tuple[dict, list]:
    """COCO's records, with five true boxes in each image and ten blurred detections of each."""
    rng, boxes, found = np.random.default_rng(0), [], []
    for number, box in enumerate(rng.uniform(10, 200, (5 * n_images, 4))):
        place = {"image_id": number // 5, "category_id": int(rng.integers(n_classes))}
        boxes.append(place | {"id": number + 1, "bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": 0})
        for blur in rng.uniform(0, 0.5, 10):
            moved = box * (1 + blur * rng.uniform(-1, 1, 4))
            found.append(place | {"bbox": moved.round(2).tolist(), "score": round(rng.uniform(0, 1 - blur), 5)})
    images, categories = ([{"id": key} for key in range(count)] for count in (n_images, n_classes))
    return {"info": {}, "images": images, "categories": categories, "annotations": boxes}, found
