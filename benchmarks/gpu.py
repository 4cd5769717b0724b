"""Everything that needs a GPU, in one command: `python -m benchmarks.gpu`, from the root of a clone.

It runs the whole suite on the GPU, runs the kernels' tests under `compute-sanitizer`, and times each family.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np

from . import gpu_baselines
from .common import find, print_blas
from .scores import by_matrix_root

STAGES = "tests", "sanitizer", "timing"
_KERNEL_TESTS = [f"tests/cuda/test_{name}.py" for name in ("distances", "trees", "solvers")]
_ROW = "{:34}{:>13}{:>13}{:>13}{:>9}   {:18}{:>9}   {}"
_OVER_SKLEARN, _OVER_PYTORCH = 30, 2  # the aims, on an H100
_MOST_RUNS, _SECONDS_FOR_REPEATS = 5, 5


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", choices=STAGES, action="append", help="run this stage alone")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="time on data N times smaller")
    options = parser.parse_args()
    from fastml._cuda import what_is_missing

    if missing := what_is_missing():
        sys.exit(f"This needs a working GPU, but {missing}")
    stages = {"tests": run_tests, "sanitizer": sanitize, "timing": partial(race_families, options.shrink)}
    outcomes = {name: stages[name]() for name in options.only or STAGES}
    print("\n" + ", ".join(f"{name}: {outcome}" for name, outcome in outcomes.items()))
    sys.exit("FAILED" in outcomes.values())


def _passes(*command):
    return subprocess.run(command, env=os.environ | {"FASTML_DEVICE": "cuda"}).returncode == 0


def run_tests():
    return "passed" if _passes(sys.executable, "-m", "pytest") else "FAILED"


def sanitize():
    if not (sanitizer := shutil.which("compute-sanitizer")):
        return "skipped, as compute-sanitizer is not on the PATH"
    tests = sys.executable, "-m", "pytest", "-q", *_KERNEL_TESTS
    options = "--error-exitcode", "1"
    options += "--kernel-name-exclude", "kns=cupy_"  # racecheck warns of CuPy's own scan
    options += "--report-api-errors", "no"  # cuda-bindings asks the driver for functions that it may not have
    results = [_passes(sanitizer, "--tool", tool, *options, *tests) for tool in ("memcheck", "synccheck", "racecheck")]
    return "passed" if all(results) else "FAILED"


def _search(X, queries, library):
    return (
        find(library, "neighbors.NearestNeighbors")(n_neighbors=10, algorithm="brute")
        .fit(X)
        .kneighbors(queries)[0]
        .mean()
    )


def _cluster(X, centres, library):
    options = {"init": centres, "n_init": 1, "max_iter": gpu_baselines.N_STEPS, "tol": 1e-30}  # cuML refuses 0
    model = find(library, "cluster.KMeans")(n_clusters=len(centres), **options)
    return model.fit(X).inertia_ / len(X)


def _classify(path, X, y, library, **options):
    options |= {"n_jobs": -1} if "Forest" in path and library != "cuml" else {}
    n_tests = len(X) // 20
    model = find(library, path)(**options).fit(X[n_tests:], y[n_tests:])
    return np.mean(model.predict(X[:n_tests]) == y[:n_tests])


def _frechet(a, b, library):
    return (find(library, "metrics.frechet_distance") if library == "fastml" else by_matrix_root)(a, b)


def _families(shrink):
    """Each has a name, a job for a library like scikit-learn, whether cuML has it, and one for an array library."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000 // shrink, 128), np.float32)
    queries, centres = (
        rng.standard_normal((max(20_000 // shrink, 1), 128), np.float32),
        X[: max(1024 // shrink, 2)].copy(),
    )
    y = (X[:, 0] * X[:, 1] + X[:, 2:9].sum(axis=1) > 0).astype(np.int32)
    tenth, twentieth = ((X[: len(X) // part, :50].copy(), y[: len(X) // part]) for part in (10, 20))
    pair = rng.random((2, max(20_000 // shrink, 100), max(2048 // shrink, 8)))
    yield "neighbours", X, partial(_search, X, queries), True, partial(gpu_baselines.search, X, queries)
    yield "k-means", X, partial(_cluster, X, centres), True, partial(gpu_baselines.cluster, X, centres)
    forest = {"n_estimators": max(128 // shrink, 2), "max_depth": 16, "random_state": 0}
    yield "random forest", tenth[0], partial(_classify, "ensemble.RandomForestClassifier", *tenth, **forest), True, None
    yield "AdaBoost", tenth[0], partial(_classify, "ensemble.AdaBoostClassifier", *tenth, random_state=0), False, None
    yield "SVC", twentieth[0], partial(_classify, "svm.SVC", *twentieth), True, None
    yield "Fréchet", pair[0], partial(_frechet, *pair), False, partial(gpu_baselines.frechet, *pair)


def _timed(job, warms_up=True):
    """The median time, and the score. Jobs take and give host arrays, so copies count and the GPU has finished."""
    if warms_up:
        job()
    times = []
    while len(times) < _MOST_RUNS and sum(times) < _SECONDS_FOR_REPEATS:
        start = time.perf_counter()
        score = float(job())
        times.append(time.perf_counter() - start)
    return statistics.median(times), score


def _timed_rivals(rivals):
    """One that fails is named, and the others go on."""
    timed = {}
    for name, job in rivals.items():
        try:
            timed[name] = _timed(job)
        except Exception as error:
            print(f"{name} failed: {error!r}", file=sys.stderr)
    return timed


def race_families(shrink):
    import fastml

    print_blas()
    fastml.set_config(device="cuda")
    arrays, has_cuml, misses = gpu_baselines.array_library(), gpu_baselines.load_cuml(), []
    print(
        _ROW.format(
            "",
            "scikit-learn",
            "fastml, CPU",
            "fastml, GPU",
            "speed-up",
            "baseline",
            "speed-up",
            "scores, in that order",
        )
    )
    for name, X, job, is_in_cuml, by_arrays in _families(shrink):
        rivals = {"cuML": partial(job, "cuml")} if has_cuml and is_in_cuml else {}
        rivals |= {arrays.name: partial(by_arrays, arrays)} if by_arrays else {}
        ours, our_score = _timed(partial(job, "fastml"))
        with fastml.config_context(device="cpu"):
            on_cpu, _ = _timed(partial(job, "fastml"))
        stock, stock_score = _timed(partial(job, "sklearn"), warms_up=False)
        timed, baseline, scores = _timed_rivals(rivals), ("-", "-"), [stock_score, our_score]
        if best := min(timed, key=timed.get, default=None):
            seconds, score = timed[best]
            baseline, scores = (f"{best} {seconds:.3f} s", f"{seconds / ours:.1f}x"), [*scores, score]
        sized = f"{name}, {len(X):,} x {X.shape[1]:,}"
        times = f"{stock:.3f} s", f"{on_cpu:.3f} s", f"{ours:.3f} s", f"{stock / ours:.1f}x"
        print(_ROW.format(sized, *times, *baseline, " ".join(f"{score:.6g}" for score in scores)), flush=True)
        if stock < _OVER_SKLEARN * ours:
            misses.append(f"{name} under {_OVER_SKLEARN}x scikit-learn")
        if name in ("neighbours", "k-means") and "PyTorch" not in timed:
            misses.append(f"{name} not timed beside PyTorch")
        elif name in ("neighbours", "k-means") and timed["PyTorch"][0] < _OVER_PYTORCH * ours:
            misses.append(f"{name} under {_OVER_PYTORCH}x PyTorch")
    return f"done ({'; '.join(misses) or 'every aim is met'})"


if __name__ == "__main__":
    main()
