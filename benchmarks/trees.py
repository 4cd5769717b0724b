import numpy as np

from .common import DEVICES, LIBRARIES, Benchmark, DeviceBenchmark, FirstRun, find, make_table

MODELS = {
    "tree": ("tree.DecisionTreeClassifier", {}),
    "forest": ("ensemble.RandomForestClassifier", {"n_estimators": 10, "n_jobs": -1}),
    "regression forest": ("ensemble.RandomForestRegressor", {"n_estimators": 4, "max_features": 0.2, "n_jobs": -1}),
    "extra-trees": ("ensemble.ExtraTreesClassifier", {"n_estimators": 10, "n_jobs": -1}),
    "bagging": ("ensemble.BaggingClassifier", {"n_estimators": 4, "max_features": 0.25, "n_jobs": -1}),
    "AdaBoost": ("ensemble.AdaBoostClassifier", {"n_estimators": 10}),
}


def _problem(library, name, n_rows):
    (path, options), X = MODELS[name], make_table("clustered 60-d", n_rows)
    y = X[:, 0] * X[:, 1] + X[:, 2:9].sum(axis=1)
    return find(library, path)(random_state=0, **options), X, y if "Regressor" in path else y > np.median(y)


class FitTrees(DeviceBenchmark):
    params = (LIBRARIES, DEVICES, list(MODELS), [10_000, 100_000])
    param_names = ("library", "device", "model", "rows")

    def prepare(self, library, model, rows):
        self.model, X, y = _problem(library, model, rows + 2000)
        self.train, self.test = (X[:rows], y[:rows]), (X[rows:], y[rows:])

    def work(self):
        return self.model.fit(*self.train)

    def score(self, result):
        return result.score(*self.test)


class ForestPredict(Benchmark):
    params = (LIBRARIES, [1, 100, 100_000])
    param_names = ("library", "rows")

    def prepare(self, library, rows):
        model, X, y = _problem(library, "forest", 5000 + rows)
        self.model = model.set_params(n_estimators=100).fit(X[:5000], y[:5000])
        self.X = X[5000:]
        model.set_params(n_jobs=-1 if rows > 1000 else None)  # whichever serves scikit-learn better

    def work(self):
        return self.model.predict_proba(self.X)

    def score(self, result):
        return result[:, 1].mean()


class FirstForest(FirstRun):
    script = "from {library}.ensemble import RandomForestClassifier as F; F(10).fit(X, X[:, 0] > 0).predict(X)"
