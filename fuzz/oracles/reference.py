"""LLVM alone links and runs a program here, as an oracle that shares no logic with irlink.

These are tasks for worker processes. Each program runs in a fork of the worker.
"""

from __future__ import annotations

import ctypes
import os
import re
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any, NoReturn

from irlink.fuzz.generate.strategies import TRAP_STATUS, Outcome
from irlink.ir import marks
from irlink.llvm import native

from .finite_differences import without_enzyme_calls

LIBC = ctypes.CDLL(None)
_STRUCTORS = {"llvm.global_ctors": "fuzz.constructors", "llvm.global_dtors": "fuzz.destructors"}
_THREAD_LOCAL = re.compile(r'^(@(?:"[^"]*"|\S+) = (?:\w+ )*?)thread_local(?:\(\w+\))? ', re.M)
_COMDAT_KIND = re.compile(r"^(\$.* = comdat) \w+$", re.M)
# An alias into an array gets the whole array's size, which JITLink refuses at a section's end.
_PADDING = "@fuzz.padding = global [2 x i64] [i64 1, i64 1]\n"
_CPU_SECONDS = 1
_OUTPUT_BYTES = 2**20
_VARIABLE_BYTES = 2**16
_UNDEFINED_STATUS = 127


class _Structor(ctypes.Structure):
    _fields_ = (
        ("priority", ctypes.c_int32),
        ("function", ctypes.CFUNCTYPE(None)),
        ("key", ctypes.c_void_p),
    )


def _leave(status: int) -> NoReturn:
    LIBC.fflush(None)
    os._exit(status)


@cache
def _supplied(name: str, type_: str) -> Any:
    """What stands for a symbol that the program leaves to its runtime, or to a pass's."""
    if name == marks.TRAP_FUNCTION:
        return ctypes.CFUNCTYPE(None)(lambda: _leave(TRAP_STATUS))
    if name == marks.EXTRACT_POINTER or name.startswith(marks.RESOLVE_POINTER_PREFIX):
        handle = ctypes.POINTER(ctypes.c_size_t)
        return ctypes.CFUNCTYPE(ctypes.c_size_t, handle)(lambda descriptor: descriptor[0])
    if not type_.endswith(")"):
        return ctypes.create_string_buffer(_VARIABLE_BYTES)

    def hook() -> None:
        if not type_.startswith("void"):
            LIBC.printf(b"called '%s', which nothing defines\n", name.encode())
            _leave(_UNDEFINED_STATUS)

    return ctypes.CFUNCTYPE(None)(hook)


@contextmanager
def capturing_output(into: list[str]) -> Iterator[None]:
    """Append to `into` what this process and its children write to standard output."""
    sys.stdout.flush()
    saved = os.dup(1)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
        try:
            yield
        finally:
            LIBC.fflush(None)
            os.dup2(saved, 1)
            os.close(saved)
            into.append(os.pread(file.fileno(), _OUTPUT_BYTES, 0).decode(errors="replace"))


def _in_a_fork(main: Callable[[], int]) -> Outcome:
    output: list[str] = []
    with capturing_output(output), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of threads, which hold no lock that the child takes
        if (child := os.fork()) == 0:
            try:
                signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
                _leave(main() & 0xFF)
            finally:
                os._exit(_UNDEFINED_STATUS)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return Outcome(output[0], status)


@cache
def _machine() -> Any:
    return native.target_machine(native.binding().get_process_triple(), opt=0, reloc="pic")


def _runnable(data: bytes) -> bytes:
    """One thread needs no thread-locals, and in one module no comdat has a rival."""
    text = _COMDAT_KIND.sub(r"\1 any", _THREAD_LOCAL.sub(r"\1", native.reprint(data)))
    text += _PADDING
    return (without_enzyme_calls(text) if "__enzyme_" in text else text).encode()


def _is_missing(symbol: Any) -> bool:
    is_needed = symbol.is_declaration and symbol.linkage.name == "external"
    return is_needed and not (symbol.name.startswith("llvm.") or hasattr(LIBC, symbol.name))


def _library(module: Any) -> tuple[Any, dict[str, int]]:
    """The compiled module, ready to load, and the length of each table of constructors."""
    builder, lengths = native.binding().JITLibraryBuilder(), {}
    for symbol in [*module.functions, *module.global_variables]:
        name = symbol.name
        if name in _STRUCTORS and symbol.global_value_type.element_count:
            lengths[_STRUCTORS[name]] = symbol.global_value_type.element_count
            symbol.name, symbol.linkage = _STRUCTORS[name], "external"
            builder.export_symbol(_STRUCTORS[name])
        elif _is_missing(symbol):
            supplied = _supplied(name, str(symbol.global_value_type))
            builder.import_symbol(name, ctypes.cast(supplied, ctypes.c_void_p).value)
    module.triple, module.data_layout = _machine().triple, str(_machine().target_data)
    builder.add_object_img(_machine().emit_object(module))
    return builder.add_current_process().export_symbol("main"), lengths


def run(data: bytes) -> Outcome:
    """Verify and run a whole program. Invalid IR raises `native.Rejected`."""
    with native.loaded(_runnable(data), verified=False) as module:
        builder, lengths = _library(module)
    jit = native.binding().create_lljit_compiler(_machine(), use_jit_link=True)
    try:
        library = builder.link(jit, "program")
    except RuntimeError as fault:
        raise native.Rejected(f"the program can't be loaded: {fault}") from None

    def structors(name: str) -> list[_Structor]:
        table = (_Structor * lengths[name]).from_address(library[name]) if name in lengths else ()
        return sorted(table, key=lambda entry: entry.priority)

    def main() -> int:
        constructors, destructors = map(structors, _STRUCTORS.values())
        for entry in constructors:
            entry.function()
        status: int = ctypes.CFUNCTYPE(ctypes.c_int)(library["main"])()
        for entry in reversed(destructors):
            entry.function()
        return status

    with jit, library:
        return _in_a_fork(main)


def link(inputs: Sequence[bytes]) -> bytes:
    """LLVM's linker, given one input after another as `llvm-link` gives them."""
    return reduce(lambda merged, more: native.link([merged, more]).encode(), inputs)
