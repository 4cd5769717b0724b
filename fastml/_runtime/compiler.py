"""Compile policy: every option that fastml gives to Numba is in this file."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import overload, register_jitable

from fastml._runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable)

_STRICT = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
# With no reference counts, threads that pass the same arrays around do not fight over a cache line.
_HELPER = _STRICT | {"_nrt": False}


def helper(function: Function) -> Function:
    """A function for compiled code to call. It can neither allocate nor return an array."""
    return register_jitable(**_HELPER)(function)


def inlined(function: Function) -> Function:
    """A helper that always merges into its caller, so that blocks stay in registers."""
    return register_jitable(**_HELPER, forceinline=True)(function)


def reordered(function: Function) -> Function:
    """A helper whose sums may be reordered and fused, so that they vectorise. It must never decide a tie."""
    return register_jitable(**_HELPER | {"fastmath": {"reassoc", "contract"}})(function)


def method(name: str) -> Callable[..., Any]:
    """A function that calls the method `name` of its first argument, a named tuple, chosen at compile time."""

    def call(owner: Any, *args: Any) -> Any:
        return getattr(owner, name)(*args)

    @overload(call, strict=False, jit_options=_HELPER | {"forceinline": True})
    def choose(*args: Any) -> Callable:
        return getattr(args[0].instance_class, name)

    return call


def compile_body(function: Callable) -> Any:
    """The body of a task. It may allocate, and only its entry point calls it."""
    return numba.njit(**_STRICT, no_cpython_wrapper=True)(function)


def compile_entry(function: Callable, *, parallel: bool = False) -> Any:
    """A function that is called from outside: compiled on first use, kept on disk, run without the GIL."""
    dispatcher = numba.njit(nogil=True, parallel=parallel, no_cfunc_wrapper=not parallel)(function)
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher
