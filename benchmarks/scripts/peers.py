"""Print the first table of docs/performance.md: `python -m benchmarks.scripts.peers [--data FOLDER] [WORD ...]`.

Each library runs in a process of its own. A peer that is not installed is left out, as is a job that
lacks its data or reference.
"""

import argparse
import contextlib
import io
import statistics
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor

from ..common import print_blas
from .peer_jobs import FAMILIES, is_installed

_NAMES = {"scipy": "SciPy", "newton-cholesky": "scikit-learn's `newton-cholesky`"}
_MOST_RUNS, _ENOUGH_SECONDS = 5, 3


def _time(family, number, library, folder):
    """The median seconds, and the answer. The first run may load code, so it counts only if it is the only one."""
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        job, seconds = FAMILIES[family][number], []
        work, answer_of = job.set_up(library, *job.data.load(folder))
        while len(seconds) <= _MOST_RUNS and (sum(seconds) < _ENOUGH_SECONDS or library == "fastml"):
            start = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - start)
        get_reusable_executor().shutdown()  # idle workers would keep this process alive
        return statistics.median(seconds[1:] or seconds), answer_of(result)


def _cells(family, number, folder):
    job, found = FAMILIES[family][number], {}
    for library in filter(is_installed, ["fastml", *job.libraries]):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            found[library] = pool.submit(_time, family, number, library, folder).result()
    reference, expected = found.pop(job.libraries[0])
    shown = {}
    for library, (seconds, answer) in sorted(found.items(), key=lambda item: item[1][0]):
        ratio, is_same = reference / seconds, np.allclose(answer, expected, job.tolerance, job.tolerance)
        shown[library] = f"{ratio:.{int(ratio < 9.95)}f}×" + ("" if is_same else r"\*")
    by = "" if job.libraries[0] == "sklearn" else f", by {_NAMES.get(job.libraries[0], job.libraries[0])}"
    ours, peers = shown.pop("fastml"), (f"{_NAMES.get(name, name)} {text}" for name, text in shown.items())
    return job.title, job.data.title, f"{reference:#.2g}".rstrip(".") + f" s{by}", f"**{ours}**", ", ".join(peers)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scripts.peers", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="of a family's name (default: every family)")
    parser.add_argument("--data", type=Path, default=Path(), metavar="FOLDER", help="of the public data sets")
    options = parser.parse_args()
    subprocess.run([sys.executable, "-m", "fastml", "warmup"], check=True, stdout=sys.stderr)
    print_blas()
    print("| Family | Job | Data | scikit-learn | fastml | Peers |\n|---|---|---|--:|--:|---|")
    for family, jobs in FAMILIES.items():
        if not options.words or any(word.lower() in family.lower() for word in options.words):
            numbers = [number for number, job in enumerate(jobs) if job.can_run(options.data)]
            for number in numbers:
                cells = family if number == numbers[0] else "", *_cells(family, number, options.data)
                print(f"| {' | '.join(cells)} |".replace("|  |", "| |"), flush=True)


if __name__ == "__main__":
    main()
