"""Jobs that the bounds help least with."""

import numpy as np

from .common import LIBRARIES, Benchmark, find, word_counts


def _noise(n_rows, n_features):
    return np.random.default_rng(0).standard_normal((n_rows, n_features), np.float32)


def _search(k):
    return lambda library, X: find(library, "neighbors.NearestNeighbors")(n_neighbors=k).fit(X).kneighbors(X[:500])[0]


def _matrix(metric):
    return lambda library, X: find(library, "metrics.pairwise_distances")(X[:3000], X[3000:], metric)


def _cluster(k):
    return lambda library, X: find(library, "cluster.KMeans")(k, random_state=0, tol=0, max_iter=20).fit(X).inertia_


def _grow(name, n_outputs, **options):
    def job(library, X):
        y = X[:, :n_outputs] + X[:, -1:] if n_outputs > 1 else X[:, 0] > X[:, 1]
        return find(library, f"tree.{name}")(random_state=0, **options).fit(X, y).get_n_leaves()

    return job


def _regress(**options):
    def job(library, X):
        y = X @ np.random.default_rng(1).standard_normal(X.shape[1])
        return (
            find(library, "linear_model.LogisticRegression")(**options)
            .fit(X, y > np.median(y))
            .score(X, y > np.median(y))
        )

    return job


CASES = {
    "wide cosine matrix": (lambda: _noise(6000, 768), _matrix("cosine")),
    "wide euclidean matrix": (lambda: _noise(6000, 768), _matrix("euclidean")),
    "2000 neighbours": (lambda: _noise(20_000, 300), _search(2000)),
    "all distances tied": (lambda: np.eye(500)[np.random.default_rng(0).integers(500, size=10_000)], _search(5)),
    "k-means on wide noise": (lambda: _noise(20_000, 768), _cluster(8)),
    "k-means in far clusters": (lambda: _noise(30_000, 50) + 1e6 * (np.arange(30_000)[:, None] % 3), _cluster(200)),
    "one tree on few of many features": (
        lambda: _noise(100, 50_000),
        _grow("DecisionTreeClassifier", 1, max_features="sqrt"),
    ),
    "one shallow extra-tree": (lambda: _noise(300_000, 20), _grow("ExtraTreeClassifier", 1, max_depth=2)),
    "a tree of 300 outputs": (lambda: _noise(1000, 301), _grow("DecisionTreeRegressor", 300, max_features=10)),
    "weak L1 on word counts": (lambda: word_counts(5000), _regress(l1_ratio=1, C=100, solver="liblinear")),
}


class HardCase(Benchmark):
    params = (LIBRARIES, list(CASES))
    param_names = ("library", "case")

    def prepare(self, library, case):
        make, self.job = CASES[case]
        self.library, self.X = library, make()

    def work(self):
        return self.job(self.library, self.X)

    def score(self, result):
        return np.mean(result)
