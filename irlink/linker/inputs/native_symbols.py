"""What the native code that a program is linked with defines and needs."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from irlink.support import elf
from irlink.support.diagnostics import Error

from . import archive
from .reading import member_path, read_file


class NativeObject(NamedTuple):
    defines: list[str]
    needs: list[str]
    weak_needs: list[str]
    is_archive_member: bool


def _read(data: bytes, is_archive_member: bool) -> Iterator[NativeObject]:
    if not data.startswith(elf.MAGIC):
        return
    file = elf.ObjectFile(data)
    dynamic = file.dynamic_symbols()
    symbols = [symbol for symbol in dynamic or file.symbols if symbol.binding != elf.LOCAL]
    undefined = [symbol for symbol in symbols if not symbol.section]
    yield NativeObject(
        # A shared library comes after the inputs, so what it defines keeps no member out.
        defines=[] if dynamic else [symbol.name for symbol in symbols if symbol.section],
        needs=[symbol.name for symbol in undefined if symbol.binding != elf.WEAK],
        weak_needs=[symbol.name for symbol in undefined if symbol.binding == elf.WEAK],
        is_archive_member=is_archive_member,
    )


def _objects_in(path: str) -> Iterator[NativeObject]:
    name, data = read_file(path)
    if not data.startswith((archive.MAGIC, archive.THIN_MAGIC)):
        yield from _read(data, is_archive_member=False)
        return
    for member, contents in archive.members(name, data):
        if contents is None:
            contents = read_file(member_path(name, member))[1]
        yield from _read(contents, is_archive_member=True)


def native_objects(paths: Sequence[str | os.PathLike[str]]) -> list[NativeObject]:
    """Each object, member and shared library. What can't be read is for the loader to report."""
    found: list[NativeObject] = []
    for path in filter(os.path.isfile, paths):
        with suppress(Error, struct.error, ValueError, IndexError, OverflowError):
            found += _objects_in(os.fspath(path))
    return found
