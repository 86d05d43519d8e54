"""Writes a result whole or not at all."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache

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


@contextlib.contextmanager
def drafting(path: str | None) -> Iterator[Callable[[list[bytes]], None]]:
    """As `write`, for a result that may yet prove wrong. The block offers it, or offers again.

    A file is written at once, under another name. The last offer stands, unless the block raises.
    """
    if path is None or path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        offers: list[list[bytes]] = []
        yield offers.append
        write(path, offers[-1])
        return
    with contextlib.ExitStack() as stack:
        draft = cache(lambda: stack.enter_context(replacing(path)))
        yield lambda pieces: _write_file(draft(), pieces)


def _write_file(path: str, pieces: Iterable[bytes]) -> None:
    with open(path, "wb") as file:
        file.writelines(pieces)


def write(path: str | os.PathLike[str] | None, pieces: Iterable[bytes]) -> None:
    """None and `-` mean standard output."""
    if path is not None and os.fspath(path) != "-":
        with replacing(path) as draft:
            _write_file(draft, pieces)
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
