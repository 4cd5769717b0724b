"""The features of a fit, as *keys*: integers that order as the values do.

A key is a value's rank among the distinct values of its column, its *levels*. Keys are packed in as few bits as
they need, column by column, so that a binary feature of 80,000 rows fits in the first-level cache. A missing value
has the last key. Values are needed only for thresholds: a column of few levels lists them, and others read `X`.

Random splits need a value for every key. There a column of many levels is not packed at all, and its keys are
the bits of its float32 values.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._cpu.simd import load_word
from fastml._runtime.compiler import helper, inlined

Record = Any  # one element of a structured array, in compiled code

NEAR = np.float32(1e-7)  # scikit-learn never parts values as close as this
UNLISTED = -1
LAST_KEY = 2**31 - 1

COLUMN = np.dtype(
    [
        ("source", np.int64),  # where it starts in `singles` or `doubles`
        ("start", np.int64),  # in `packed`
        ("levels", np.int64),  # where they start, or UNLISTED
        ("bits", np.int32),  # of each key, or 0 if it is not packed
        ("missing", np.int32),  # the key of a missing value, which is also the number of ranks
        ("reach", np.int32),  # keys further apart than this are never near
        ("has_missing", np.bool_),
        ("precise", np.bool_),  # it keeps float64, and no two of its values are near
    ],
    align=True,
)


class Table(NamedTuple):
    columns: np.ndarray
    packed: np.ndarray
    levels: np.ndarray
    singles: np.ndarray  # X, flat, if it is float32, else empty
    doubles: np.ndarray  # likewise, if it is float64
    row_step: int

    def precise_features(self) -> np.ndarray:
        return self.columns["precise"]


@inlined
def given_value(table: Table, column: Record, row: int) -> float:
    at = column.source + row * table.row_step
    return np.float64(table.singles[at]) if len(table.singles) else table.doubles[at]


@inlined
def as_seen(column: Record, value: float) -> float:
    return value if column.precise else np.float64(np.float32(value))


@inlined
def are_near(column: Record, low: float, high: float) -> bool:
    return not column.precise and np.float32(high) <= np.float32(low) + NEAR


@inlined
def _reorder(bits: int) -> int:
    """Between the bits of a float32 and an int32 that orders as it does, either way."""
    return np.int32(bits ^ (bits >> 31 & LAST_KEY))


@inlined
def _float_key(value: float) -> int:
    return _reorder(np.float32(np.float32(value) + np.float32(0)).view(np.int32)) if value == value else LAST_KEY


@inlined
def _packed_key(packed: np.ndarray, start: int, bits: int, row: int) -> int:
    return load_word(packed, start + (row * bits >> 3)) >> (row * bits & 7) & ((1 << bits) - 1)


@inlined
def key_of(table: Table, column: Record, row: int) -> int:
    if column.bits:
        return _packed_key(table.packed, column.start, column.bits, row)
    return _float_key(given_value(table, column, row))


@helper
def gather(table: Table, column: Record, rows: np.ndarray, keys: np.ndarray) -> None:
    start, bits = column.start, column.bits
    if bits:
        for i in range(len(rows)):
            keys[i] = _packed_key(table.packed, start, bits, rows[i])
    else:
        for i in range(len(rows)):
            keys[i] = _float_key(given_value(table, column, rows[i]))


@helper
def value_of(table: Table, column: Record, key: int, rows: np.ndarray, keys: np.ndarray) -> float:
    """The value of one of `keys`, which were gathered for `rows`."""
    if column.levels != UNLISTED:
        return table.levels[column.levels + key]
    if not column.bits:
        return np.float64(np.int32(_reorder(key)).view(np.float32))
    i = 0
    while keys[i] != key:
        i += 1
    return as_seen(column, given_value(table, column, rows[i]))


@helper
def last_key_within(table: Table, column: Record, threshold: float, low: int, high: int) -> int:
    """The greatest key from `low` to `high` whose value is at most `threshold`."""
    if not column.bits:
        return _float_key(threshold) - (np.float32(threshold) > threshold)
    size = high - low + 1
    while size > 1:
        half = size >> 1
        low += half * (table.levels[column.levels + low + half] <= threshold)
        size -= half
    return low


@helper
def key_range(keys: np.ndarray, count: int, ignored: int) -> tuple[int, int]:
    """The least key, and the greatest that is not `ignored`."""
    low, high, unwanted = np.int32(LAST_KEY), np.int32(-LAST_KEY), np.int32(ignored)
    for i in range(count):
        low, high = min(low, keys[i]), max(high, np.int32(-LAST_KEY) if keys[i] == unwanted else keys[i])
    return int(low), int(high)


@inlined
def is_constant(table: Table, column: Record, rows: np.ndarray) -> bool:
    """Whether the values are all missing or all near. It stops at the first that shows otherwise."""
    first = key_of(table, column, rows[0])
    for i in range(1, len(rows)):
        key = key_of(table, column, rows[i])
        if key != first:
            return abs(key - first) <= column.reach and _are_all_near(table, column, rows)
    return True


@helper
def _are_all_near(table: Table, column: Record, rows: np.ndarray) -> bool:
    low = high = given_value(table, column, rows[0])
    for row in rows:
        value = given_value(table, column, row)
        low, high = min(low, value), max(high, value)
        if value != value or not are_near(column, low, high):
            return False
    return True


@helper
def any_missing(table: Table, column: Record, rows: np.ndarray) -> bool:
    i = 0 if column.has_missing else len(rows)
    while i < len(rows) and key_of(table, column, rows[i]) != column.missing:
        i += 1
    return i < len(rows)
