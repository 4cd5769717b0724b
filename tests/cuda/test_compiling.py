"""Every kernel compiles for an H100 with its variables in registers, and in the precision that it means to use."""

import gc
import re
import subprocess
from importlib.metadata import files

import numpy as np
import pytest

from fastml._cli.warmup_gpu import jobs
from fastml._cuda.language import THREADS, barrier, cuda, own_items, thread
from fastml._cuda.launch import Kernel
from fastml._cuda.memory import download, xp
from tests.cuda.machines import emulated_only

pytestmark = emulated_only
IN_FLOAT32 = [f"{name}_dot_{codes}" for name in ("select", "assign_by") for codes in ("float32", "split")]


def test_every_kernel(tmp_path):
    for _, job in jobs():
        job()
    kernels = [each for each in gc.get_objects() if type(each) is Kernel and each.body.__module__.startswith("fastml.")]
    assert [kernel.name for kernel in kernels if not kernel.loaded] == []
    assert set(IN_FLOAT32) < {kernel.name for kernel in kernels}
    ptxas = next(path for path in files("nvidia-cuda-nvcc") if path.name == "ptxas").locate()
    for kernel in kernels:
        for function in kernel.loaded.values():
            path = xp._machine.path_of(function.entry, ".ptx")
            command = [ptxas, "-v", "-arch=sm_90", path, "-o", tmp_path / "cubin"]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            assert set(re.findall(r"(\d+) bytes (?:stack|spill)", report)) == {"0"}, report
            code = re.sub(r"\.param .*", "", path.read_text())
            assert ".f64" not in code or kernel.name not in IN_FLOAT32
            if kernel.name == "select_euclidean_float64":  # `ptxas` may fuse only what has no `.rn`
                assert set(re.findall(r"\b(?:add|mul|fma)[.\w]*\.f64", code)) == {"add.rn.f64", "mul.rn.f64"}


def _unguarded(out):
    board = cuda.shared.array(THREADS, np.float64)
    board[thread()] = thread()
    out[thread()] = board[THREADS - 1 - thread()]


def _astray(out):
    if thread() % 2:
        barrier()
    out[thread()] = 0


def _overrun(out):
    for i in own_items(len(out) + 1):
        out[i] = 0


def test_the_emulator_shows_a_missing_barrier():
    out = xp.zeros(THREADS)
    Kernel(_unguarded)(1, out)
    assert download(out).tolist() != list(range(THREADS))[::-1]


@pytest.mark.parametrize(("body", "fault"), [(_astray, "different ways"), (_overrun, "index 256 in an axis of 256")])
def test_the_emulator_catches_faults(body, fault):
    with pytest.raises(RuntimeError, match=fault):
        Kernel(body)(1, xp.zeros(THREADS))
