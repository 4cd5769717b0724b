"""Blocks: small matrices that live in vector registers.

Numba's auto-vectoriser will not keep a tile in registers, so this file gives Numba a type for one. A block has
one or more rows of `ROW_BYTES` each. Arithmetic on blocks reads like NumPy's and broadcasts like it, but is
never fused or reordered unless asked to be. A comparison of one row gives an integer with a bit for each lane.

Indices must not be negative. They are checked under `NUMBA_BOUNDSCHECK=1`, like any others.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastml._cpu.target import ROWS, TARGET

Block = Any  # in annotations of compiled code
_REGISTERS = TARGET.tile_registers
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class BlockType(types.Type):
    def __init__(self, dtype: Any, rows: int) -> None:
        self.dtype, self.rows = dtype, rows
        self.is_float = isinstance(dtype, types.Float)
        floats = {32: ir.FloatType(), 64: ir.DoubleType()}
        element = floats[dtype.bitwidth] if self.is_float else ir.IntType(dtype.bitwidth)
        self.register = ir.VectorType(element, TARGET.bits // dtype.bitwidth)
        super().__init__(f"Block({dtype}, {rows})")


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, ir.ArrayType(block.register, block.rows * _REGISTERS))


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _splat(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _I32(0))
    return _shuffle(builder, single, [0] * count)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _suffix(vector: Any) -> str:
    return f"v{vector.type.count}{vector.type.element.intrinsic_name}"


def _llvm(name: str) -> Callable:
    """The LLVM intrinsic of that name, on registers."""
    return lambda builder, *args: _call(builder, f"llvm.{name}.{_suffix(args[0])}", args[0].type, *args)


def _registers(context: Any, builder: Any, value: Any, kind: Any, shape: BlockType) -> list:
    """The registers of a block or a scalar, broadcast to `shape`."""
    if isinstance(kind, BlockType):
        return cgutils.unpack_tuple(builder, value) * (shape.rows // kind.rows)
    scalar = context.cast(builder, value, kind, shape.dtype)
    return [_splat(builder, scalar, shape.register.count)] * (shape.rows * _REGISTERS)


def _broadcast(*operands: Any) -> BlockType | None:
    blocks = [operand for operand in operands if isinstance(operand, BlockType)]
    return max(blocks, key=lambda block: block.rows, default=None)


def _lane_by_lane(operation: Callable) -> Callable:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = signature.return_type
        operands = [_registers(context, builder, *each, shape) for each in zip(args, signature.args, strict=True)]
        return cgutils.pack_array(builder, [operation(builder, *each) for each in zip(*operands, strict=True)])

    return emit


def _is_float(value: Any) -> bool:
    return not isinstance(getattr(value.type, "element", value.type), ir.IntType)


def _either(on_floats: str, on_integers: str) -> Callable:
    return lambda builder, a, b: getattr(builder, on_floats if _is_float(a) else on_integers)(a, b)


def _compare(builder: Any, relation: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(relation, a, b)


def _keep(relation: str) -> Callable:
    return lambda builder, a, b: builder.select(_compare(builder, relation, a, b), a, b)


def _lane_bits(relation: str) -> Callable:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = signature.args[0]
        left, right = (_registers(context, builder, *each, row) for each in zip(args, signature.args, strict=True))
        bits, count = _I64(0), row.register.count
        for position, (a, b) in enumerate(zip(left, right, strict=True)):
            part = builder.zext(builder.bitcast(_compare(builder, relation, a, b), ir.IntType(count)), _I64)
            bits = builder.or_(bits, builder.shl(part, _I64(position * count)))
        return bits

    return emit


def _define_binary(function: Callable, result: Callable, emit: Callable) -> None:
    type_callable(function)(lambda _: lambda a, b: result(a, b) if isinstance(a, BlockType) else None)
    for other in BlockType, types.Number:
        lower_builtin(function, BlockType, other)(emit)


def _define_unary(function: Callable, emit: Callable) -> None:
    type_callable(function)(lambda _: lambda a: _broadcast(a))
    lower_builtin(function, BlockType)(emit)


def _row_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Free in a short loop over `ROWS`, which LLVM unrolls. In any other, `store` the block first."""
    spilled = cgutils.alloca_once_value(builder, args[0])
    rows = builder.bitcast(spilled, context.get_value_type(signature.return_type).as_pointer())
    return builder.load(builder.gep(rows, [args[1]]))


_define_binary(operator.add, _broadcast, _lane_by_lane(_either("fadd", "add")))
_define_binary(operator.sub, _broadcast, _lane_by_lane(_either("fsub", "sub")))
_define_binary(operator.mul, _broadcast, _lane_by_lane(_either("fmul", "mul")))
_define_binary(operator.pow, _broadcast, _lane_by_lane(_llvm("pow")))
_define_binary(min, _broadcast, _lane_by_lane(_keep("<")))
_define_binary(max, _broadcast, _lane_by_lane(_keep(">")))
_define_binary(operator.lt, lambda *_: types.int64, _lane_bits("<"))
_define_binary(operator.le, lambda *_: types.int64, _lane_bits("<="))
_define_binary(operator.getitem, lambda block, _: BlockType(block.dtype, 1), _row_of)
_define_unary(abs, _lane_by_lane(_llvm("fabs")))
_define_unary(math.sqrt, _lane_by_lane(_llvm("sqrt")))


def _pair_products(builder: Any, a: Any, b: Any) -> Any:
    count = a.type.count
    if TARGET.pair_product:
        return _call(builder, TARGET.pair_product, ir.VectorType(_I32, count // 2), a, b)
    products = builder.mul(*(builder.sext(each, ir.VectorType(_I32, count)) for each in (a, b)))
    return builder.add(*(_shuffle(builder, products, range(first, count, 2)) for first in (0, 1)))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, total: Any) -> Any:
    """`total + a * b`, fused. Products of int16 are added in pairs, into int32."""

    def on_pairs(builder: Any, a: Any, b: Any, total: Any) -> Any:
        return builder.add(total, _pair_products(builder, a, b))

    return total(a, b, total), _lane_by_lane(_llvm("fmuladd") if total.is_float else on_pairs)


@intrinsic
def zero_sums(_: Any, rows: Any, panel: Any) -> Any:
    """Zeros to sum into: a row for each of the tuple `rows`, in the type that `panel`'s products have."""
    block = BlockType(types.int32 if panel.dtype == types.int16 else panel.dtype, len(rows))
    return block(rows, panel), lambda context, *_: context.get_value_type(block)(None)


@intrinsic
def product_error(_: Any, a: Any, b: Any) -> Any:
    """What rounding takes from the float64 product `a * b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.fma.f64", args[0].type, *args, builder.fneg(builder.fmul(*args)))

    return types.float64(types.float64, types.float64), emit


@intrinsic
def where_less(_: Any, a: Any, b: Any, chosen: Any, other: Any) -> Any:
    """`np.where(a < b, chosen, other)`."""

    def choose(builder: Any, a: Any, b: Any, chosen: Any, other: Any) -> Any:
        return builder.select(_compare(builder, "<", a, b), chosen, other)

    return a(a, b, chosen, other), _lane_by_lane(choose)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: list, span: int) -> Any:
    """The address of `span` adjacent elements of a C-ordered array."""
    assert kind.layout == "C"
    view = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, view, index, boundscheck=context.enable_boundscheck)
    if context.enable_boundscheck:
        offset = builder.sub(builder.ptrtoint(first, _I64), builder.ptrtoint(view.data, _I64))
        last = builder.add(builder.udiv(offset, view.itemsize), _I64(span - 1))
        cgutils.do_boundscheck(context, builder, last, view.nitems)
    return first


def _register_addresses(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, register: Any, count: int
) -> list:
    first = _address(context, builder, kind, array, cgutils.unpack_tuple(builder, index), register.count * count)
    return [builder.gep(builder.bitcast(first, register.as_pointer()), [_I64(i)]) for i in range(count)]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The row of adjacent elements that starts at the tuple `index`."""
    row = BlockType(array.dtype, 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _register_addresses(context, builder, array, args[0], args[1], row.register, _REGISTERS)
        return cgutils.pack_array(builder, [builder.load(address, align=1) for address in addresses])

    return row(array, types.UniTuple(types.int64, array.ndim)), emit


@intrinsic
def store(_: Any, array: Any, index: Any, block: Any) -> Any:
    """Write a block's rows end to end from the tuple `index`, rounding to float32 if `array` holds that."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        registers = cgutils.unpack_tuple(builder, args[2])
        stored = ir.VectorType(context.get_data_type(array.dtype), block.register.count)
        addresses = _register_addresses(context, builder, array, args[0], args[1], stored, len(registers))
        for register, address in zip(registers, addresses, strict=True):
            value = register if array.dtype == block.dtype else builder.fptrunc(register, stored)
            builder.store(value, address, align=1)

    return types.void(array, types.UniTuple(types.int64, array.ndim), block), emit


@intrinsic
def spread(_: Any, matrix: Any, row: Any, step: Any, panel: Any) -> Any:
    """A row that repeats `matrix[row, step]`, as `panel`'s type. A step of int16 is a pair."""
    block = BlockType(panel.dtype, 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        span = 2 if matrix.dtype == types.int16 else 1
        address = _address(context, builder, matrix, args[0], [args[1], builder.mul(args[2], _I64(span))], span)
        if span == 2:
            value = builder.load(builder.bitcast(address, _I32.as_pointer()), align=2)
        else:
            value = context.cast(builder, builder.load(address), matrix.dtype, block.dtype)
        repeated = builder.bitcast(_splat(builder, value, block.register.count // span), block.register)
        return cgutils.pack_array(builder, [repeated] * _REGISTERS)

    return block(matrix, types.int64, types.int64, panel), emit


def row_by_row(function: Callable) -> Any:
    """From `function(row, index, shared)`, one that takes a block and a tuple with an index for each of its rows.

    LLVM keeps instructions much in the order given. Whole-block arithmetic would hold a temporary for every
    row at once, and push the sums out of their registers.
    """

    @intrinsic
    def apply(typing: Any, block: Any, indices: Any, shared: Any) -> Any:
        callee = typing.resolve_value_type(function)
        inner = typing.resolve_function_type(callee, (BlockType(block.dtype, 1), types.int64, shared), {})

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            registers, results = cgutils.unpack_tuple(builder, args[0]), []
            for r, index in enumerate(cgutils.unpack_tuple(builder, args[1])):
                row = cgutils.pack_array(builder, registers[r * _REGISTERS : (r + 1) * _REGISTERS])
                results += cgutils.unpack_tuple(builder, context.get_function(callee, inner)(builder, [row, index, args[2]]))
            return cgutils.pack_array(builder, results)

        return block(block, indices, shared), emit

    return apply


@intrinsic
def pack_squares(_: Any, matrix: Any, rows: Any, start: Any, panel: Any, lane: Any) -> Any:
    """Transpose `matrix[rows[start:]]` into one register's lanes, from `lane`, of a panel with as many steps."""
    span = 2 if matrix.dtype == types.int16 else 1
    register = BlockType(types.int32 if span == 2 else panel.dtype, 1).register
    side = register.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, order, first, target, first_lane = args
        read = register if span == 2 else ir.VectorType(context.get_data_type(matrix.dtype), side)
        convert = builder.fpext if matrix.dtype.bitwidth < panel.dtype.bitwidth else builder.fptrunc
        chosen = _take(
            context,
            builder,
            rows,
            order,
            first,
            context.make_array(rows)(context, builder, order).nitems,
            side,
        )
        n_steps = builder.extract_value(context.make_array(panel)(context, builder, target).shape, 0)
        with cgutils.for_range_slice(builder, _I64(0), n_steps, _I64(side)) as (step, _):
            step = _keep("<")(builder, step, builder.sub(n_steps, _I64(side)))  # the last square may overlap
            square = []
            for row in chosen:
                address = _address(context, builder, matrix, source, [row, builder.mul(step, _I64(span))], side * span)
                values = builder.load(builder.bitcast(address, read.as_pointer()), align=1)
                square.append(values if read == register else convert(values, register))
            for offset, values in enumerate(_transposed(builder, square)):
                index = [builder.add(step, _I64(offset)), builder.mul(first_lane, _I64(span))]
                address = _address(context, builder, panel, target, index, side * span)
                builder.store(values, builder.bitcast(address, register.as_pointer()), align=1)

    return types.void(matrix, rows, types.int64, panel, types.int64), emit


def _transposed(builder: Any, square: list) -> list:
    """Exchange each bit of the row number with that of the lane, one bit at a time."""
    side = len(square)
    for bit in (1 << power for power in range(side.bit_length() - 1)):
        lanes = [lane & ~bit | (side if lane & bit else 0) for lane in range(side)]
        square = [
            builder.shuffle_vector(
                square[row & ~bit],
                square[row | bit],
                ir.VectorType(_I32, side)([at | row & bit for at in lanes]),
            )
            for row in range(side)
        ]
    return square


def _take(context: Any, builder: Any, kind: Any, order: Any, start: Any, stop: Any, count: int) -> list:
    last, rows = builder.sub(stop, _I64(1)), []
    for offset in range(count):
        position = _keep("<")(builder, builder.add(start, _I64(offset)), last)
        row = builder.load(_address(context, builder, kind, order, [position], 1))
        rows.append(context.cast(builder, row, kind.dtype, types.int64))
    return rows


@intrinsic
def take_rows(_: Any, order: Any, start: Any, stop: Any) -> Any:
    """A tuple of the `ROWS` entries of `order` from `start`. The last before `stop` fills a short tile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, _take(context, builder, order, args[0], args[1], args[2], ROWS))

    return types.UniTuple(types.int64, ROWS)(order, types.int64, types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line that is `offset` bytes into the array. It may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = builder.bitcast(context.make_array(array)(context, builder, args[0]).data, cgutils.voidptr_t)
        for_reading, keep_long, as_data = _I32(0), _I32(3), _I32(1)
        address = builder.gep(data, [args[1]])
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_long, as_data)

    return types.void(array, types.int64), emit
