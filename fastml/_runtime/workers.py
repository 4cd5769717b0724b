"""Send this process's settings, its patch and its report along with the tasks that it gives to other processes.

A warm worker never rereads the environment, and neither joblib nor scikit-learn has a hook for other libraries' state.
"""

import functools
from collections.abc import Callable, Iterable, Sized
from contextlib import AbstractContextManager, ExitStack
from typing import Any

Context = Callable[[], AbstractContextManager]
_sources: dict[Callable[[], Context | None], None] = {}


def carry(source: Callable[[], Context | None]) -> None:
    """From now on, tasks run within what `source` gives as they are sent. If that is `None`, nothing changes."""
    _sources[source] = None
    _wrap_joblib()


def as_here(function: Callable) -> Callable:
    """`function`, to be run anywhere as it would run here and now."""
    contexts = [context for source in _sources if (context := source())]
    return functools.partial(_call_within, contexts, function) if contexts else function


def _call_within(contexts: list[Context], function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    with ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context())
        return function(*args, **kwargs)


@functools.cache
def _wrap_joblib() -> None:
    import joblib

    run_tasks = joblib.Parallel.__call__

    @functools.wraps(run_tasks)
    def run_tasks_as_here(self: joblib.Parallel, iterable: Iterable) -> Any:
        contexts = [context for source in _sources if (context := source())]
        if not contexts:
            return run_tasks(self, iterable)
        tasks = ((functools.partial(_call_within, contexts, call), *arguments) for call, *arguments in iterable)
        return run_tasks(self, list(tasks) if isinstance(iterable, Sized) else tasks)

    joblib.Parallel.__call__ = run_tasks_as_here
