"""The Python side of thread_storage.ll, which only a program with thread-locals pays for."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable

from irlink.jit.codegen.jit_object import THREAD_LOCAL_ADDRESS, JitObject
from irlink.jit.codegen.jobs import compile_all
from irlink.support.diagnostics import Error
from irlink.support.options import Options

from . import runtime

SYMBOL = "irlink.thread_storage"
_addresses: dict[str, int] = {}


def code_for(objects: Iterable[JitObject], options: Options) -> JitObject | None:
    """None if they use no thread-local."""
    if not any(THREAD_LOCAL_ADDRESS in each.needs for each in objects):
        return None
    job = runtime.support_job("thread storage", runtime.source_of("thread_storage.ll"))
    return JitObject.load(compile_all([job], options)[0])


def address(code: JitObject) -> int:
    """That of the function which finds a thread's copy. All programs share it."""
    with runtime.lock:
        if not _addresses:
            loaded = runtime.keep_loaded(SYMBOL, code)
            if ctypes.CFUNCTYPE(ctypes.c_int)(loaded[f"{SYMBOL}.start"])():
                raise Error("the process has no thread-specific key left")
            _addresses.update(loaded)
    return _addresses[SYMBOL]


def release_with(image: object, handle: int) -> None:
    """The thread that unloads the image frees its own copies. Others' go when those threads end."""
    release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_addresses[f"{SYMBOL}.release"])
    weakref.finalize(image, release, handle).atexit = False
