"""Beyond input and output, a call holds at most 1.5 times the input as float64, plus 64 bytes a row."""

import tracemalloc

import numpy as np
import pytest

from fastml.cluster import KMeans
from fastml.metrics import pairwise_distances, pairwise_distances_argmin_min
from fastml.neighbors import KNeighborsClassifier, NearestNeighbors
from tests.tables import table

JOBS = {
    "own neighbours": lambda X: NearestNeighbors(n_neighbors=10).fit(X).kneighbors(),
    "own rows only": lambda X: [NearestNeighbors(n_neighbors=20).fit(X).kneighbors(return_distance=False)],
    "cosine": lambda X: NearestNeighbors(metric="cosine").fit(X).kneighbors(X[:100]),
    "manhattan": lambda X: NearestNeighbors(p=1).fit(X).kneighbors(X[:100]),
    "votes": lambda X: [KNeighborsClassifier(20, weights="distance").fit(X, np.arange(len(X)) % 5).predict(None)],
    "k-means": lambda X: [KMeans(200, n_init=2, max_iter=3, random_state=0).fit(X).labels_],
    "argmin": lambda X: pairwise_distances_argmin_min(X, X[:2000]),
    "matrix": lambda X: [pairwise_distances(X[:20], X)],
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
@pytest.mark.parametrize("shape", [(150_000, 2), (20_000, 100)], ids=str)
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_peak_memory(job, shape, layout):
    X = layout(table("blobs", *shape))
    job(X)  # compiling is not the job's memory
    tracemalloc.start()
    try:
        outputs = job(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - sum(output.nbytes for output in outputs) <= 1.5 * X.nbytes + 64 * len(X)
