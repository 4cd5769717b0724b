"""Checks on single numbers."""

from numbers import Integral, Real
from typing import Any


def whole(value: Any, name: str, least: int) -> int:
    """It may be written as 1e6."""
    if not (isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def fraction(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise ValueError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return float(value)
