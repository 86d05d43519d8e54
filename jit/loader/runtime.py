"""The Python side of runtime.ll and guard.ll: native code that stops early becomes an exception."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Mapping
from functools import cache
from typing import NoReturn

from irlink.ir.syntax.lexer import decode
from irlink.jit.codegen.jit_object import JitObject
from irlink.jit.codegen.jobs import Job, compile_all
from irlink.jit.codegen.settings import DEVICE_CALL_SITE, CodegenSettings
from irlink.llvm import codegen, orc
from irlink.support.demangle import demangle
from irlink.support.diagnostics import Error, TrapError, error
from irlink.support.options import Options

from . import system

TRAP_STATUS = 70
_SYSTEM = "irlink.system."
_TRAP, _EXIT, _PENDING = 1, 2, 4
_TRAP_MEANINGS = {
    0: "no adjoint could be generated",
    1: "unsupported return type",
    3: "code generation failed",
}

# What a call must raise once it returns. Under a thread's identity: what stopped that thread's
# call, or what its callback raised. Under a program's handle: the same of a thread that it started.
pending: dict[int, BaseException] = {}


def trap_error(code: int, site: bytes | None) -> TrapError:
    message = f"trap with code {code}: {decode(site) if site else 'the trap function was called'}"
    is_status = site is not None and site.startswith(DEVICE_CALL_SITE.encode())
    meaning = None if is_status else _TRAP_MEANINGS.get(code)
    notes = [f"in CUDA-Q, code {code} means: {meaning}"] if meaning else []
    return TrapError(code, error(message, None, *notes))


class Stop(ctypes.Structure):
    """Why a guarded call did not return. Read it before the program is unloaded."""

    _fields_ = (("kind", ctypes.c_int64), ("code", ctypes.c_int64), ("detail", ctypes.c_void_p))

    def exception(self) -> BaseException | None:
        """None if it is in `pending` already."""
        if self.kind == _TRAP:
            return trap_error(self.code, ctypes.cast(self.detail, ctypes.c_char_p).value)
        if self.kind == _EXIT:
            return SystemExit(self.code)
        if self.kind == _PENDING:
            return None
        # A `std::type_info` is a pointer to its table and then the mangled name.
        mangled = decode(ctypes.cast(self.detail, ctypes.POINTER(ctypes.c_char_p))[1]).lstrip("*")
        name = (demangle(f"_ZTS{mangled}") or mangled).removeprefix("typeinfo name for ")
        return Error(f"a C++ exception of the type '{name}' was not caught")

    def leave_pending(self) -> None:
        if fault := self.exception():
            pending.setdefault(threading.get_ident(), fault)


def die_of(trap: TrapError) -> NoReturn:
    system.flush_streams()
    os.write(2, f"{trap}\n".encode(errors="replace"))
    os._exit(TRAP_STATUS)


# The handles of the programs in which a trap that no guard catches ends only its own thread.
contained: set[int] = set()


def pythons_threads() -> list[threading.Thread]:
    # `threading` makes a stand-in, of a private class, for a native thread that asks about itself.
    return [each for each in threading.enumerate() if type(each).__name__ != "_DummyThread"]


def _is_pythons_thread() -> bool:
    return any(thread.ident == threading.get_ident() for thread in pythons_threads())


def _on_unguarded_trap(handle: int, code: int, site: bytes | None) -> None:
    """If this returns, the thread ends. One of Python's own must not end that way."""
    if _is_pythons_thread() or handle not in contained or os.getpid() != _shared().host:
        die_of(trap_error(code, site))
    pending.setdefault(handle, trap_error(code, site))


def _on_stop(stop: ctypes._Pointer[Stop]) -> None:
    stop.contents.leave_pending()


_UnguardedHandler = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_char_p)
_report_stop = ctypes.CFUNCTYPE(None, ctypes.POINTER(Stop))(_on_stop)


class _Shared(ctypes.Structure):
    _fields_ = (
        ("guard_key", ctypes.c_uint32),
        ("site_key", ctypes.c_uint32),
        ("host", ctypes.c_int32),
        ("on_unguarded_trap", _UnguardedHandler),
    )


lock = threading.RLock()
_state = _Shared(on_unguarded_trap=_UnguardedHandler(_on_unguarded_trap))


def _note_fork() -> None:
    """Python's forks go on as hosts. A program's own do not come here."""
    global lock
    lock, _state.host = threading.RLock(), os.getpid()


def _shared() -> _Shared:
    with lock:
        if not _state.host:
            for key in (_Shared.guard_key, _Shared.site_key):
                if system.libc.pthread_key_create(ctypes.byref(_state, key.offset), None):
                    raise Error("the process has no thread-specific key left")
            _state.host = os.getpid()
            os.register_at_fork(after_in_child=_note_fork)
    return _state


# What the guard calls, once it is set, so that a stack overflow in its thread can be reported.
thread_watcher = ctypes.c_void_p()


def own_import(name: str) -> int | None:
    """The address of something that our own native code needs; None for any other name."""
    if name.startswith(_SYSTEM):
        found = system.find(name.removeprefix(_SYSTEM))
        return found and found[1]
    if name == "irlink.thread_watcher":
        return ctypes.addressof(thread_watcher)
    if name == "irlink.shared":
        return ctypes.addressof(_shared())
    if name == "irlink.report_stop":
        return ctypes.cast(_report_stop, ctypes.c_void_p).value
    if name == "irlink.hold_exception":
        return id(leave_pending)
    return guard_address() if name == "irlink.guard" else _provided.get(name)


def support_job(name: str, text: str) -> Job:
    task = "irlink.jit.codegen.objects:compile_support"
    return Job(name, task, text, lambda: text, CodegenSettings(codegen.host(), tag=name))


@cache
def source_of(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()


_libraries: dict[str, orc.Library] = {}
_provided: dict[str, int] = {}


def _link_support(code: JitObject) -> orc.Library:
    # Any other name is that of a helper which LLVM's code calls.
    names = (*code.needs, *code.weak_needs)
    found = {name: own_import(name) or own_import(_SYSTEM + name) for name in names}
    imports = {name: address for name, address in found.items() if address}
    return orc.Library([code.data], imports, code.defines)


def keep_loaded(identity: str, code: JitObject) -> Mapping[str, int]:
    """Load code of our own for good, and give its symbols. The caller holds `lock`."""
    _libraries[identity] = _link_support(code)
    return _libraries[identity].addresses


@cache
def _compile_support(text: str, use_cache: bool) -> JitObject:
    (dumped,) = compile_all([support_job("support", text)], Options(cache=use_cache))
    code = JitObject.load(dumped)
    if "irlink.guard" in code.needs:
        guard_address(use_cache)
    return code


def fresh_support(text: str, use_cache: bool = True) -> orc.Library:
    """Like `load_support`, but a new copy, which stays only while it is referenced."""
    return _link_support(_compile_support(text, use_cache))


def provide(text: str, use_cache: bool = True) -> Mapping[str, int]:
    """Like `load_support`, and code of ours that is loaded later may use these symbols."""
    _provided.update(addresses := load_support(text, use_cache))
    return addresses


def load_support(text: str, use_cache: bool = True) -> Mapping[str, int]:
    """The symbols of IR of our own, which is loaded once and then stays.

    It may use `irlink.guard` (see guard.ll), `irlink.report_stop` and `irlink.system.NAME`.
    """
    # A program may be collected in any thread, even one that compiling waits for, and then needs
    # the guard. So neither compiling nor finding what is loaded takes the lock.
    if text not in _libraries:
        code = _compile_support(text, use_cache)
        with lock:
            if text not in _libraries:
                keep_loaded(text, code)
    return _libraries[text].addresses


def guard_address(use_cache: bool = True) -> int:
    """`i32 (ptr function, ptr argument, ptr stop)`, which any number of threads may be in."""
    return load_support(source_of("guard.ll"), use_cache)["irlink.guard"]


def leave_pending(fault: BaseException, handle: int, frames: int = 0) -> None:
    """From a callback, which has this many Python `frames` of its own. No call from Python waits
    in a thread that native code started."""
    is_awaited = sys._getframe(frames).f_back is not None
    pending.setdefault(threading.get_ident() if is_awaited else handle, fault)


def raise_pending(handle: int) -> None:
    """Raise what this thread's call into the program with this handle has left behind."""
    fault = pending.pop(threading.get_ident(), None) or pending.pop(handle, None)
    if fault:
        try:
            raise fault
        finally:
            del fault  # or it would hold this frame, which holds it


def stops(function: int, argument: int | None) -> bool:
    """Call `void function(ptr argument)`. If it does not return, an exception is left pending."""
    stop, pointer = Stop(), ctypes.c_void_p
    guard = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, pointer)(guard_address())
    if stopped := guard(function, argument, ctypes.addressof(stop)):
        stop.leave_pending()
    return bool(stopped)
