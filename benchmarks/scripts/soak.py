"""Mixed fits and predictions from threads and processes at once: `python -m benchmarks.scripts.soak [--minutes 10]`.

It fails if any answer differs by a bit from the one that a lone thread gave, or if any process's memory grows.
"""

import argparse
import gc
import itertools
import multiprocessing
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import numpy as np
import psutil
from sklearn.base import clone

import fastml
from fastml import cluster, ensemble, linear_model, metrics, neighbors, svm, tree

from ..common import make_table

_PROCESSES, _THREADS, _STAGES = 3, 3, 10
_MOST_GROWTH = 1.1  # from the first half's peak to the second's


def _jobs():
    """Some fit a model of their own, and others query one that every thread shares."""
    models = [
        neighbors.KNeighborsClassifier(),
        cluster.KMeans(9, random_state=0),
        tree.DecisionTreeRegressor(random_state=0),
        ensemble.RandomForestClassifier(12, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=12, random_state=0),
        svm.SVC(),
        linear_model.LogisticRegression(),
    ]
    for kind, n_rows in itertools.product(["3-d", "clustered 60-d"], [150, 4000]):
        X = make_table(kind, n_rows)
        y = (X[:, 0] > 0) * 1 + (X[:, 1] > X[:, 2])
        yield lambda X=X, y=y: (metrics.roc_auc_score(y > 0, X[:, 0]), metrics.frechet_distance(X, X * X))
        for model in models:
            shared = clone(model).fit(X, y)
            yield lambda X=X, y=y, model=model: clone(model).fit(X, y).predict(-X)
            yield lambda X=X, model=shared: model.predict(-X)


def _soak(seconds):
    fastml.set_config(fallback="raise")
    jobs = list(_jobs())
    expected = [joblib.hash(job()) for job in jobs]

    def work(until):
        matches = []
        while time.monotonic() < until:
            number = random.randrange(len(jobs))
            matches.append(joblib.hash(jobs[number]()) == expected[number])
        return matches

    n_calls, n_changed, megabytes = 0, 0, []
    for _ in range(_STAGES):
        with ThreadPoolExecutor(_THREADS) as threads:
            for matches in threads.map(work, [time.monotonic() + seconds / _STAGES] * _THREADS):
                n_calls, n_changed = n_calls + len(matches), n_changed + matches.count(False)
        gc.collect()
        megabytes.append(psutil.Process().memory_info().rss >> 20)
    return expected, n_calls, n_changed, megabytes


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scripts.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    seconds = 60 * parser.parse_args().minutes
    with ProcessPoolExecutor(_PROCESSES, multiprocessing.get_context("spawn")) as processes:
        results = list(processes.map(_soak, [seconds] * _PROCESSES))
    is_sound = all(answers == results[0][0] for answers, *_ in results)
    for _, n_calls, n_changed, megabytes in results:
        print(f"{n_calls:,} calls, {n_changed} changed answers, memory in MB: {' '.join(map(str, megabytes))}")
        first, second = np.array_split(megabytes, 2)
        is_sound &= not n_changed and second.max() <= _MOST_GROWTH * first.max()
    sys.exit(0 if is_sound else "FAILED")


if __name__ == "__main__":
    main()
