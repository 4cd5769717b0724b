"""The table of what fastml accelerates, and the one way back to scikit-learn's own code."""

import functools
import inspect
import logging
from collections.abc import Callable
from types import CellType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastml._arrays import Elsewhere
from fastml._runtime import report
from fastml._runtime.boundary import MATRICES, open_to_gpu_arrays, takes_gpu_arrays
from fastml._runtime.config import get_config
from fastml._runtime.errors import FallbackError
from fastml._sklearn import detached_copy, read_parameter_names_once

logger = logging.getLogger("fastml")
Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable)


class Replacement(NamedTuple):
    ours: Callable
    original: Callable  # which no patch changes
    stock: Callable  # as users import it


# By qualified name, such as "KMeans.fit" or "pairwise_distances".
ACCELERATED: dict[str, Replacement] = {}
STOCK_CLASS: dict[type, type] = {}  # for each of ours
OWN_MEMBERS: dict[type, list[str]] = {}  # the public methods and properties that each of ours does not inherit
FUNCTION_BODIES: list[tuple[CellType, Callable]] = []  # where scikit-learn keeps each of its own, and ours
# For each stock class, the defaults of parameters that a newer scikit-learn has added.
_UNKNOWN_PARAMETERS: dict[type, dict[str, Any]] = {}


def accelerates_function(original: Callable) -> Callable[[Function], Function]:
    """Enter a function in the table."""

    def register(ours: Function) -> Function:
        ours.__doc__ = original.__doc__
        ours, (copy, cell) = takes_gpu_arrays(report.reported(ours, is_method=False)), detached_copy(original)
        ACCELERATED[original.__name__] = Replacement(ours, copy, original)
        FUNCTION_BODIES.append((cell, ours))
        return ours

    return register


def accelerates_class(stock: type, known_parameters: str, *, has_gpu_kernels: bool = True) -> Callable[[Class], Class]:
    """Enter a subclass's public methods in the table. `known_parameters` is the allow-list, space-separated."""

    def register(ours: Class) -> Class:
        own = [name for name, method in vars(ours).items() if inspect.isfunction(method) and not name.startswith("_")]
        OWN_MEMBERS[ours] = own + [name for name, member in vars(ours).items() if isinstance(member, property)]
        for name in own:
            method = vars(ours)[name]
            method.__doc__ = method.__doc__ or getattr(stock, name).__doc__
            if name != "set_callbacks" and not hasattr(method, "takes_gpu_arrays"):  # or it is another class's too
                setattr(ours, name, report.reported(method, is_method=True))
        open_to_gpu_arrays(ours, MATRICES if has_gpu_kernels else frozenset())
        for name in own:
            original = getattr(stock, name)
            ACCELERATED[f"{stock.__name__}.{name}"] = Replacement(vars(ours)[name], original, original)
        STOCK_CLASS[ours] = stock
        read_parameter_names_once(ours)
        _UNKNOWN_PARAMETERS[stock] = {
            name: parameter.default
            for name, parameter in inspect.signature(stock).parameters.items()
            if name not in known_parameters.split()
        }
        # Pickles then name the public path, which will outlast any private file.
        ours.__module__ = ours.__module__.partition("._")[0]
        ours.__doc__ = f"{ours.__doc__}\n\n{stock.__doc__}"
        return ours

    return register


def _stock_class(kind: type) -> type:
    return next(cls for cls in kind.__mro__ if cls in _UNKNOWN_PARAMETERS)


@functools.cache
def _hooks(stock: type) -> frozenset[str]:
    """The private methods of scikit-learn's class."""
    names = (name for name, _ in inspect.getmembers(stock, inspect.isfunction))
    return frozenset(name for name in names if name.startswith("_") and not name.startswith("__"))


def unknown_extension(estimator: object) -> str | None:
    """The reason to fall back, if the user hooks into code that fastml skips, or a newer parameter is in use."""
    stock, own = _stock_class(type(estimator)), ("fastml.", "sklearn.", "builtins")
    for owner in estimator, *(cls for cls in type(estimator).__mro__ if not cls.__module__.startswith(own)):
        if overridden := _hooks(stock).intersection(vars(owner)):
            return f"{'the model' if owner is estimator else 'a subclass'} overrides {min(overridden)}"
    for name, default in _UNKNOWN_PARAMETERS[stock].items():
        value = getattr(estimator, name, default)
        if type(value) is not type(default) or value != default:
            return f"the parameter {name} is newer than this fastml"
    return None


def original_function(name: str, reason: str) -> Callable:
    """Log the fallback and return scikit-learn's function, or refuse."""
    if get_config()["fallback"] == "raise":
        raise FallbackError(f'{name} needs scikit-learn, as {reason}, and fallback is set to "raise".')
    report.note(reason)
    logger.info("%s runs in scikit-learn, as %s.", name, reason)
    return _on_host_arrays(ACCELERATED[name].original)


def _on_host_arrays(function: Callable) -> Callable:
    def call(*args: Any, **kwargs: Any) -> Any:
        copies = {id(each): np.asarray(each) for each in (*args, *kwargs.values()) if isinstance(each, Elsewhere)}
        named = {name: copies.get(id(each), each) for name, each in kwargs.items()}
        return function(*(copies.get(id(each), each) for each in args), **named)

    return call


def error_or_fallback(name: str, *args: Any, **kwargs: Any) -> Any:
    """For arguments that no kernel takes. Nearly all are mistakes, and get scikit-learn's own error."""
    result = ACCELERATED[name].original(*args, **kwargs)
    original_function(name, "the arguments are of an unusual kind")
    return result


def original_method(estimator: object, name: str, reason: str) -> Callable:
    """Log the fallback and return scikit-learn's method, bound to `estimator`, or refuse."""
    return original_function(_entry(estimator, name), reason).__get__(estimator)


def stock_method(estimator: object, name: str) -> Callable:
    """scikit-learn's method of a wrapper, which is no fallback: the work is done by the members."""
    report.note(report.UNCOUNTED)
    return ACCELERATED[_entry(estimator, name)].original.__get__(estimator)


def _entry(estimator: object, name: str) -> str:
    stock_classes = (cls for cls in type(estimator).__mro__ if cls in _UNKNOWN_PARAMETERS)
    return next(entry for cls in stock_classes if (entry := f"{cls.__name__}.{name}") in ACCELERATED)
