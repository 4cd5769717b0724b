"""Look for cliffs: `python -m benchmarks.scripts.sweep [FAMILY ...]` varies one thing at a time about a usual job.

It prints each warm call's speed-up over scikit-learn, and fails if any is below 1.
"""

import argparse
import sys
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.base import is_regressor
from threadpoolctl import threadpool_limits

from ..common import LIBRARIES, best_time, find, print_blas


class Job(NamedTuple):
    rows: int = 3000
    features: int = 20
    k: int = 8
    classes: int = 2
    form: str = "plain"


FORMS = {
    "plain": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: (100 * X).astype(np.int16),
    "by column": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "copies": lambda X: X[np.arange(len(X)) % 50],
    "sorted": lambda X: X[X[:, 0].argsort()],
    "binary": lambda X: (X > 1) * 1.0,
}
AXES = {
    "rows": [10**power for power in range(1, 8)],
    "features": [1, 3, 100, 1000, 10_000],
    "k": [1, 100, 1000],
    "classes": [10, 100],
    "form": list(FORMS)[1:],
}


def _estimator(path, options=lambda job: {}):
    """A fit, and then a prediction for at most 1,000 rows."""

    def run(library, job, n_jobs, X, y):
        model = find(library, path)(**options(job))
        shared = {"random_state": 0} | ({} if "Logistic" in path else {"n_jobs": n_jobs})
        model.set_params(**{name: shared[name] for name in shared.keys() & model.get_params().keys()})
        model.fit(X, X[:, 0] + y if is_regressor(model) else y).predict(X[:1000])

    return run


def _distances(library, job, n_jobs, X, y):
    find(library, "metrics.pairwise_distances")(X[:1000], X)


def _auc(library, job, n_jobs, X, y):
    find(library, "metrics.roc_auc_score")(y, X[:, 0])


# Each has its job, the most rows that scikit-learn can bear, and the axes that do not apply to it.
FAMILIES = {
    "neighbours": (_estimator("neighbors.KNeighborsClassifier", lambda job: {"n_neighbors": job.k}), 10**7, ""),
    "k-means": (_estimator("cluster.KMeans", lambda job: {"n_clusters": job.k, "max_iter": 30}), 10**7, "classes"),
    "tree": (_estimator("tree.DecisionTreeClassifier"), 10**6, "k"),
    "forest": (_estimator("ensemble.RandomForestClassifier", lambda job: {"n_estimators": 20}), 10**6, "k"),
    "extra-trees": (_estimator("ensemble.ExtraTreesRegressor", lambda job: {"n_estimators": 8}), 10**6, "k classes"),
    "adaboost": (_estimator("ensemble.AdaBoostClassifier", lambda job: {"n_estimators": 10}), 10**6, "k"),
    "svc": (_estimator("svm.SVC"), 10**4, "k"),
    "svr": (_estimator("svm.SVR"), 10**4, "k classes"),
    "logistic": (_estimator("linear_model.LogisticRegression"), 10**7, "k"),
    "distances": (_distances, 10**5, "k classes"),
    "auc": (_auc, 10**7, "features k classes"),
}


def _data(job):
    rng = np.random.default_rng(0)
    X = FORMS[job.form](rng.standard_normal((job.rows, job.features)))
    signal = X[:, :3].sum(axis=1) / X[:1000].std() + rng.standard_normal(job.rows)
    return X, signal.argsort().argsort() * job.classes // job.rows


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scripts.sweep", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"of {', '.join(FAMILIES)} (default: all)")
    parser.add_argument("--threads", type=int, help="(default: all)")
    parser.add_argument("--most-values", type=float, default=2e8, metavar="N", help="skip larger tables")
    options, slower = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print_blas()
    for family in options.families or FAMILIES:
        run, most_rows, unused = FAMILIES[family]
        for axis in [axis for axis in AXES if axis not in unused.split()]:
            cells = []
            for job in (Job()._replace(**{axis: value}) for value in AXES[axis]):
                job = job._replace(rows=300) if job.features >= 1000 else job
                if job.rows <= most_rows and job.rows * job.features <= options.most_values:
                    data = _data(job)
                    with threadpool_limits(options.threads):
                        theirs, ours = (best_time(run, each, job, options.threads or -1, *data) for each in LIBRARIES)
                    cells.append(f"{getattr(job, axis)}: {theirs / ours:.1f}x")
                    slower += [f"{family} at {axis}={getattr(job, axis)}"] * (ours > theirs)
            print(f"{family:12}{axis:9}{', '.join(cells)}", flush=True)
    sys.exit(f"Slower than scikit-learn: {'; '.join(slower)}" if slower else 0)


if __name__ == "__main__":
    main()
