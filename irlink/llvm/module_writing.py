"""Writes a loaded module as bitcode or as text. In workers only."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p, string_at
from typing import Any

from . import unexported
from .library import library

# These have a name that llvmlite made up.
_FIRST_LINES = re.compile(rb'(?:; ModuleID.*\n)?(?:source_filename = "<string>"\n)?')
_LONGEST_FIRST_LINES = 2**16


def bitcode_of(module: Any) -> bytes:
    buffer, size = c_void_p(), c_size_t()
    library().LLVMPY_WriteBitcodeToString(module, byref(buffer), byref(size))
    bitcode = string_at(buffer, size.value)
    library().LLVMPY_DisposeString(buffer)
    return bitcode


def _end_of_first_lines(text: bytes) -> int:
    found = _FIRST_LINES.match(text)
    assert found
    return found.end()


def file_printer() -> Callable[..., int]:
    return unexported.function("LLVMPrintModuleToFile", c_int, c_void_p, c_char_p, c_void_p)


def _printed_through_a_file(module: Any) -> bytes | None:
    """LLVM's printer has no buffer when it prints to a string, and is then a third slower."""
    with open(os.memfd_create("irlink-text"), "rb", buffering=0) as file:
        if file_printer()(module, f"/proc/self/fd/{file.fileno()}".encode(), byref(c_char_p())):
            return None
        file.seek(_end_of_first_lines(file.read(_LONGEST_FIRST_LINES)))
        return file.readall()


def text_of(module: Any) -> bytes:
    if unexported.are_listed() and (text := _printed_through_a_file(module)) is not None:
        return text
    buffer = c_void_p()
    library().LLVMPY_PrintModuleToString(module, byref(buffer))
    text = string_at(buffer)
    library().LLVMPY_DisposeString(buffer)
    return text[_end_of_first_lines(text) :]
