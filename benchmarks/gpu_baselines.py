"""Neighbours, k-means and the Fréchet distance as a careful user would write them with PyTorch or CuPy."""

from importlib import import_module
from importlib.util import find_spec

N_STEPS = 20
_DISTANCES_AT_ONCE = 1 << 29


class Torch:
    name = "PyTorch"

    def __init__(self, device="cuda"):
        import torch

        self.xp, self._device = torch, device

    def send(self, array):
        return self.xp.as_tensor(array, device=self._device)

    def distances(self, X, Y):
        return self.xp.cdist(X, Y)

    def smallest(self, distances, k):
        return distances.topk(k, largest=False).values

    def sums(self, X, labels, like):
        return self.xp.zeros_like(like).index_add_(0, labels, X)


class CuPy:
    name = "CuPy"

    def __init__(self):
        import cupy

        self.xp, self.send = cupy, cupy.asarray

    def distances(self, X, Y):
        return ((X * X).sum(1)[:, None] - 2 * X @ Y.T + (Y * Y).sum(1)).clip(0) ** 0.5

    def smallest(self, distances, k):
        return self.xp.partition(distances, k, axis=1)[:, :k].copy()  # a view would keep the whole block

    def sums(self, X, labels, like):
        totals = self.xp.zeros_like(like)
        self.xp.add.at(totals, labels, X)
        return totals


def load_cuml():
    """Return whether it is there. Its import takes CuPy's memory pool away, which would slow all that uses CuPy."""
    if find_spec("cuml") is None:
        return False
    import cupy

    allocator = cupy.cuda.get_allocator()
    import_module("cuml")
    cupy.cuda.set_allocator(allocator)
    return True


def array_library():
    if find_spec("torch") and (library := Torch()).xp.cuda.is_available():
        return library
    return CuPy()


def _in_blocks(library, X, Y):
    size = max(1, _DISTANCES_AT_ONCE // len(Y))
    return (library.distances(X[start : start + size], Y) for start in range(0, len(X), size))


def search(X, queries, library):
    blocks = _in_blocks(library, library.send(queries), library.send(X))
    return library.xp.concatenate([library.smallest(block, 10) for block in blocks]).mean()


def cluster(X, centres, library):
    xp, X, centres = library.xp, library.send(X), library.send(centres)
    for step in range(N_STEPS + 1):
        labels = xp.concatenate([block.argmin(1) for block in _in_blocks(library, X, centres)])
        if step < N_STEPS:
            counts = xp.asarray(xp.bincount(labels, minlength=len(centres)).clip(1), dtype=X.dtype)
            centres = library.sums(X, labels, centres) / counts[:, None]
    return ((X - centres[labels]) ** 2).sum(1).mean()


def frechet(a, b, library):
    xp, a, b = library.xp, library.send(a), library.send(b)
    first, second = xp.cov(a.T), xp.cov(b.T)
    factor = xp.linalg.cholesky(first)
    root_trace = (xp.linalg.eigvalsh(factor.T @ second @ factor).clip(0) ** 0.5).sum()
    return ((a.mean(0) - b.mean(0)) ** 2).sum() + first.trace() + second.trace() - 2 * root_trace
