"""A fit sets `classes_` and its kin long before the model that they describe."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

_earlier_state: ContextVar[dict[str, Any]] = ContextVar("fastml_earlier_state")


def all_or_nothing(fit: Callable) -> Callable:
    """If the fit fails or is interrupted, the model stays as it was, and is no mixture of two fits."""

    @functools.wraps(fit)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(model).copy()
        # Under `warm_start`, scikit-learn's own fit extends its lists in place.
        before |= {name: value.copy() for name, value in before.items() if name.endswith("_") and type(value) is list}
        token = _earlier_state.set(before)
        try:
            return fit(model, *args, **kwargs)
        except BaseException:
            vars(model).clear()
            vars(model).update(before)
            raise
        finally:
            _earlier_state.reset(token)

    return call


def let_go(model: Any, name: str) -> None:
    """Of an attribute too large to keep through the fit in hand. Should that now fail, the model is left unfitted."""
    vars(model).pop(name, None)
    before = _earlier_state.get()
    for fitted in [each for each in before if each.endswith("_")]:
        del before[fitted]
