"""A fit sets `classes_` and its kin long before the model that they describe."""

import functools
from collections.abc import Callable
from typing import Any


def all_or_nothing(fit: Callable) -> Callable:
    """If the fit fails or is interrupted, the model stays as it was, and is no mixture of two fits."""

    @functools.wraps(fit)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(model).copy()
        try:
            return fit(model, *args, **kwargs)
        except BaseException:
            vars(model).clear()
            vars(model).update(before)
            raise

    return call
