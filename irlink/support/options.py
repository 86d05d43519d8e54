"""The options that every command which links shares. Each mirrors a flag."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from irlink.ir.module import Module
    from irlink.llvm.llvmlite_modules import LlvmliteModule
    from irlink.transforms.base import Pass

# A path, the contents of a file, or a module.
Source: TypeAlias = "str | os.PathLike[str] | bytes | Module | LlvmliteModule"
# Passes, spelled as for `-p` or given as objects.
Pipeline: TypeAlias = "str | Pass | Sequence[str | Pass]"

OLDEST_LLVM, OWN_LLVM = 14, 22
ENGINES = ("text", "llvm")


def as_list(sources: Any) -> list[Any]:
    """One item where several are expected is taken as a list of one."""
    if isinstance(sources, (str, bytes, bytearray, memoryview)) or not hasattr(sources, "__iter__"):
        return [sources]
    return list(sources)


class Options(NamedTuple):
    pipeline: Pipeline = ""
    device: Sequence[str] = ()
    insert_trap: bool = False
    only_needed: bool = False
    internalize: bool = False
    override: Sequence[Source] = ()
    gc: bool = False
    whole_archive: Sequence[Source] = ()
    undefined: Sequence[str] = ()
    export: Sequence[str] = ()
    allow_multiple_definition: bool = False
    module_flags: Mapping[str, int | str | None] = {}
    allow_mismatch: bool = False
    allow_mismatch_for: Sequence[str] = ()
    bridge_callables: bool = False
    cache: bool = True
    jobs: int | None = None
    engine: str = "text"
    verify: bool = True
    verify_output: bool = False
    for_llvm: int | None = None
    # Symbols that are needed from outside, such as an entry point: archives give them up, and
    # `--only-needed`, `--gc` and `--internalize` leave them.
    roots: Sequence[str] = ()
    # The result will become machine code. An alias then keeps its own input's target whatever the
    # order, as with a system linker; `llvm-link` lets a later definition take it over.
    native: bool = False
    # The native objects, archives and libraries that it is linked with, whose needs count too.
    load: Sequence[str | os.PathLike[str]] = ()
    # Without this a link leaves device calls as they are, as `llvm-link` does.
    lowers_device_calls: bool = True
    # The result goes to other tools, so QIR is written as they need it. Our own JIT needs no such.
    fits_qir: bool = False

    @property
    def writes_qir(self) -> bool:
        return self.fits_qir and self.for_llvm != OWN_LLVM

    @property
    def drops_unused(self) -> bool:
        return bool(self.gc or self.only_needed or self.export)

    @property
    def makes_local(self) -> bool:
        return bool(self.internalize or self.export)
