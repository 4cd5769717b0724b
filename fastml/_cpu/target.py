"""The vector registers of the CPU that Numba compiles for, and the tile shape that suits them."""

from typing import NamedTuple

import numba
from numba.core.codegen import get_host_cpu_features


class Target(NamedTuple):
    name: str
    feature: str  # what the CPU must have
    bits: int  # in a register
    tile_rows: int
    tile_registers: int  # in each row of a tile
    pair_product: str | None  # the instruction that multiplies int16 lanes and adds them in pairs


# A tile's sums, one row of its panel, a broadcast value and a temporary must all fit in registers.
_TARGETS = (
    Target("AVX-512", "+avx512bw", 512, 6, 2, "llvm.x86.avx512.pmaddw.d.512"),
    Target("AVX2", "+avx2", 256, 6, 2, "llvm.x86.avx2.pmadd.wd"),
    Target("SSE2", "+sse2", 128, 6, 2, "llvm.x86.sse2.pmadd.wd"),
)
_PORTABLE = Target("portable", "", 128, 6, 2, None)


def _detect() -> Target:
    chosen = numba.config.CPU_FEATURES
    features = (get_host_cpu_features() if chosen is None else chosen).split(",")
    return next((target for target in _TARGETS if target.feature in features), _PORTABLE)


TARGET = _detect()
ROWS = TARGET.tile_rows
ROW_REGISTERS = TARGET.tile_registers
ROW_BYTES = ROW_REGISTERS * TARGET.bits // 8
LANES_32 = ROW_BYTES // 4  # of float32, int32, or pairs of int16
LANES_64 = ROW_BYTES // 8
