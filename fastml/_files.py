"""Write a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: str | os.PathLike, suffix: str = ".tmp") -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if all goes well."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid4().hex}{suffix}")
    try:
        draft.touch()
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.exists(draft):
            draft.unlink()


def require_writable(path: str | os.PathLike) -> None:
    """Call this before the long work whose result goes there."""
    target = Path(path).resolve()
    if target.is_dir():
        raise ValueError(f"{os.fspath(path)} is a folder. Name a file.")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise ValueError(f"Cannot write {os.fspath(path)}: its folder does not exist, or is read-only.")
