"""Merges loaded modules with LLVM's linker, in their order. In workers only.

Each new `Linker` scans all of its destination, and llvmlite makes one for every merge. Keeping one
for many merges, as `llvm-link` does, takes a third to a half of the time.
"""

from __future__ import annotations

from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_uint, c_void_p, create_string_buffer
from typing import Any

from . import unexported
from .library import library
from .verifier import Rejected

_NEW_LINKER = "_ZN4llvm6LinkerC1ERNS_6ModuleE"
_LINK_IN = (
    "_ZN4llvm6Linker12linkInModuleESt10unique_ptrINS_6ModuleESt14default_deleteIS2_EEj"
    "St8functionIFvRS2_RKNS_9StringSetINS_15MallocAllocatorEEEEE"
)
_ROOM_FOR_AN_OBJECT = 1024  # a `Linker` has five hash tables, of 24 bytes each
# Even with one `Linker` a merge walks the destination's symbols, so thousands in a row are slow.
_MOST_IN_A_ROW = 64


def linker_functions() -> tuple[Callable[..., None], Callable[..., bool]]:
    return (
        unexported.function(_NEW_LINKER, None, c_void_p, c_void_p),
        unexported.function(_LINK_IN, c_bool, c_void_p, c_void_p, c_uint, c_void_p),
    )


def _with_one_linker(modules: list[Any]) -> Any:
    """An error ends this process, as LLVM has no handler for it here."""
    destination, *sources = modules
    linker = create_string_buffer(_ROOM_FOR_AN_OBJECT)
    construct, link_in = linker_functions()
    construct(linker, destination)
    for source in sources:
        # C++ passes a `unique_ptr` and a `function` by address. An empty `function` is all zeros.
        owner, no_callback = c_void_p(source.value), create_string_buffer(_ROOM_FOR_AN_OBJECT)
        if link_in(linker, byref(owner), 0, no_callback):
            raise Rejected("LLVM's linker refuses them")
    return destination


def _with_llvmlite(modules: list[Any]) -> Any:
    destination, *sources = modules
    for source in sources:
        if library().LLVMPY_LinkModules(destination, source, byref(c_char_p())):
            raise Rejected("LLVM's linker refuses them")
    return destination


def merged(modules: list[Any]) -> Any:
    """As a tree, since one by one is quadratic. The first module takes in the others."""
    join, width = (
        (_with_one_linker, _MOST_IN_A_ROW) if unexported.are_listed() else (_with_llvmlite, 2)
    )
    while len(modules) > 1:
        modules = [join(modules[first : first + width]) for first in range(0, len(modules), width)]
    return modules[0]
