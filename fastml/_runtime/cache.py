"""Machine code on disk: one self-checking file per kernel, signature and processor.

Numba's own cache raises at import when no folder is writable, fails for ever on a damaged file, misses a
change to a callee in another file, and keeps an index that concurrent processes overwrite. Here an entry
opens with a digest of its own bytes and of every source file, so anything stale or damaged is just a miss.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from fastml._runtime.interrupts import uninterrupted

logger = logging.getLogger("fastml")
_PACKAGE = Path(__file__).resolve().parent.parent
_SEAL_BYTES = hashlib.sha256().digest_size


def cache_folders() -> list[Path]:
    """Entries are read from any of these, and written to the first that allows it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "fastml")]
    return [_PACKAGE / "__pycache__" / "kernels", platformdirs.user_cache_path("fastml")]


def writable_folder() -> Path | None:
    """Where new entries go."""
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


class Shelf:
    """Entries that hold while these parts of the package stay as they are.

    Make it at import: an upgrade under a running process must not put the new seal on the old code.
    """

    def __init__(self, *parts: str) -> None:
        digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode())
        for part in "_runtime", *parts:
            for source in sorted(_PACKAGE.glob(part if part.endswith(".py") else f"{part}/**/*.py")):
                digest.update(source.read_bytes())
        self._sources = digest.digest()

    def load(self, name: str, key: Any) -> bytes | None:
        for path in _paths(name, key):
            try:
                entry = path.read_bytes()
            except OSError:
                continue
            seal, payload = entry[:_SEAL_BYTES], entry[_SEAL_BYTES:]
            if seal == self._seal(payload):
                return payload
        return None

    def save(self, name: str, key: Any, payload: bytes) -> None:
        if not any(_write_whole(path, self._seal(payload) + payload) for path in _paths(name, key)):
            _report_unwritable()

    def _seal(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._sources + payload).digest()


def _paths(name: str, key: Any) -> list[Path]:
    file_name = f"{name}-{hashlib.sha256(repr((key, sys.version, _PACKAGE)).encode()).hexdigest()[:20]}"
    return [folder / file_name for folder in cache_folders()]


_cpu_shelf = Shelf("_cpu", "_backends.py")


class KernelCache(NullCache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        rtsys.initialize(context)  # all that stored code needs; a full `refresh` would import every part of Numba
        payload = _cpu_shelf.load(self._name, _key(signature, context))
        if payload is None:
            return None
        with uninterrupted():
            return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        _cpu_shelf.save(self._name, _key(signature, compiled.target_context), dumps(compiled._reduce()))


def _key(signature: Any, context: Any) -> tuple:
    return signature, context.codegen().magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT


def _write_whole(path: Path, content: bytes) -> bool:
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        return False
    return True


@functools.cache
def _report_unwritable() -> None:
    logger.warning(
        "fastml cannot write to %s, so every process compiles anew. Set NUMBA_CACHE_DIR to a writable folder.",
        " or ".join(map(str, cache_folders())),
    )
