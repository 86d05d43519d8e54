"""The places in a loaded library where the dynamic loader has written a symbol's address."""

from __future__ import annotations

import ctypes
import marshal
import mmap
import os
import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from irlink.ir.syntax.lexer import decode
from irlink.support.cache import Cache, key
from irlink.support.diagnostics import Error

from . import system

if TYPE_CHECKING:
    from irlink.support.elf import ObjectFile

_RELOCATIONS, _DYNAMIC_SYMBOLS, _INIT_ARRAY = 4, 11, 14
# By ELF machine, the relocations that store an address: 64 or ABS64, GLOB_DAT and JUMP_SLOT.
_ADDRESS_RELOCATIONS = {62: (1, 6, 7), 183: (257, 1025, 1026)}
# Those that find a thread-local: DTPMOD, TPOFF or TPREL, and TLSDESC.
_THREAD_RELOCATIONS = {62: (16, 18, 36), 183: (1028, 1030, 1031)}
_PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}


def _read(path: str) -> tuple[ObjectFile, bytes]:
    from irlink.support import elf

    with open(path, "rb") as file:
        data = file.read()
    return elf.ObjectFile(data), data


def _relocations(
    path: str, by_machine: Mapping[int, Collection[int]] = _ADDRESS_RELOCATIONS
) -> Iterator[tuple[str, int, int]]:
    """Each as a name, an offset from the library's base, and an addend."""
    file, data = _read(path)
    sections, kinds = file.sections, by_machine[file.machine]
    for section in sections:
        if section.type == _RELOCATIONS and sections[section.link].type == _DYNAMIC_SYMBOLS:
            symbols = sections[section.link]
            rows = data[section.offset : section.offset + section.size]
            for offset, kind, number, addend in struct.iter_unpack("<QIIq", rows):
                if number and kind in kinds:
                    (start,) = struct.unpack_from("<I", data, symbols.offset + 24 * number)
                    start += sections[symbols.link].offset
                    yield decode(data[start : data.index(0, start)]), offset, addend


def _remembered(path: str, what: str, use_cache: bool, work: Callable[[], Any]) -> Any:
    try:
        status, disk = os.stat(path), Cache(use_cache)
        entry = key(what, repr((status.st_ino, status.st_size, status.st_mtime_ns)), path)
        if (dumped := disk.get(entry)) is None:
            disk.put(entry, dumped := marshal.dumps(work()))
    except (OSError, struct.error, ValueError, IndexError):  # the loader needs no section headers
        return ()
    return marshal.loads(dumped)


def bound_names(path: str, use_cache: bool) -> frozenset[str]:
    """Exactly the symbols that a program can replace in this library."""

    def names() -> frozenset[str]:
        return frozenset(name for name, _, _ in _relocations(path))

    return frozenset(_remembered(path, "relocated", use_cache, names))


def thread_local_names(path: str, use_cache: bool) -> list[str]:
    """Those of which a native program's definition would replace the library's."""

    def names() -> list[str]:
        return sorted({name for name, _, _ in _relocations(path, _THREAD_RELOCATIONS)})

    return list(_remembered(path, "thread-locals", use_cache, names))


def undefined_names(path: str) -> set[str]:
    return {symbol.name for symbol in _read(path)[0].dynamic_symbols() if not symbol.section}


def has_constructors(path: str) -> bool:
    """The compiler's start-up files add one entry to every library's table."""
    return any(each.type == _INIT_ARRAY and each.size > 8 for each in _read(path)[0].sections)


def slots(handle: int, names: Collection[str], use_cache: bool) -> list[tuple[str, int, int]]:
    """Each place that holds one of these symbols: its name, the place's address, and an addend."""
    base, path = system.placement(handle)

    def rows() -> list[tuple[str, int, int]]:
        return [row for row in _relocations(path) if row[0] in names]

    found = _remembered(path, f"slots of {sorted(names)}", use_cache, rows)
    return [(name, base + offset, addend) for name, offset, addend in found]


def overwrite(values: Mapping[int, int]) -> dict[int, int]:
    """Store pointers by address, in read-only pages too, and give what was there."""
    before = {slot: ctypes.c_size_t.from_address(slot).value for slot in values}
    changed = [slot for slot in values if values[slot] != before[slot]]
    for start, end, permissions, _ in system.mappings() if changed else ():
        if not (inside := [slot for slot in changed if start <= slot < end]):
            continue
        protection = sum(_PROTECTIONS.get(letter, 0) for letter in permissions)
        region = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
        if system.libc.mprotect(*region, protection | mmap.PROT_WRITE):
            raise Error("the system does not let the JIT bind a library to the program")
        for slot in inside:
            ctypes.c_size_t.from_address(slot).value = values[slot]
        system.libc.mprotect(*region, protection)
    return before
