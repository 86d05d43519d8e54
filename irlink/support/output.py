"""Writes a result whole or not at all."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator

from .diagnostics import Error, Location, error
from .timing import phase

_MOST_LINKS = 40


def _cannot_write(path: str, fault: OSError) -> Error:
    return Error(error(f"cannot write this file: {fault.strerror or fault}", Location(path)))


def _descriptor_named(path: str) -> int | None:
    """The number behind `/dev/stdout`, `/dev/fd/N`, `/proc/self/fd/N` or a link to one."""
    own_folders = set(map(os.path.realpath, ("/dev/fd", "/proc/self/fd", "/proc/thread-self/fd")))
    for _ in range(_MOST_LINKS):
        folder, base = os.path.split(path)
        folder = os.path.realpath(folder)
        if base.isdecimal() and folder in own_folders:
            return int(base)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def _is_replaceable(path: str) -> bool:
    """A device, a pipe, or a file that only a descriptor leads to, can only be written to."""
    if not os.path.exists(path):
        return True
    target = os.path.realpath(path)
    return os.path.isfile(path) and os.path.exists(target) and os.path.samefile(path, target)


@contextlib.contextmanager
def _copied_to(descriptor: int) -> Iterator[str]:
    """Not by name: its holder may have written to it already, or opened it to append."""
    import shutil
    import tempfile

    with open(descriptor, "wb", closefd=False) as target, tempfile.TemporaryDirectory() as folder:
        draft = os.path.join(folder, "output")
        yield draft
        with open(draft, "rb") as source:
            shutil.copyfileobj(source, target)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], executable: bool = False) -> Iterator[str]:
    """A path to write to, which takes the place of `path` unless the block raises."""
    name = os.fspath(path)
    target = os.path.realpath(name)
    folder, base = os.path.split(target)
    draft = os.path.join(folder, f".{base[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        if (descriptor := _descriptor_named(name)) is not None:
            with _copied_to(descriptor) as draft:
                yield draft
            return
        if not _is_replaceable(name):
            yield name
            return
        old = os.stat(name) if os.path.exists(name) else None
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


def _write_unnamed(
    path: str | None, pieces: list[bytes], stack: contextlib.ExitStack
) -> int | None:
    """A file beside `path` that vanishes with this process, however that ends. None if it can't."""
    if (
        path is None
        or path == "-"
        or _descriptor_named(path) is not None
        or not _is_replaceable(path)
    ):
        return None
    try:
        folder = os.path.dirname(os.path.realpath(path))
        descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        return None
    stack.callback(os.close, descriptor)
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.writelines(pieces)
    except OSError:
        return None
    return descriptor


@contextlib.contextmanager
def drafting(path: str | None) -> Iterator[Callable[[list[bytes]], None]]:
    """As `write`, for a result that may yet prove wrong. The block offers it, or offers again.

    The last offer stands, unless the block raises. A file is written at once, but named only then.
    """
    offers: list[tuple[list[bytes], int | None]] = []
    with contextlib.ExitStack() as stack:

        def offer(pieces: list[bytes]) -> None:
            with phase("write"):
                offers.append((pieces, _write_unnamed(path, pieces, stack)))

        yield offer
        with phase("write"):
            _name(path, *offers[-1])


def _name(path: str | None, pieces: list[bytes], unnamed: int | None) -> None:
    if path is None or unnamed is None:
        write(path, pieces)
        return
    with replacing(path) as draft:
        os.unlink(draft)
        try:  # without a folder's descriptor, Python would link the symbolic link itself
            os.link(f"/proc/self/fd/{unnamed}", draft, src_dir_fd=unnamed)
        except OSError:
            _write_file(draft, pieces)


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
