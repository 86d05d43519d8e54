"""Ctrl-C during a call: what interrupts.ll must know of this process, and when it may leave."""

from __future__ import annotations

import ctypes
import os
import signal
import threading
import weakref
from collections.abc import Callable, Collection
from functools import cache

from irlink.jit.loader import runtime, system

# Where a `ucontext_t` has the program counter.
_PROGRAM_COUNTER = {"x86_64": 168, "aarch64": 440}
_TIMER_SIGNAL = signal.SIGRTMIN + 6
_CARRY_ON, _LEAVE, _NOT_YET = 0, 1, 2
_STARTING_THREADS = (
    *("pthread_create", "thrd_create", "_ZNSt6thread15_M_start_thread", "_ZN3tbb"),
    *("__kmpc_fork_", "GOMP_parallel", "mlirAsyncRuntime", "_ZN3std3sys"),
)
# Each takes at most six integers or pointers.
_WAITS = (
    *("sleep", "usleep", "nanosleep", "clock_nanosleep", "thrd_sleep", "pause"),
    *("poll", "select", "epoll_wait", "read", "recv", "accept", "waitpid", "sem_wait"),
)
_SIX = ", ".join(f"i64 %{name}" for name in "abcdef")
_WAIT = """
declare i64 @irlink.system.{name}({six})
define i64 @irlink.wait.{name}({six}) uwtable {{
  %result = call i64 @irlink.system.{name}({six})
  call void @irlink.after_wait()
  ret i64 %result
}}
"""


class _Settings(ctypes.Structure):
    _fields_ = (
        ("main_thread", ctypes.c_size_t),
        ("program_counter", ctypes.c_size_t),
        ("timer_signal", ctypes.c_int),
        ("find_library", ctypes.c_void_p),
        ("none_found", ctypes.c_int),
        ("may_leave", ctypes.py_object),
    )


# For each program that can start threads, those that the process had when it was loaded.
_threads_at_load: weakref.WeakKeyDictionary[object, set[int]] = weakref.WeakKeyDictionary()


def _threads() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def native_threads() -> set[int]:
    return _threads() - {thread.native_id for thread in runtime.pythons_threads()}


def note_program(program: object, needs: Collection[str], has_libraries: bool) -> set[int] | None:
    """Gives the threads that there are now, if the program may come to have its own."""
    if any(name.startswith(_STARTING_THREADS) for name in needs):
        return _threads_at_load.setdefault(program, _threads())
    return _threads() if has_libraries else None


def _may_leave() -> int:
    """A thread that a program has started may be using the frames, and the caller's arrays."""
    if threading.get_ident() not in runtime.pending:
        return _CARRY_ON
    if earlier := list(_threads_at_load.values()):
        native = native_threads()
        if any(native - known for known in earlier):
            return _NOT_YET
    return _LEAVE


_watch: Callable[[], None] | None = None


def prepare(use_cache: bool) -> Callable[[], None]:
    """Give what to call before a guarded call. Code of ours may call `irlink.watch_interrupts`."""
    global _watch
    if _watch:
        return _watch
    runtime.provide(runtime.source_of("../calling/callbacks.ll"), use_cache)
    addresses = runtime.provide(runtime.source_of("../calling/interrupts.ll"), use_cache)
    settings = _Settings.from_address(addresses["irlink.interrupt_settings"])
    start_timer = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(addresses["irlink.start_interrupts"])

    def start(thread: int, kernel_id: int) -> None:
        # With no timer to be had, no thread counts as the main one, and Ctrl-C stays Python's.
        settings.main_thread = 0 if start_timer(kernel_id) else thread

    with runtime.lock:
        if not _watch:
            settings.program_counter = _PROGRAM_COUNTER[os.uname().machine]
            settings.timer_signal, settings.may_leave = _TIMER_SIGNAL, _may_leave
            # `dladdr` takes a lock, so it is only for a glibc older than 2.35.
            if lock_free := system.lookup(system.libc, "_dl_find_object"):
                settings.find_library, settings.none_found = lock_free, -1
            else:
                settings.find_library = system.lookup(system.libc, "dladdr")
            main = threading.main_thread()
            is_main = main is threading.current_thread()
            start(main.ident or 0, threading.get_native_id() if is_main else os.getpid())
            os.register_at_fork(after_in_child=lambda: start(threading.get_ident(), os.getpid()))
            _watch = ctypes.CFUNCTYPE(None)(addresses["irlink.watch_interrupts"])
    return _watch


@cache
def _waits_text() -> str:
    wrappers = (_WAIT.format(name=name, six=_SIX) for name in _WAITS)
    return "declare void @irlink.after_wait()\n" + "".join(wrappers)


def interruptible_waits(needs: Collection[str], use_cache: bool) -> dict[str, int]:
    """Stand-ins for those of the C library's waits that a program needs."""
    if not (wanted := [name for name in _WAITS if name in needs]):
        return {}
    addresses = runtime.load_support(_waits_text(), use_cache)
    return {name: addresses[f"irlink.wait.{name}"] for name in wanted}
