"""Loads the process's one crash handler, and has it watch the threads that libraries start."""

from __future__ import annotations

from collections.abc import Iterable

from irlink.jit.codegen.jit_object import JitObject
from irlink.jit.codegen.jobs import Job
from irlink.jit.debugging.crashes import Handler, source

from . import bindings, runtime

# What runtime.ll calls.
HOOKS = ("irlink.on_trap", "irlink.create_thread")
_handler: Handler | None = None
_is_dedicated = False


def job() -> Job:
    return runtime.support_job("crash handler", source())


def loaded(code: JitObject) -> Handler:
    global _handler
    with runtime.lock:
        _handler = _handler or Handler(runtime.keep_loaded("crash handler", code))
    return _handler


def dedicate_process() -> None:
    """From now on every crash and trap in this process is the program's, and ends it."""
    global _is_dedicated
    _is_dedicated = True


def watch(handler: Handler, libraries: Iterable[int], use_cache: bool) -> None:
    """`libraries` are the handles of those that may start threads for the program."""
    with runtime.lock:
        handler.watch(_is_dedicated)
        runtime.thread_watcher.value = handler.addresses["irlink.watch_thread"]
        for library in libraries:
            slots = bindings.slots(library, ["pthread_create"], use_cache)
            create = handler.addresses["irlink.create_thread"]
            bindings.overwrite({slot: create for _, slot, _ in slots})
