"""Loads object files into this process with ORC. LLVM made them, so no user's input is parsed."""

from __future__ import annotations

import ctypes
import marshal
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

from irlink.support.cache import Cache, key
from irlink.support.diagnostics import Error, error

from . import unexported


@cache
def _binding() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def registered_address(name: str) -> int | None:
    """A symbol that another user of llvmlite, such as numba, has registered in this process."""
    address: int | None = _binding().address_of_symbol(name)
    return address


def lock() -> AbstractContextManager[Any]:
    """llvmlite holds it during each call into LLVM."""
    held: AbstractContextManager[Any] = _binding().ffi.lib._lock._lock
    return held


@cache
def _unexported(names: tuple[str, ...], use_cache: bool) -> list[int]:
    """Their addresses; none if llvmlite's library has no symbol table."""
    status, disk = os.stat(unexported.path()), Cache(use_cache)
    entry = key("unexported", *names, repr((status.st_ino, status.st_size, status.st_mtime_ns)))
    if (dumped := disk.get(entry)) is None:
        try:
            dumped = marshal.dumps([unexported.distance_to(name) for name in names])
        except Error:
            return []
        disk.put(entry, dumped)
    return [unexported.landmark() + distance for distance in marshal.loads(dumped)]


class DebuggerInterface(NamedTuple):
    descriptor: int
    notify: int


def debugger_interface(use_cache: bool) -> DebuggerInterface | None:
    found = _unexported(("__jit_debug_descriptor", "__jit_debug_register_code"), use_cache)
    return DebuggerInterface(*found) if found else None


def retire(use_cache: bool) -> bool:
    """Run LLVM's destructors now, not at exit. Loaded code stays, but LLVM is gone."""
    for handle in (found := _unexported(("__dso_handle",), use_cache)):
        ctypes.CDLL(None)["__cxa_finalize"](ctypes.c_void_p(handle))
    return bool(found)


def _unload(tracker: Any, engine: Any, first: list[Callable[[], None]]) -> None:
    for step in first:
        step()
    tracker.close()
    engine.close()


class Library:
    """Objects linked in memory. They stay mapped while this is referenced, and at exit.

    Each has an engine of its own, since a shared one keeps 10 kB for each library that it has held.
    An object from which nothing is exported or needed is not linked.
    """

    def __init__(
        self, objects: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]
    ) -> None:
        llvm = _binding()
        builder, wanted = llvm.JITLibraryBuilder(), list(exports)
        for data in objects:
            builder.add_object_img(data)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in wanted:
            builder.export_symbol(name)
        engine = llvm.create_lljit_compiler(use_jit_link=True)
        try:
            tracker = builder.link(engine, "program")
        except RuntimeError as fault:
            engine.close()
            raise Error(error("the JIT cannot load this code", None, str(fault)[:400])) from None
        self.addresses: dict[str, int] = {name: tracker[name] for name in wanted}
        self.before_unloading: list[Callable[[], None]] = []
        weakref.finalize(self, _unload, tracker, engine, self.before_unloading).atexit = False
