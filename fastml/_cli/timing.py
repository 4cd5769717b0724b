"""Time a call, with its compiling counted apart."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core.event import install_timer


class Timed(NamedTuple):
    result: Any
    seconds: float
    compiling: float  # part of `seconds`


def timed(job: Callable[[], Any]) -> Timed:
    compiling: list[float] = []
    start = time.perf_counter()
    with install_timer("numba:compile", compiling.append):
        result = job()
    return Timed(result, time.perf_counter() - start, sum(compiling))
