"""The Python side of crash.ll: installs the handler that prints a backtrace."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from irlink.support.diagnostics import Error

_FATAL_SIGNALS = (
    signal.SIGSEGV,
    signal.SIGBUS,
    signal.SIGILL,
    signal.SIGFPE,
    signal.SIGABRT,
    signal.SIGTRAP,
)
_SA_SIGINFO, _SA_ONSTACK, _SA_RESTART, _SA_NODEFER = 4, 0x8000000, 0x10000000, 0x40000000
_REPORT = (
    "import sys; sys.path[:] = sys.argv[1:]; import irlink.jit.debugging.report as r; r.main()"
)


class Registers(NamedTuple):
    """Offsets in a `ucontext_t`, and what a call does with its return address."""

    pc: int
    sp: int
    link: int  # 0 where the return address goes on the stack
    pushed_bytes: int


_REGISTERS = {
    "x86_64": Registers(pc=168, sp=160, link=0, pushed_bytes=8),
    "aarch64": Registers(pc=440, sp=432, link=424, pushed_bytes=0),
}


class Settings(ctypes.Structure):
    _fields_ = (
        ("first_object", ctypes.c_void_p),
        ("watched_process", ctypes.c_int64),
        ("is_dedicated", ctypes.c_int64),
        ("argv", ctypes.c_void_p),
        ("environment", ctypes.c_void_p),
        ("registers", ctypes.c_int64 * 4),
    )


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_int64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


_libc = ctypes.CDLL(None)


def _strings(words: Sequence[bytes]) -> int:
    """A null-ended array that is never freed, as a crash may come while Python is exiting."""
    array = (ctypes.c_char_p * (len(words) + 1))(*words)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(array))
    return ctypes.addressof(array)


@cache
def source() -> str:
    with open(os.path.join(os.path.dirname(__file__), "crash.ll"), encoding="utf-8") as file:
        return file.read()


@cache
def _unwinder() -> ctypes.CDLL:
    return ctypes.CDLL("libgcc_s.so.1")


class Handler:
    """A process has one. `addresses` are those of crash.ll."""

    def __init__(self, addresses: Mapping[str, int]) -> None:
        self.addresses = addresses
        self.settings = Settings.from_address(addresses["irlink.crash.settings"])
        self._is_installed = False
        key = ctypes.c_void_p(addresses["irlink.crash.stack_key"])
        if _libc.pthread_key_create(key, ctypes.c_void_p(addresses["irlink.crash.free_stack"])):
            raise Error("the process has no thread-specific key left")

    def watch(self, is_dedicated: bool) -> None:
        """Call after each load. A process that `is_dedicated` to the program reports traps too."""
        if not self._is_installed:
            self._prepare_reporter()
        self.settings.is_dedicated = is_dedicated
        for number in _FATAL_SIGNALS:
            self._take_over(number)
        self._is_installed = True
        ctypes.CFUNCTYPE(None)(self.addresses["irlink.watch_thread"])()
        # The unwinder allocates when it first meets an object, which it can't on a damaged heap.
        _unwinder()._Unwind_Find_FDE(None, (ctypes.c_void_p * 3)())

    def _prepare_reporter(self) -> None:
        command = [sys.executable, "-P", "-c", _REPORT, *map(os.path.abspath, sys.path)]
        self.settings.argv = _strings([os.fsencode(word) for word in command])
        self.settings.environment = _strings([b"=".join(pair) for pair in os.environb.items()])
        self.settings.registers = _REGISTERS[os.uname().machine]
        self._note_process()
        os.register_at_fork(after_in_child=self._note_process)

    def _note_process(self) -> None:
        self.settings.watched_process = os.getpid()

    def _take_over(self, number: int) -> None:
        """A handler that came after ours passes the signal on to it, so must not be chained to."""
        current = _Action()
        _libc.sigaction(number, None, ctypes.byref(current))
        if current.handler == signal.SIG_IGN or (current.handler and self._is_installed):
            return
        flags = _SA_SIGINFO | _SA_ONSTACK | _SA_RESTART | _SA_NODEFER
        ours = _Action(self.addresses["irlink.crash.on_signal"], flags=flags)
        earlier = self.addresses["irlink.crash.earlier"] + number * ctypes.sizeof(_Action)
        _libc.sigaction(number, ctypes.byref(ours), ctypes.c_void_p(earlier))
