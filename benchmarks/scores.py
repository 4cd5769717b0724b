"""The metrics that judge models. Where scikit-learn has none, the usual tool stands beside fastml."""

import json
import tempfile
from pathlib import Path

import numpy as np
from scipy import linalg, stats

from .common import DEVICES, LIBRARIES, Benchmark, DeviceBenchmark, FirstRun, find


class Ranking(Benchmark):
    params = (
        LIBRARIES,
        ["roc_auc_score", "average_precision_score", "log_loss"],
        [False, True],
        [1000, 500_000, 5_000_000],
    )
    param_names = ("library", "metric", "weighted", "rows")

    def prepare(self, library, metric, weighted, rows):
        rng = np.random.default_rng(0)
        self.y, self.weights = rng.integers(2, size=rows), rng.random(rows) if weighted else None
        self.scores, self.function = (rng.random(rows) + 0.3 * self.y) / 1.3, find(library, f"metrics.{metric}")

    def work(self):
        return self.function(self.y, self.scores, sample_weight=self.weights)

    def score(self, result):
        return result


class Divergence(Benchmark):
    params = (["scipy", "fastml"], [10, 1_000_000])
    param_names = ("library", "outcomes")

    def prepare(self, library, outcomes):
        self.pair = np.random.default_rng(0).random((2, outcomes))
        self.function = stats.entropy if library == "scipy" else find(library, "metrics.kl_divergence")

    def work(self):
        return self.function(*self.pair)

    def score(self, result):
        return result


def by_matrix_root(a, b):
    first, second = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    return (
        np.square(a.mean(axis=0) - b.mean(axis=0)).sum()
        + np.trace(first + second - 2 * linalg.sqrtm(first @ second)).real
    )


class Frechet(DeviceBenchmark):
    params = (["scipy", "fastml"], DEVICES, [500, 5000])
    param_names = ("library", "device", "rows")

    def prepare(self, library, rows):
        self.pair = np.random.default_rng(0).random((2, rows, 1024))
        self.function = by_matrix_root if library == "scipy" else find(library, "metrics.frechet_distance")

    def work(self):
        return self.function(*self.pair)

    def score(self, result):
        return result


def _by_pycocotools(truth, found):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    dataset = COCO(truth)
    evaluation = COCOeval(dataset, dataset.loadRes(found), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation


class Coco(Benchmark):
    params = (["pycocotools", "fastml"], [500, 5000])
    param_names = ("library", "images")

    def prepare(self, library, images):
        from fastml._cli.cases import detection_data

        self.folder = tempfile.TemporaryDirectory()
        self.paths = [str(Path(self.folder.name, name)) for name in ("truth.json", "found.json")]
        for path, data in zip(self.paths, detection_data(images), strict=True):
            Path(path).write_text(json.dumps(data), encoding="utf-8")
        self.function = _by_pycocotools if library == "pycocotools" else find(library, "metrics.coco_evaluate")

    def work(self):
        return self.function(*self.paths)

    def score(self, result):
        return result.stats[0]


class FirstAuc(FirstRun):
    script = "from {library}.metrics import roc_auc_score; roc_auc_score(X[:, 0] > 0, X[:, 1])"
