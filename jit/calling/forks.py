"""Makes a fork wait for the threads that are loading or unloading code.

The child has only the thread that forked. A lock that another held would never be released there:
llvmlite's, a module's import lock, that of a `cached_property`, or glibc's on its exit handlers.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_SECONDS_FOR_HANDLERS = 2

_changed = threading.Condition()
_loading: list[int] = []  # a thread's identity, once for each section that it is in
_in_handlers: list[int] = []
_forking: list[int] = []
_held_over_fork = ExitStack()


@contextmanager
def _listed_in(threads: list[int], once: Callable[[], bool] = lambda: True) -> Iterator[None]:
    thread = threading.get_ident()
    with _changed:
        _changed.wait_for(once)
        threads.append(thread)
    try:
        yield
    finally:
        with _changed:
            threads.remove(thread)
            _changed.notify_all()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Any number of threads may be in such sections, and they nest."""
    thread = threading.get_ident()
    # A fork that waits goes first, or busy threads could put it off for ever.
    with _listed_in(_loading, lambda: not _forking or thread in _loading or thread in _forking):
        yield


@contextmanager
def running_handlers() -> Iterator[None]:
    """For constructors and destructors. They may never end, so a fork waits only for a while.

    No fork goes first here: the collector can start a finalizer under a lock that a load needs.
    """
    with _listed_in(_in_handlers):
        yield


def _take_llvmlite_lock() -> bool:
    """A program is unmapped by whichever thread collects it, and numba uses llvmlite too."""
    if library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        if not library._lock._lock.acquire(timeout=0.05):
            return False
        _held_over_fork.callback(library._lock._lock.release)
    return True


def _before_fork() -> None:
    _changed.acquire()
    _forking.append(threading.get_ident())
    last_load = time.monotonic()
    while True:
        if set(_loading).difference(_forking):
            last_load = time.monotonic()
        else:
            is_patient = time.monotonic() - last_load < _SECONDS_FOR_HANDLERS
            awaits_handlers = is_patient and set(_in_handlers).difference(_forking)
            if not awaits_handlers and _take_llvmlite_lock():
                return
        # This also frees `_changed`, for a finalizer in the thread that holds llvmlite's lock.
        _changed.wait(0.05)


def _after_fork() -> None:
    _held_over_fork.close()
    _forking.remove(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _in_child() -> None:
    _after_fork()
    _forking.clear()
    for threads in (_loading, _in_handlers):
        threads[:] = [thread for thread in threads if thread == threading.get_ident()]


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
