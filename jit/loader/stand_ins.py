"""Shared objects that exist only in memory, through which the dynamic loader sees a program.

Such an object holds nothing but absolute symbols and the names of other libraries.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from irlink.ir.syntax.lexer import encode

from . import system

# Importing `support.elf` for these would add 5% to a warm start.
_IDENTITY, _GLOBAL = b"\x7fELF\x02\x01\x01", 1 << 4
_MACHINES = {"x86_64": 62, "aarch64": 183}
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_SHARED_OBJECT, _ABSOLUTE, _READ_WRITE, _LARGEST_PAGE = 3, 0xFFF1, 6, 0x10000
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 1, 4, 5, 6, 10, 11
# Programs count on getting the lowest descriptors.
_FIRST_DESCRIPTOR = 512
_MFD_CLOEXEC = 1
_serial_numbers = count(1)


def _contents(symbols: Mapping[str, int], needed: Sequence[str]) -> bytes:
    strings = bytearray(1)

    def string(text: str) -> int:
        offset = len(strings)
        strings.extend(encode(text) + b"\0")
        return offset

    rows = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(string(name), _GLOBAL, 0, _ABSOLUTE, address, 0)
        for name, address in symbols.items()
    )
    # One bucket, whose chain goes from the last symbol to the first. Hashing would cost more here
    # than the loader's searches do.
    total = len(symbols)
    chains = struct.pack(f"<{total + 4}I", 1, total + 1, total, 0, *range(total))
    tags = [(_DT_NEEDED, string(name)) for name in needed]
    symbols_at = _HEADER.size + 3 * _SEGMENT.size
    strings_at = symbols_at + len(rows) + len(chains)
    tags += [
        (_DT_SYMTAB, symbols_at),
        (_DT_SYMENT, _SYMBOL.size),
        (_DT_HASH, symbols_at + len(rows)),
        (_DT_STRTAB, strings_at),
        (_DT_STRSZ, len(strings)),
        (0, 0),
    ]
    strings += bytes(-(strings_at + len(strings)) % 8)
    dynamic, dynamic_at = b"".join(struct.pack("<QQ", *t) for t in tags), strings_at + len(strings)
    size = dynamic_at + len(dynamic)
    identity = (_IDENTITY, _SHARED_OBJECT, _MACHINES[os.uname().machine], 1)
    parts = (
        _HEADER.pack(*identity, 0, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, 3, 64, 0, 0),
        _SEGMENT.pack(_PT_LOAD, _READ_WRITE, 0, 0, 0, size, size, _LARGEST_PAGE),
        _SEGMENT.pack(_PT_DYNAMIC, _READ_WRITE, *[dynamic_at] * 3, len(dynamic), len(dynamic), 8),
        _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
    )
    return b"".join((*parts, rows, chains, strings, dynamic))


def file_in_memory(data: bytes, name: str = "irlink") -> tuple[int, str]:
    """Its descriptor, and a path that a debugger can open too.

    The loader knows a library by its path, and descriptors are reused. So each path spells a
    serial number in slashes and dots.
    """
    # conda's Python has no `os.memfd_create`.
    if (descriptor := system.libc.memfd_create(os.fsencode(name), _MFD_CLOEXEC)) < 0:
        raise OSError("the system makes no file in memory")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
    with suppress(OSError):  # the limit may be lower
        low, descriptor = (
            descriptor,
            fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR),
        )
        os.close(low)
    serial = f"{next(_serial_numbers):b}".replace("0", "/").replace("1", "./")
    return descriptor, f"/proc/{os.readlink('/proc/self')}/fd/{serial}{descriptor}"


class StandIn:
    """Raises `OSError` if the loader refuses it or a library that it needs. `dlerror` says why."""

    def __init__(
        self, symbols: Mapping[str, int], needed: Sequence[str] = (), mode: int = os.RTLD_NOW
    ) -> None:
        self._descriptor, self.path = file_in_memory(_contents(symbols, needed))
        self.handle: int = system.dlopen(encode(self.path), mode)
        if not self.handle:
            os.close(self._descriptor)
            raise OSError("the dynamic loader refused it")

    def close(self) -> None:
        """The loader keeps it for as long as a library is bound to one of its symbols."""
        system.libc.dlclose(ctypes.c_void_p(self.handle))
        os.close(self._descriptor)


@contextmanager
def loaded_with(symbols: Mapping[str, int], needed: Sequence[str], mode: int) -> Iterator[None]:
    """Load libraries so that they see these symbols and each other. Open them in the block."""
    stand_in = StandIn(symbols, needed, mode)
    try:
        yield
    finally:
        stand_in.close()
