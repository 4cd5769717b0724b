from importlib import import_module

import numpy as np
from scipy import stats

from .common import LIBRARIES, Benchmark, find, make_table


class FiftyValuesOfK(Benchmark):
    """`neighbors_curve` beside `GridSearchCV` over scikit-learn's estimator."""

    params = (LIBRARIES, ["3-d", "clustered 60-d"], [1000, 10_000])
    param_names = ("library", "table", "rows")

    def prepare(self, library, table, rows):
        self.X, self.library = make_table(table, rows), library
        self.y = self.X[:, 0] + self.X[:, 1].std() * np.sin(np.arange(rows)) > 0

    def work(self):
        model, k_values = find(self.library, "neighbors.KNeighborsClassifier")(), range(1, 51)
        if self.library == "fastml":
            return find("fastml", "model_selection.neighbors_curve")(model, self.X, self.y, k_values).best_k
        search = find("sklearn", "model_selection.GridSearchCV")(model, {"n_neighbors": k_values}, refit=False)
        return search.fit(self.X, self.y).best_params_["n_neighbors"]

    def score(self, result):
        return result


class MaximumLikelihood(Benchmark):
    params = (["scipy", "fastml"], ["weibull_min", "logistic", "t"], [100_000, 1_000_000])
    param_names = ("library", "family", "values")

    def prepare(self, library, family, values):
        self.library, self.family = library, getattr(stats, family)
        self.x = self.family.rvs(*[3] * self.family.numargs, scale=5, size=values, random_state=0)

    def work(self):
        if self.library == "fastml":
            return import_module("fastml.stats").fit_distribution(self.x, [self.family]).best
        return self.family(*self.family.fit(self.x, **{"floc": 0} if self.family is stats.weibull_min else {}))

    def score(self, result):
        return result.logpdf(self.x).sum()
