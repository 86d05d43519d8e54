"""Loads object files into this process with ORC. LLVM made them, so no user's input is parsed."""

from __future__ import annotations

import ctypes
import marshal
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from ctypes import byref, c_bool, c_char_p, c_size_t, c_uint8, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

from irlink.support.cache import Cache, key
from irlink.support.diagnostics import Error, error

from . import library, unexported

_OBJECT_FILE = 2
_own_lock: AbstractContextManager[Any] | None = None


class _Element(ctypes.Structure):
    """llvmlite's `LinkElement`."""

    _fields_ = (("kind", c_uint8), ("data", c_char_p), ("size", c_size_t))


class _Symbol(ctypes.Structure):
    """llvmlite's `SymbolAddress`."""

    _fields_ = (("name", c_char_p), ("address", c_uint64))


def dedicate_process() -> None:
    """Nothing else here will use llvmlite, so its Python layer need not be imported for a lock."""
    global _own_lock
    _own_lock = threading.RLock()


def lock() -> AbstractContextManager[Any]:
    """Hold it during each call into LLVM, as llvmlite does."""
    if _own_lock:
        return _own_lock
    from llvmlite.binding import ffi

    held: AbstractContextManager[Any] = ffi.lib._lock._lock
    return held


@cache
def _llvm() -> Any:
    """Hold the lock."""
    llvm = library.opened()
    llvm.LLVMPY_InitializeNativeTarget()
    llvm.LLVMPY_InitializeNativeAsmPrinter()
    llvm.LLVMPY_SearchAddressOfSymbol.restype = c_void_p
    llvm.LLVMPY_CreateLLJITCompiler.restype = c_void_p
    llvm.LLVMPY_LLJIT_Link.restype = c_void_p
    llvm.LLVMPY_LLJIT_Dylib_Tracker_Dispose.restype = c_bool
    return llvm


def registered_address(name: str) -> int | None:
    """A symbol that another user of llvmlite, such as numba, has registered in this process."""
    with lock():
        address: int | None = _llvm().LLVMPY_SearchAddressOfSymbol(os.fsencode(name))
    return address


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


def _refusal(reason: c_char_p) -> Error:
    return Error(error("the JIT cannot load this code", None, library.taken_text(reason)[:400]))


def _new_engine() -> c_void_p:
    reason, hides_errors, uses_jit_link = c_char_p(), c_bool(False), c_bool(True)
    engine = _llvm().LLVMPY_CreateLLJITCompiler(None, hides_errors, uses_jit_link, byref(reason))
    if not engine:
        raise _refusal(reason)
    return c_void_p(engine)


def _link(engine: c_void_p, *arrays: ctypes.Array[Any]) -> c_void_p:
    """Of the elements, imports and exports, whose addresses it fills in. It returns a tracker."""
    reason = c_char_p()
    counted = (part for array in arrays for part in (array, c_size_t(len(array))))
    if tracker := _llvm().LLVMPY_LLJIT_Link(engine, b"program", *counted, byref(reason)):
        return c_void_p(tracker)
    _llvm().LLVMPY_LLJITDispose(engine)
    raise _refusal(reason)


def _unload(tracker: c_void_p, engine: c_void_p, first: list[Callable[[], None]]) -> None:
    for step in first:
        step()
    with lock():
        if _llvm().LLVMPY_LLJIT_Dylib_Tracker_Dispose(tracker, byref(reason := c_char_p())):
            raise RuntimeError(library.taken_text(reason))
        _llvm().LLVMPY_LLJITDispose(engine)


class Library:
    """Objects linked in memory. They stay mapped while this is referenced, and at exit.

    Each has an engine of its own, since a shared one keeps 10 kB for each library that it has held.
    An object from which nothing is exported or needed is not linked.
    """

    def __init__(
        self, objects: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]
    ) -> None:
        files = [_Element(_OBJECT_FILE, bytes(data), len(data)) for data in objects]
        given = [_Symbol(name.encode(), address) for name, address in imports.items()]
        wanted = list(dict.fromkeys(exports))
        found = (_Symbol * len(wanted))(*(_Symbol(name.encode(), 0) for name in wanted))
        with lock():
            engine = _new_engine()
            tracker = _link(
                engine, (_Element * len(files))(*files), (_Symbol * len(given))(*given), found
            )
        self.addresses: dict[str, int] = {
            name: symbol.address for name, symbol in zip(wanted, found, strict=True)
        }
        self.before_unloading: list[Callable[[], None]] = []
        weakref.finalize(self, _unload, tracker, engine, self.before_unloading).atexit = False
