"""Shows a program's symbols to `dlsym`, and to the libraries that the program opens.

This is the Python side of `dlopen` and `dlsym` in runtime.ll.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from irlink.ir.syntax.lexer import decode
from irlink.support.diagnostics import Error

from . import runtime, system
from .interposition import Interposition
from .stand_ins import StandIn, loaded_with

_Opener = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)


class _Scopes(ctypes.Structure):
    _fields_ = (
        ("own", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
        ("main", ctypes.c_void_p),
        ("open", _Opener),
    )


class Exports:
    """`libraries` are the paths of those that a native build would be linked with, in order.

    Only a program that `is_alone` in its process goes into the global scope. There it would be
    found by later programs, and by Python's extension modules.
    """

    def __init__(
        self,
        symbols: Mapping[str, int],
        libraries: Sequence[str],
        scopes: int,
        handle: int,
        interposition: Interposition,
        is_alone: bool,
    ) -> None:
        self._symbols, self._handle, self._interposition = symbols, handle, interposition
        self._is_alone = is_alone
        # The global scope is enough, unless a definition is there before the program's.
        opens_itself = not is_alone or any(system.lookup(system.libc, name) for name in symbols)
        mode = os.RTLD_NOW | (os.RTLD_GLOBAL if is_alone else os.RTLD_LOCAL)
        try:
            self._own, self._next = StandIn(symbols, (), mode), StandIn({}, libraries, mode)
        except OSError as fault:
            why = system.loader_error() or fault
            raise Error(f"cannot show the program's symbols to libraries: {why}") from None
        self._stand_ins = [self._own, self._next]
        self.has_opened_plugins = False
        self._scopes = _Scopes.from_address(scopes)
        self._scopes.own, self._scopes.next = self._own.handle, self._next.handle
        self._scopes.main = system.libc._handle
        if opens_itself or interposition.thread_locals:
            self._scopes.open = _Opener(self._open)

    def _load(self, path: bytes, mode: int) -> int | None:
        """After a failure, `dlerror` says why."""
        if self._is_alone or mode & os.RTLD_NOLOAD:
            return system.dlopen(path, mode)
        needed = [self._own.path, self._next.path, decode(path)]
        with suppress(OSError), loaded_with({}, needed, os.RTLD_NOW):
            return system.dlopen(path, mode)
        with suppress(OSError):
            if mode & os.RTLD_LAZY:  # it will bind later, so its scope must stay
                self._stand_ins.append(StandIn({}, needed, os.RTLD_LAZY))
                return system.dlopen(path, mode)
        return None

    def _open(self, path: bytes, mode: int) -> int | None:
        if not (library := self._load(path, mode)):
            return None
        self.has_opened_plugins = True
        try:
            self._interposition.apply_to_plugin(library, self._symbols)
        except Error as fault:
            if self._is_alone:  # no call from Python is waiting to raise it
                system.flush_streams()
                os.write(2, f"{fault}\n".encode(errors="replace"))
                os._exit(1)
            runtime.leave_pending(fault, self._handle, frames=1)
            system.libc.dlsym(library, b"(irlink refused this library)")  # gives `dlerror` a text
            return None
        return library

    def close(self) -> None:
        self._scopes.own = self._scopes.next = None
        self._scopes.open = _Opener()
        while self._stand_ins:
            self._stand_ins.pop().close()
