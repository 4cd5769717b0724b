"""Under joblib's Dask backend, an ensemble's trees grow on the cluster. Each has its own seed, so they are the same."""

import copy
import sys
from collections.abc import Callable, Generator
from typing import Any

import joblib
import numpy as np

from fastml._runtime.threads import limited_to
from fastml.tree._growing import Plan, Training


def count_cluster_threads(n_jobs: int | None) -> int:
    """0 unless that backend is in force. Within one of its tasks the cluster is busy already."""
    if "distributed" not in sys.modules:
        return 0
    backend, _ = joblib.parallel.get_active_backend()
    is_in_force = type(backend).__name__ == "DaskDistributedBackend" and not backend.nesting_level
    return joblib.effective_n_jobs(n_jobs) * (n_jobs != 1) if is_in_force else 0


def grow_on_cluster(training: Training, plan: Callable[[int], Plan], seeds: np.ndarray, n_threads: int) -> Generator:
    """Each thread encodes the rows for itself, so it takes all its trees at once."""
    X, bare = np.asarray(training.X), copy.copy(training)
    bare.X = None  # as an argument of its own, it is sent once to each worker
    batches = np.array_split(seeds, min(n_threads, len(seeds))) if len(seeds) else []
    tasks = [joblib.delayed(_grow)(X, bare, plan, batch.tolist()) for batch in batches]
    yield from joblib.Parallel(n_threads, batch_size=1, pre_dispatch="all", return_as="generator")(tasks)


def _grow(X: Any, bare: Training, plan: Callable[[int], Plan], seeds: list[int]) -> list[Plan]:
    training, done = copy.copy(bare), []
    training.X = X
    with limited_to(1):
        size = training.encode().trees_at_once
        for first in range(0, len(seeds), size):
            done += training.grow([plan(seed) for seed in seeds[first : first + size]])
    return done
