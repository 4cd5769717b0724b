"""Rows of four-byte lanes that are read from scattered places, or written with some lanes left out."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastml._cpu.simd.blocks import I32, I64, BlockType, call
from fastml._cpu.simd.memory import address_of
from fastml._cpu.target import TARGET

_BIT, _BYTE = ir.IntType(1), ir.IntType(8)
_IS_AVX2 = TARGET.name == "AVX2"  # for which LLVM's portable forms fall apart into single lanes


@intrinsic
def load_at(_: Any, array: Any, start: Any, offsets: Any) -> Any:
    """`array[start + offsets]`, for int32 offsets. From an array of bytes, the int32 that starts at each."""
    size = array.dtype.bitwidth // 8
    row = BlockType(array.dtype if size == 4 else types.int32, 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, registers = address_of(context, builder, array, args[0], [args[1]], 1), []
        for register in cgutils.unpack_tuple(builder, args[2]):
            for lane in range(row.register.count * context.enable_boundscheck):
                offset = builder.sext(builder.extract_element(register, I32(lane)), I64)
                address_of(context, builder, array, args[0], [builder.add(args[1], offset)], 4 // size)
            registers.append(builder.bitcast(_gather(builder, first, register, size), row.register))
        return cgutils.pack_array(builder, registers)

    return row(array, types.int64, offsets), emit


@intrinsic
def load_pairs_at(_: Any, array: Any, numbers: Any) -> Any:
    """From an array of int32 and float32 in turn, these pairs of both. A gather costs the same for twice the bytes."""
    rows = types.Tuple([BlockType(types.int32, 1), BlockType(types.float32, 1)])

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, firsts, seconds = address_of(context, builder, array, args[0], [I64(0)], 2), [], []
        for register in cgutils.unpack_tuple(builder, args[1]):
            for lane in range(register.type.count * context.enable_boundscheck):
                number = builder.sext(builder.extract_element(register, I32(lane)), I64)
                address_of(context, builder, array, args[0], [builder.add(number, number)], 2)
            kind = ir.VectorType(I64, register.type.count)
            pairs = _gather_any(builder, builder.bitcast(first, cgutils.voidptr_t), register, 8, kind)
            firsts.append(builder.trunc(pairs, register.type))
            seconds.append(
                builder.bitcast(builder.trunc(builder.lshr(pairs, kind(32)), register.type), rows[1].register)
            )
        return context.make_tuple(builder, rows, [cgutils.pack_array(builder, each) for each in (firsts, seconds)])

    return rows(array, numbers), emit


def _gather(builder: Any, first: Any, offsets: Any, size: int) -> Any:
    kind, first = offsets.type, builder.bitcast(first, cgutils.voidptr_t)
    if _IS_AVX2:
        return call(builder, "llvm.x86.avx2.gather.d.d.256", kind, kind(None), first, offsets, kind(-1), _BYTE(size))
    return _gather_any(builder, first, offsets, size, kind)


def _gather_any(builder: Any, first: Any, offsets: Any, size: int, kind: Any) -> Any:
    addresses = builder.gep(first, [offsets], source_etype=ir.IntType(8 * size))
    addresses.type = ir.VectorType(first.type, kind.count)  # llvmlite knows only of single addresses
    name, every_lane = (
        f"llvm.masked.gather.v{kind.count}{kind.element}.v{kind.count}p0",
        ir.VectorType(_BIT, kind.count)(1),
    )
    return call(builder, name, kind, addresses, I32(1), every_lane, kind(None))


@intrinsic
def append(_: Any, array: Any, end: Any, row: Any, lanes: Any) -> Any:
    """Write from `end` on the int32 lanes whose bits are set, and return the new end. A row after `end` is spoilt."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        end, kind = args[1], row.register
        for position, register in enumerate(cgutils.unpack_tuple(builder, args[2])):
            bits = builder.trunc(builder.lshr(args[3], I64(position * kind.count)), ir.IntType(kind.count))
            address = builder.bitcast(
                address_of(context, builder, array, args[0], [end], kind.count), kind.as_pointer()
            )
            builder.store(_compress(context, builder, register, bits), address, align=1)
            end = builder.add(end, builder.zext(builder.ctpop(bits), I64))
        return end

    return types.int64(array, types.int64, row, types.int64), emit


def _compress(context: Any, builder: Any, register: Any, bits: Any) -> Any:
    kind = register.type
    if not _IS_AVX2:
        mask = builder.bitcast(bits, ir.VectorType(_BIT, kind.count))
        return call(
            builder, f"llvm.experimental.vector.compress.v{kind.count}i32", kind, register, mask, kind(ir.Undefined)
        )
    is_clear = ~np.arange(256)[:, None] >> np.arange(8) & 1
    table = context.insert_const_bytes(
        builder.module, is_clear.argsort(kind="stable").astype(np.uint8).tobytes(), "orders"
    )
    orders = builder.bitcast(table, ir.VectorType(_BYTE, 8).as_pointer())
    order = builder.load(builder.gep(orders, [builder.zext(bits, I64)]), align=1)
    return call(builder, "llvm.x86.avx2.permd", kind, register, builder.zext(order, kind))
