"""Functions of LLVM that llvmlite's library holds but does not export. For workers only.

llvmlite binds some fifty passes, without their options and without `mem2reg`, `inline` or `gvn`,
yet its library has all of LLVM's. The library's symbol table says where each function is. A C++
name spells its parameters' types, so a function that changes is not found, rather than miscalled.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from irlink.support.diagnostics import Error, error

from .native import binding

_EXPORTED = "LLVMPY_CreatePassBuilder"
# An Elf64_Sym has 24 bytes: its name's offset in the first four, and its value from the ninth.
_SYMBOL_BYTES = 24


@cache
def _tables() -> tuple[bytes, bytes]:
    """The symbols and their names. pyelftools would take seconds to decode them all."""
    with open(binding().ffi.lib._name, "rb") as file:
        try:
            library = ELFFile(file)
        except ELFError:
            return b"", b""
        symbols, names = map(library.get_section_by_name, (".symtab", ".strtab"))
        return (symbols.data(), names.data()) if symbols and names else (b"", b"")


def _offset_of(name: str) -> int:
    symbols, names = _tables()
    for spelling in re.finditer(re.escape(name.encode() + b"\0"), names):
        wanted = spelling.start().to_bytes(4, "little")
        start = -1
        while (start := symbols.find(wanted, start + 1)) >= 0:
            if start % _SYMBOL_BYTES == 0:
                return int.from_bytes(symbols[start + 8 : start + 16], "little")
    raise Error(
        error(
            "this build of llvmlite can run only default<O0> to default<O3> of LLVM's passes",
            None,
            "its library has no symbol table; the Linux wheels that pip installs have one",
        )
    )


@cache
def function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    exported = getattr(ctypes.CDLL(binding().ffi.lib._name), _EXPORTED)
    base = (ctypes.cast(exported, ctypes.c_void_p).value or 0) - _offset_of(_EXPORTED)
    return ctypes.CFUNCTYPE(result, *parameters)(base + _offset_of(name))
