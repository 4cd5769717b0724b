"""Run a script or a module as `python` would, with scikit-learn patched as soon as it is imported."""

import argparse
import contextlib
import copy
import functools
import os
import runpy
import sys
from collections.abc import Callable
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

from fastml._patching import patch_sklearn
from fastml._runtime import report


class _PatchOnImport(MetaPathFinder):
    """Any sooner would load NumPy before the script could set such variables as `OMP_NUM_THREADS`.

    The script may import fastml's own modules first. The patch then waits until the outermost of them has loaded.
    """

    def __init__(self) -> None:
        self._depth, self._is_searching = 0, False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if self._is_searching or not (name == "sklearn" or name.startswith("fastml.")):
            return None
        self._is_searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_searching = False
        if spec:
            spec.loader = copy.copy(spec.loader)
            spec.loader.exec_module = functools.partial(self._execute, spec.loader.exec_module)
        return spec

    def _execute(self, execute: Callable, module: Any) -> None:
        self._depth += 1
        try:
            execute(module)
        finally:
            self._depth -= 1
        if not self._depth and "sklearn" in sys.modules and self in sys.meta_path:
            sys.meta_path.remove(self)
            patch_sklearn()


def run(options: argparse.Namespace) -> int:
    target, *arguments = options.command_line
    if not options.is_module and not os.path.exists(target):
        print(f"python -m fastml run: cannot find {target!r}", file=sys.stderr)
        return 2
    sys.argv = [target, *arguments]
    sys.meta_path.insert(0, _PatchOnImport())
    with contextlib.ExitStack() as stack:
        if options.report:
            stack.callback(lambda: print(report.as_text(counts), file=sys.stderr))
            counts = stack.enter_context(report.recording())
        return _execute(target, options.is_module)


def _execute(target: str, is_module: bool) -> int:
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(target))
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0
