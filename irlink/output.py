"""Writes a result whole or not at all."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator

from .diagnostics import Error, Location, error


def _cannot_write(path: str, fault: OSError) -> Error:
    return Error(error(f"cannot write this file: {fault.strerror or fault}", Location(path)))


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], executable: bool = False) -> Iterator[str]:
    """A path to write to, which takes the place of `path` unless the block raises."""
    name = os.fspath(path)
    target = os.path.realpath(name)
    folder, base = os.path.split(target)
    draft = os.path.join(folder, f".{base[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        old = os.stat(name) if os.path.exists(name) else None
        if old and not stat.S_ISREG(old.st_mode):
            yield name  # a device or a pipe can only be written to
            return
        try:
            os.close(os.open(draft, os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666))
            yield draft
            if old and not executable:
                os.chmod(draft, stat.S_IMODE(old.st_mode))
            os.replace(draft, target)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(draft)
    except BrokenPipeError:
        raise
    except OSError as fault:
        raise _cannot_write(name, fault) from None


def write(path: str | os.PathLike[str] | None, pieces: Iterable[bytes]) -> None:
    """None and `-` mean standard output."""
    if path is not None and os.fspath(path) != "-":
        with replacing(path) as draft, open(draft, "wb") as file:
            file.writelines(pieces)
        return
    if sys.stdout is None:
        raise Error("standard output is closed")
    try:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as fault:
        raise _cannot_write("<stdout>", fault) from None
