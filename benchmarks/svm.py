import numpy as np

from .common import DEVICES, LIBRARIES, DeviceBenchmark, FirstRun, find, make_table


def _labelled(rows, n_classes):
    X = make_table("clustered 60-d", rows)
    y = X[:, 0] * X[:, 1] / 50 + np.random.default_rng(1).standard_normal(rows) / 2
    return X, (y.argsort().argsort() * n_classes // rows if n_classes else y)


class Fit(DeviceBenchmark):
    params = (LIBRARIES, DEVICES, [0, 2, 20], [2_000, 20_000])
    param_names = ("library", "device", "classes (0 for regression)", "rows")

    def prepare(self, library, n_classes, rows):
        self.X, self.y = _labelled(rows, n_classes)
        self.model = find(library, "svm.SVC" if n_classes else "svm.SVR")

    def work(self):
        return self.model().fit(self.X, self.y)

    def score(self, result):
        return result.score(self.X[:2000], self.y[:2000])


class Predict(DeviceBenchmark):
    params = (LIBRARIES, DEVICES, [1, 10_000])
    param_names = ("library", "device", "queries")

    def prepare(self, library, queries):
        X, y = _labelled(10_000, 2)
        self.model, self.queries = find(library, "svm.SVC")().fit(X[:5000], y[:5000]), X[-queries:]

    def work(self):
        return self.model.decision_function(self.queries)

    def score(self, result):
        return result.mean()


class FirstSVC(FirstRun):
    script = "from {library}.svm import SVC; SVC().fit(X, X[:, 0] > 0).predict(X)"
