"""Have the children that `multiprocessing` starts run some code first, before they import the script."""

import functools
import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing import spawn
from pathlib import Path
from typing import Any

import fastml


class _CallOnLoad:
    """Calls a function in the process that unpickles it."""

    def __init__(self, function: Callable, *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple:
        return self._call


def call_in_children(function: Callable, *args: Any) -> None:
    """Send the call with the data that prepares each spawned child. A forked child needs none."""
    preparation_data = spawn.get_preparation_data

    @functools.wraps(preparation_data)
    def with_call(name: str) -> dict[str, Any]:
        # The child takes on the parent's path only afterwards, and fastml need not be on that either.
        path = {"sys_path": [*sys.path, str(Path(fastml.__file__).parents[1])]}
        return preparation_data(name) | {"fastml": (_CallOnLoad(spawn.prepare, path), _CallOnLoad(function, *args))}

    spawn.get_preparation_data = with_call
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # or the server would run the script's top level, before the call
