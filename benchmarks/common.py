"""What every benchmark measures, and the tables that they run on."""

import subprocess
import sys
import time
import tracemalloc
from abc import ABC, abstractmethod
from importlib import import_module

import numpy as np
from scipy.sparse import csr_array

LIBRARIES = ["sklearn", "fastml"]
DEVICES = ["cpu", "cuda"]


def find(library, path):
    module, name = path.split(".")
    if library == "fastml":
        import_module("fastml").set_config(fallback="raise")
    return getattr(import_module(f"{library}.{module}"), name)


def print_blas():
    """Name the BLAS kernels in use. `OPENBLAS_CORETYPE` can hold the peers to slower ones than the CPU has."""
    print(f"BLAS: {import_module('fastml._cli.info').describe_blas()}", file=sys.stderr)


def best_time(run, library, *arguments):
    """Return the least seconds of a few runs. The first may load or compile code, so it does not use up their time."""
    times = []
    while not times or (len(times) < 20 and sum(times[1:]) < 0.3 and (library == "fastml" or times[0] < 3)):
        start = time.perf_counter()
        run(library, *arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def make_table(kind, n_rows):
    rng = np.random.default_rng(0)
    if kind == "3-d":
        return rng.standard_normal((n_rows, 3))
    if kind == "noise 128-d":  # nothing to prune
        return rng.standard_normal((n_rows, 128), np.float32)
    latent = 2 * rng.standard_normal((30, 12))[rng.integers(30, size=n_rows)] + rng.standard_normal((n_rows, 12))
    return latent @ rng.standard_normal((12, 60)) + rng.standard_normal((n_rows, 60))  # "clustered 60-d"


def word_counts(rows, n_words=50_000, length=100):
    """Words follow Zipf's law."""
    words = (n_words ** np.random.default_rng(0).random(rows * length)).astype(np.int32)
    return csr_array((np.ones(len(words)), (np.arange(rows, dtype=np.int32).repeat(length), words)), (rows, n_words))


class Benchmark(ABC):
    """Subclasses set `params` with the library first, and define `prepare`, `work` and `score`.

    Two sizes, ten times apart, show how time and memory grow.
    """

    timeout = 900
    number, repeat, rounds = 1, (2, 5, 5.0), 1

    def setup_cache(self):
        print_blas()
        subprocess.run([sys.executable, "-m", "fastml", "warmup"], check=True)

    def setup(self, *params):
        self.prepare(*params)

    @abstractmethod
    def prepare(self, library, *params): ...

    @abstractmethod
    def work(self): ...

    @abstractmethod
    def score(self, result):
        """A number that shows at a glance whether the libraries gave the same answer."""

    def time_work(self, *_):
        self.work()

    def peakmem_process(self, *_):
        self.work()

    def track_working_memory(self, *_):
        """The peak beyond the input and what the call returns. It misses scikit-learn's C buffers."""
        self.work()
        tracemalloc.start()
        _result = self.work()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak - kept

    track_working_memory.unit = "bytes"

    def track_score(self, *_):
        return float(self.score(self.work()))


class DeviceBenchmark(Benchmark):
    """Its second parameter is the device. asv skips "cuda" for other libraries, and where there is no GPU."""

    def setup(self, library, device, *params):
        if device == "cuda" and (library != "fastml" or import_module("fastml._cuda").what_is_missing()):
            raise NotImplementedError
        if library == "fastml":
            import_module("fastml").set_config(device=device)
        self.prepare(library, *params)


class FirstRun(ABC):
    """A whole short script with an empty cache folder, which for fastml is mostly compiling."""

    params, param_names = [LIBRARIES], ["library"]
    timeout = 300
    repeat, rounds = 2, 1

    @property
    @abstractmethod
    def script(self): ...

    def timeraw_cold_compile(self, library):
        prelude = (
            "import os, tempfile; cache = tempfile.TemporaryDirectory(); os.environ['NUMBA_CACHE_DIR'] = cache.name\n"
            "import numpy as np; X = np.random.default_rng(0).normal(size=(5000, 30))\n"
        )
        return prelude + self.script.format(library=library)
