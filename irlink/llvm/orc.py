"""Loads object files into this process with ORC. LLVM made them, so no user's input is parsed."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from irlink.support.diagnostics import Error, error


@cache
def _binding() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def registered_address(name: str) -> int | None:
    """A symbol that another user of llvmlite, such as numba, has registered in this process."""
    address: int | None = _binding().address_of_symbol(name)
    return address


def _unload(tracker: Any, engine: Any) -> None:
    tracker.close()
    engine.close()


class Library:
    """Objects linked in memory. They stay mapped while this is referenced, and at exit.

    Each has an engine of its own, since a shared one keeps 10 kB for each library that it has held.
    An object from which nothing is exported or needed is not linked.
    """

    def __init__(
        self, objects: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]
    ) -> None:
        llvm = _binding()
        builder, wanted = llvm.JITLibraryBuilder(), list(exports)
        for data in objects:
            builder.add_object_img(data)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in wanted:
            builder.export_symbol(name)
        engine = llvm.create_lljit_compiler(use_jit_link=True)
        try:
            tracker = builder.link(engine, "program")
        except RuntimeError as fault:
            engine.close()
            raise Error(error("the JIT cannot load this code", None, str(fault)[:400])) from None
        self.addresses: dict[str, int] = {name: tracker[name] for name in wanted}
        weakref.finalize(self, _unload, tracker, engine).atexit = False
