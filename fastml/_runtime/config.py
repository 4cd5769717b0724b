"""Settings: `FASTML_*` defaults, a process-wide override, and a scoped one that follows joblib's tasks."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

Settings = dict[str, Any]

_CHOICES = {"device": ("cpu", "cuda", "auto"), "fallback": ("log", "raise")}
_BUILT_IN: Settings = {"device": "cpu", "fallback": "log", "n_threads": None}


def _checked(settings: Settings) -> Settings:
    for name, value in settings.items():
        if name not in _BUILT_IN:
            raise TypeError(f"fastml has no setting {name!r}; it has {', '.join(_BUILT_IN)}.")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ValueError(f"{name} must be {' or '.join(map(repr, _CHOICES[name]))}, not {value!r}.")
        if name == "n_threads" and not (value is None or (isinstance(value, Integral) and int(value) > 0)):
            raise ValueError(f"n_threads must be a positive integer or None, not {value!r}.")
    return settings


def _from_environment() -> Settings:
    settings = dict(_BUILT_IN)
    for name in _BUILT_IN:
        variable = f"FASTML_{name.upper()}"
        if text := os.environ.get(variable):
            try:
                settings |= _checked({name: int(text) if text.isdecimal() else text})
            except ValueError as error:
                raise ValueError(f"In the environment variable {variable}: {error}") from None
    return settings


_DEFAULTS = _from_environment()
_process_wide = dict(_DEFAULTS)
_scoped: ContextVar[Settings | None] = ContextVar("fastml_settings", default=None)


def get_config() -> Settings:
    """Return the settings in force: `device`, `fallback` and `n_threads`."""
    return dict(_scoped.get() or _process_wide)


def set_config(**settings: Any) -> None:
    """Change settings for the whole process or, inside a `config_context`, until that ends.

    Parameters
    ----------
    device : {"cpu", "cuda", "auto"}
        Where the kernels run. "auto" is the GPU, if there is one and the job is large or its data are there already.
    fallback : {"log", "raise"}
        What a call that only scikit-learn can serve does: run there and log why, or raise `FallbackError`.
    n_threads : int or None
        A ceiling on fastml's threads. `None` is every core that the process is allowed.
    """
    _checked(settings)
    _forward_through_joblib()
    if scoped := _scoped.get():
        _scoped.set(scoped | settings)
    else:
        _process_wide.update(settings)


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Change the settings of `set_config` for one `with` block, in this thread and the joblib tasks it starts."""
    _forward_through_joblib()
    token = _scoped.set(get_config() | _checked(settings))
    try:
        yield
    finally:
        _scoped.reset(token)


def _call_with(settings: Settings, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    with config_context(**settings):
        return function(*args, **kwargs)


@functools.cache
def _forward_through_joblib() -> None:
    """Send the settings along with each joblib task.

    A warm worker never rereads the environment, and neither joblib nor scikit-learn has a hook for other
    libraries' settings. While ours are the defaults, tasks pass through untouched.
    """
    import joblib

    run_tasks = joblib.Parallel.__call__

    @functools.wraps(run_tasks)
    def run_configured_tasks(self: joblib.Parallel, iterable: Iterable) -> Any:
        settings = get_config()
        if settings == _process_wide == _DEFAULTS:
            return run_tasks(self, iterable)
        tasks = ((functools.partial(_call_with, settings, call), *arguments) for call, *arguments in iterable)
        return run_tasks(self, list(tasks) if isinstance(iterable, Sized) else tasks)

    joblib.Parallel.__call__ = run_configured_tasks
