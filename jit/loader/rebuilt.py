"""Notices that a library's file has changed since it was loaded. The dynamic loader does not."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable

from . import system

Stamp = tuple[int, int, int]
_GNU_UNIQUE, _DYNAMIC_SYMBOLS, _SYMBOL_BYTES, _INFO_BYTE = 10, 11, 24, 4
_DYNAMIC_ENTRY_BYTES = 16

# By path, the file as it was when it was loaded; None if it had been replaced before we looked.
_stamps: dict[str, Stamp | None] = {}
# Where each has its dynamic section, and what the loader left there.
_dynamic_tables: dict[str, tuple[int, bytes]] = {}
_copies: dict[tuple[str, Stamp], str] = {}
# The libraries that came into the process with each that we opened.
_brought: dict[str, list[str]] = {}


def _stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _dynamic_table(address: int) -> bytes:
    """It ends with an entry whose tag is 0."""
    size = 0
    while ctypes.c_int64.from_address(address + size).value:
        size += _DYNAMIC_ENTRY_BYTES
    return ctypes.string_at(address, size)


def _was_replaced(path: str) -> bool:
    gone = f"{os.path.realpath(path)} (deleted)"
    return any(file == gone for _, _, _, file in system.mappings())


def _refuse_overwritten() -> None:
    """Cutting a file short drops what the loader wrote in its pages. The loader then crashes."""
    for path, (address, contents) in _dynamic_tables.items():
        then, now = _stamps[path], _stamp(path)
        if not (then and now) or now == then or now[0] != then[0]:
            continue
        if now[1] != then[1] or ctypes.string_at(address, len(contents)) != contents:
            raise OSError(
                f"'{path}' was overwritten in place while it was loaded, which has damaged this "
                "process: start a new one, and next time remove the file before you write it"
            )


def _copy(path: str) -> str:
    """Under another name. GCC's "unique" symbols become weak, or the old ones would win."""
    from irlink.support import elf

    from .stand_ins import file_in_memory

    with open(path, "rb") as file:
        data = bytearray(file.read())
    try:
        parsed = elf.ObjectFile(bytes(data))
    except (struct.error, ValueError, IndexError):  # it is still being written, or is no library
        raise OSError("it has changed since it was loaded, and is now damaged") from None
    for symbol in parsed.dynamic_symbols():
        address = system.lookup(system.libc, symbol.name) if symbol.section > 0 else None
        if address and system.file_holding(address) == path:
            raise OSError(
                "it was rebuilt, and the old one is global: only a new process can load it"
            )
    for table in parsed.sections:
        if table.type == _DYNAMIC_SYMBOLS:
            for at in range(table.offset + _INFO_BYTE, table.offset + table.size, _SYMBOL_BYTES):
                if data[at] >> 4 == _GNU_UNIQUE:
                    data[at] = elf.WEAK << 4 | data[at] & 15
    return file_in_memory(bytes(data), os.path.basename(path)[:60])[1]


def open_current(name: str, open_: Callable[[str], ctypes.CDLL]) -> ctypes.CDLL:
    """The library as its file is now. Programs that have the old one keep it."""
    _refuse_overwritten()
    before = system.loaded_libraries()
    library = open_(name)
    path = system.path_of(library)
    if brought := {
        each: at for each, at in system.loaded_libraries().items() if each not in before
    }:
        for each, address in brought.items():
            _stamps[each] = _stamp(each)
            _dynamic_tables[each] = address, _dynamic_table(address)
        _brought[path] = [each for each in brought if each != path]
    if system.is_system_library(path):
        return library
    for other in _brought.get(path, ()):
        if not system.is_system_library(other) and _stamp(other) not in (None, _stamps[other]):
            raise OSError(
                f"it needs '{other}', which was rebuilt: only a new process can load that"
            )
    now = _stamp(path)
    if path not in _stamps:
        _stamps[path] = None if _was_replaced(path) else now
    if now is None and os.sep in name:
        raise OSError("its file has been removed")
    if now is None or now == _stamps[path]:
        return library
    if (path, now) not in _copies:
        _copies[path, now] = _copy(path)
    return open_(_copies[path, now])
