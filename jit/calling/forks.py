"""Makes a fork wait for the threads that are loading code.

The child has only the thread that forked. A lock that another held would never be released there:
llvmlite's, a module's import lock, or that of a `cached_property`.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_changed = threading.Condition()
_loading: list[int] = []  # a thread's identity, once for each section that it is in
_forking: list[int] = []
_held_over_fork = ExitStack()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Any number of threads may be in such sections, and they nest."""
    thread = threading.get_ident()
    with _changed:
        # A fork that waits goes first, or busy threads could put it off for ever.
        _changed.wait_for(lambda: not _forking or thread in _loading or thread in _forking)
        _loading.append(thread)
    try:
        yield
    finally:
        with _changed:
            _loading.remove(thread)
            _changed.notify_all()


def _before_fork() -> None:
    _changed.acquire()
    _forking.append(threading.get_ident())
    _changed.wait_for(lambda: all(thread in _forking for thread in _loading))
    # A program is unloaded by whichever thread collects it, and numba uses llvmlite too.
    if library := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        _held_over_fork.enter_context(library._lock._lock)


def _after_fork() -> None:
    _held_over_fork.close()
    _forking.remove(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _in_child() -> None:
    _after_fork()
    _forking.clear()
    _loading[:] = [thread for thread in _loading if thread == threading.get_ident()]


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
