"""Machine code on disk: one self-checking file per kernel, signature and CPU.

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


def _digest_sources() -> bytes:
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode())
    for source in sorted([*_PACKAGE.glob("_cpu/**/*.py"), *_PACKAGE.glob("_runtime/*.py")]):
        digest.update(source.read_bytes())
    return digest.digest()


# Taken at import: an upgrade under a running process must not put the new seal on the old code.
_SOURCES = _digest_sources()


def _seal(payload: bytes) -> bytes:
    return hashlib.sha256(_SOURCES + payload).digest()


class KernelCache(NullCache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _paths(self, signature: Any, context: Any) -> list[Path]:
        options = numba.config.BOUNDSCHECK, numba.config.OPT
        key = signature, context.codegen().magic_tuple(), options, sys.version, _PACKAGE
        file_name = f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"
        return [folder / file_name for folder in cache_folders()]

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        rtsys.initialize(context)  # all that stored code needs; a full `refresh` would import every part of Numba
        for path in self._paths(signature, context):
            try:
                entry = path.read_bytes()
            except OSError:
                continue
            seal, payload = entry[:_SEAL_BYTES], entry[_SEAL_BYTES:]
            if seal == _seal(payload):
                return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        payload = dumps(compiled._reduce())
        paths = self._paths(signature, compiled.target_context)
        if not any(_write_whole(path, _seal(payload) + payload) for path in paths):
            _report_unwritable()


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
