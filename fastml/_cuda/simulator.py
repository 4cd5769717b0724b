"""Run kernels in Numba's simulator, with what it lacks: the exchanges within a warp, and a fused multiply-add."""

import math
import sys
import threading
from collections.abc import Callable
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda as numba_cuda

_SWITCH_SECONDS = 1e-5  # the simulator's manager spins while it holds Python's lock
_one_launch = threading.Lock()


class _Warp:
    def __init__(self, size: int) -> None:
        self._barrier, self._values = threading.Barrier(size), [None] * size

    def exchange(self, lane: int, value: Any) -> list:
        self._values[lane] = value
        self._barrier.wait()
        values = self._values.copy()
        self._barrier.wait()
        return values


def _local_array(shape: Any, dtype: Any) -> np.ndarray:
    """Full of what no kernel can use, as fresh memory may be."""
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else -(2**30)).astype(dtype)


def _shared_array(shape: Any, dtype: Any, alignment: int = 0) -> np.ndarray:
    caller = sys._getframe(1)
    return cuda.of_block((caller.f_code, caller.f_lasti), _local_array(shape, dtype))


class _Cuda:
    """The simulator swaps its own `cuda` into one module at a time, which threads in two modules would undo."""

    local, shared = SimpleNamespace(array=_local_array), SimpleNamespace(array=_shared_array)
    simulated: Any
    warp_size: int
    of_blocks: dict

    def __getattr__(self, name: str) -> Any:
        return getattr(self.simulated, name)

    def of_block(self, key: Any, fresh: Any) -> Any:
        return self.of_blocks.setdefault((self.blockIdx.x, key), fresh)

    def _exchange(self, value: Any) -> list:
        warp, lane = divmod(self.threadIdx.x, self.warp_size)
        return self.of_block(warp, _Warp(self.warp_size)).exchange(lane, value)

    def syncwarp(self, _: int) -> None:
        self._exchange(None)

    def shfl_sync(self, _: int, value: Any, lane: int) -> Any:
        return self._exchange(value)[lane]

    def shfl_xor_sync(self, _: int, value: Any, bit: int) -> Any:
        return self._exchange(value)[self.threadIdx.x % self.warp_size ^ bit]

    def any_sync(self, _: int, condition: bool) -> bool:
        return any(self._exchange(condition))

    def match_any_sync(self, _: int, value: int) -> int:
        return sum(1 << lane for lane, other in enumerate(self._exchange(value)) if other == value)

    def popc(self, bits: int) -> int:
        return int(bits).bit_count()

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        rounded = a * b + c
        if type(rounded) is np.float32 or not math.isfinite(rounded):  # bounds in float32 allow for both roundings
            return rounded
        return np.float64(Fraction(a) * Fraction(b) + Fraction(c))


cuda: Any = _Cuda()


def device(function: Callable) -> Any:
    return function


@numba_cuda.jit
def _enter(job: Callable[[], None]) -> None:
    cuda.simulated = numba_cuda
    with np.errstate(all="ignore"):
        job()


def launch(job: Callable[[], None], n_blocks: int, n_threads: int, warp_size: int) -> None:
    with _one_launch:
        cuda.warp_size, cuda.of_blocks, usual = warp_size, {}, sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            _enter[n_blocks, n_threads](job)
        finally:
            sys.setswitchinterval(usual)
