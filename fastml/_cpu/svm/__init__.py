"""Support vector machines: SMO on problems that fit a thread's cache, and sums of kernel values for all else."""

import math

import numpy as np

from fastml._backends import LINEAR, PRECOMPUTED, RBF, Dual, Goal, Kernel
from fastml._cpu.passes import squares_about
from fastml._cpu.svm.bench import Source
from fastml._cpu.svm.smo import Scratch, descend_each
from fastml._cpu.svm.sums import add_up, add_up_linear, add_up_stored, terms_of
from fastml._cpu.svm.values import exact_for, own_values
from fastml._cpu.target import LANES_64, ROWS
from fastml._cpu.tiles import aligned_empty, frozen, rows_per_chunk
from fastml._runtime.tasks import count_chunks
from fastml._runtime.threads import thread_count

_FEWEST_VARIABLES, _MOST_VARIABLES = 32, 4096  # in `capacity`
_MOST_FREE_VARIABLES = 1024  # that are solved for at once
_PRODUCTS_PER_CALL = 1 << 33  # on each thread, so that Ctrl-C is seen
_BAND_BYTES = 1 << 22  # at one time, in a fit
_SMALL_JOB = 1 << 16  # kernel values, below which one thread is quickest


class Gram:
    def __init__(self, X: np.ndarray, kernel: Kernel, cache_bytes: int) -> None:
        if kernel.kind == PRECOMPUTED:
            self.diagonal, self._n_features = X.diagonal().copy(), 0
        else:
            squares, self._n_features = squares_about(X, kernel.centre), X.shape[1]
            self.diagonal, kernel = own_values(kernel, squares), exact_for(kernel, squares.max())
        self._source, self._n_values = Source(kernel, frozen(X), self.diagonal), cache_bytes // 8
        # A problem's panels, half of its rows and a factor of half as many must fit the cache.
        d = self._n_features
        in_memory, in_time = (math.sqrt(d * d + 3 * self._n_values) - d) / 1.5, math.sqrt(_PRODUCTS_PER_CALL / (d + 1))
        self.capacity = max(_FEWEST_VARIABLES, int(min(in_memory, in_time, _MOST_VARIABLES)))
        self._memory = np.empty(0)

    def descend(self, dual: Dual, starts: np.ndarray, goal: Goal, steps: np.ndarray) -> None:
        size = int(np.diff(starts).max())
        scratch = self._scratch(size, min(thread_count(), len(steps)) if size * len(dual.rows) > _SMALL_JOB else 1)
        n_threads = len(scratch.rows)
        per_call = n_threads * max(1, _PRODUCTS_PER_CALL // (size * size * (self._n_features + 1000)))
        for first in range(0, len(steps), per_call):
            part, ticket = steps[first : first + per_call], np.zeros(1, np.int64)
            descend_each(n_threads, ticket, self._source, dual, starts[first:], goal, scratch, part)

    def _scratch(self, size: int, most_threads: int) -> Scratch:
        n_panels, side = count_chunks(size, LANES_64), min(size, self.capacity // 2, _MOST_FREE_VARIABLES)
        width = n_panels * LANES_64
        fixed = width * self._n_features + side * side
        n_threads = max(1, min(most_threads, self._n_values // (fixed + width * size // 4)))
        n_bands = max(3, min((self._n_values // n_threads - fixed) // (width * ROWS), size // ROWS + size // 24 + 3))
        shapes = (n_bands * ROWS, width), (n_panels, self._n_features, LANES_64), (side, side)
        ends = np.cumsum([n_threads * math.prod(shape) for shape in shapes])
        if len(self._memory) < ends[-1]:
            del self._memory
            self._memory = aligned_empty((int(ends[-1]),), float)
        parts = np.split(self._memory, ends)
        return Scratch(*(part.reshape(n_threads, *shape) for part, shape in zip(parts, shapes, strict=False)))

    def times(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        kernel, X, _ = self._source
        sums = np.zeros(len(rows))
        if kernel.kind == PRECOMPUTED:
            size = max(rows_per_chunk(len(columns) + 1), 512)
            add_up_stored(count_chunks(len(rows), size), size, X, rows, columns, coefs, sums)
            return sums
        size = max(1, _BAND_BYTES // (8 * ROWS * X.shape[1])) * ROWS
        for first in range(0, len(columns), size):
            part = slice(first, first + size)
            if kernel.kind == LINEAR:
                normal, per_chunk = np.einsum("i,ij", coefs[part], X[columns[part]] - kernel.centre), rows_per_chunk(X.shape[1])
                add_up_linear(count_chunks(len(rows), per_chunk), per_chunk, X, rows, kernel.centre, normal, sums)
            else:
                places, weights = _in_bands(np.array([len(columns[part])]), coefs[None, part])
                terms = terms_of(kernel, X, columns[part][places], weights, np.zeros((len(places), 1), np.int64))
                sums += add_up(terms, X, rows, 1)[0]
        return sums


class Machine:
    def __init__(
        self, vectors: np.ndarray, kernel: Kernel, coefs: np.ndarray, sizes: np.ndarray, outputs: np.ndarray
    ) -> None:
        if kernel.kind == RBF:
            kernel = exact_for(kernel, squares_about(vectors, kernel.centre).max(initial=0))
        places, weights = _in_bands(sizes, coefs)
        self._terms = terms_of(kernel, vectors, places, weights, outputs.repeat(-(-sizes // ROWS), axis=0))
        self._n_outputs = int(outputs.max()) + 1

    def sums(self, X: np.ndarray) -> np.ndarray:
        return add_up(self._terms, X, np.arange(len(X), dtype=np.int32), self._n_outputs)


def _in_bands(sizes: np.ndarray, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions as [band, row], and coefficients as [band, k, row]. Each group's last vector fills its last band."""
    padded, ends = -(-sizes // ROWS) * ROWS, sizes.cumsum()
    places, last = np.arange(padded.sum()) + (ends - sizes + padded - padded.cumsum()).repeat(padded), ends.repeat(padded) - 1
    within = np.minimum(places, last).astype(np.int32)
    weights = np.where(places <= last, coefs[:, within], 0.0).reshape(len(coefs), -1, ROWS)
    return within.reshape(-1, ROWS), np.ascontiguousarray(weights.transpose(1, 0, 2))


prepare, machine = Gram, Machine
