"""Speed up code that imports scikit-learn, by putting our methods on its classes and our bodies in its functions.

No name is rebound, so `isinstance`, pickles, scorers and names that were imported earlier all stay as they were.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from fastml._runtime import report
from fastml._runtime.workers import Context, carry

_MODULES = "cluster", "ensemble", "linear_model", "metrics", "neighbors", "svm", "tree"
_lock, _undo = threading.RLock(), ExitStack()
_holders: set[object] = set()  # the user, and each task that a patched process has sent here
_USER = object()


def patch_sklearn() -> None:
    """Make scikit-learn's own classes and functions run on fastml's kernels, here and in joblib's workers."""
    _hold(_USER)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Models that were fitted under it keep working."""
    _release(_USER)


def _hold(holder: object) -> None:
    with _lock:
        if not _holders:
            _apply()
            carry(_patch_for_tasks)
            carry(report.folder_for_tasks)
        _holders.add(holder)


def _release(holder: object) -> None:
    with _lock:
        _holders.discard(holder)
        if not _holders:
            _undo.close()


def _patch_for_tasks() -> Context | None:
    return _patched if _holders else None


@contextmanager
def _patched() -> Iterator[None]:
    _hold(holder := object())
    try:
        yield
    finally:
        _release(holder)


def _apply() -> None:
    for module in _MODULES:
        import_module(f"fastml.{module}")
    from fastml._runtime.fallback import FUNCTION_BODIES, OWN_MEMBERS, STOCK_CLASS

    for ours, stock in STOCK_CLASS.items():
        for name in OWN_MEMBERS[ours]:
            member = vars(ours)[name]
            _replace(stock, name, _keeping_stock_classes(member) if name == "fit" else member)
    for cell, body in FUNCTION_BODIES:
        _undo.callback(setattr, cell, "cell_contents", cell.cell_contents)
        cell.cell_contents = body


def _replace(stock: type, name: str, member: Any) -> None:
    if name in vars(stock):
        _undo.callback(setattr, stock, name, vars(stock)[name])
    else:
        _undo.callback(delattr, stock, name)
    setattr(stock, name, member)


def _keeping_stock_classes(fit: Callable) -> Callable:
    """A stock model must stay right once the patch is gone, and its pickle should need no fastml."""
    from fastml._rounding import loss_in_sklearn
    from fastml._runtime.fallback import STOCK_CLASS, original_method

    our_class = {stock: ours for ours, stock in STOCK_CLASS.items()}

    @functools.wraps(fit)
    def fit_and_settle(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = fit(self, *args, **kwargs)
        if isinstance(self, tuple(STOCK_CLASS)):
            return result
        if not loss_in_sklearn(self):
            _give_members_stock_classes(self)
        elif type(self) in our_class:
            self.__class__ = our_class[type(self)]
        else:
            vars(self).pop("_precise_features", None)
            original_method(self, "fit", "a subclass could not keep full precision without the patch")(*args, **kwargs)
        return result

    return fit_and_settle


def _give_members_stock_classes(model: Any) -> None:
    """Unless the user has asked for fastml's."""
    from fastml._runtime.fallback import STOCK_CLASS
    from fastml.tree._estimators import OWN_CLASS

    if hasattr(model, "estimator") and type(model.estimator) not in STOCK_CLASS:
        for member in *getattr(model, "estimators_", ()), getattr(model, "estimator_", None):
            if type(member) in OWN_CLASS:  # a plain tree
                member.__class__ = STOCK_CLASS.get(type(member), type(member))


def load_ipython_extension(_: object) -> None:
    patch_sklearn()


def unload_ipython_extension(_: object) -> None:
    unpatch_sklearn()
