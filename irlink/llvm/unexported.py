"""Functions of LLVM that llvmlite's library holds but does not export.

llvmlite binds some fifty passes, without their options and without `mem2reg`, `inline` or `gvn`,
yet its library has all of LLVM's. The library's symbol table says where each function is. A C++
name spells its parameters' types, so a function that changes is not found, rather than miscalled.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from irlink.support.diagnostics import Error, error

from .library import path as path

_EXPORTED = "LLVMPY_CreatePassBuilder"
# An Elf64_Sym has 24 bytes: its name's offset in the first four, and its value from the ninth.
_SYMBOL_BYTES = 24
# Of an Elf64_Shdr: the type, offset, size and link.
_SECTION, _SYMBOL_TABLE = struct.Struct("<4xI16xQQI20x"), 2
_DEMANGLE_RUST = "_ZN4llvm12rustDemangleESt17basic_string_viewIcSt11char_traitsIcEE"


@cache
def _tables() -> tuple[mmap.mmap, range, range]:
    """The file, and where its symbols and their names are. Decoding them all would take seconds."""
    with open(path(), "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if data[:4] == b"\x7fELF":
        headers, count = struct.unpack_from("<Q12xH", data, 0x28)
        sections = list(_SECTION.iter_unpack(data[headers : headers + count * _SECTION.size]))
        for kind, start, size, link in sections:
            if kind == _SYMBOL_TABLE:
                _, names, names_size, _ = sections[link]
                return data, range(start, start + size), range(names, names + names_size)
    return data, range(0), range(0)


def are_listed() -> bool:
    """The Linux wheels have a symbol table. Other builds may not."""
    return bool(_tables()[1])


def _places(data: mmap.mmap, wanted: bytes, within: range) -> Iterator[int]:
    """From the end, which is five times as fast: a forward search stops at every zero byte."""
    end = within.stop
    while (place := data.rfind(wanted, within.start, end)) >= 0:
        yield place - within.start
        end = place + len(wanted) - 1


def _offset_of(name: str) -> int:
    data, symbols, names = _tables()
    for spelling in _places(data, name.encode() + b"\0", names):
        for start in _places(data, spelling.to_bytes(4, "little"), symbols):
            if start % _SYMBOL_BYTES == 0:
                return int(struct.unpack_from("<Q", data, symbols.start + start + 8)[0])
    raise Error(
        error(
            "this build of llvmlite can run only default<O0> to default<O3> of LLVM's passes",
            None,
            "its library has no symbol table; the Linux wheels that pip installs have one",
        )
    )


def distance_to(name: str) -> int:
    """From `landmark`. Unlike an address, it is the same in every process."""
    return _offset_of(name) - _offset_of(_EXPORTED)


@cache
def landmark() -> int:
    return ctypes.cast(getattr(ctypes.CDLL(path()), _EXPORTED), ctypes.c_void_p).value or 0


@cache
def function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(result, *parameters)(landmark() + distance_to(name))


def demangle_rust(name: str) -> str | None:
    """For the "v0" scheme. Its argument is libstdc++'s `string_view`: a length and a pointer."""
    demangle = function(_DEMANGLE_RUST, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p)
    text = demangle(len(mangled := os.fsencode(name)), mangled)
    return os.fsdecode(text) if text else None
