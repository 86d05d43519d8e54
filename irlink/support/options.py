"""The options that every command which links shares. Each mirrors a flag."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .diagnostics import Error

if TYPE_CHECKING:
    from irlink.ir.module import Module

# A path, the contents of a file, or a module.
Source: TypeAlias = "str | os.PathLike[str] | bytes | Module"

ENGINES = ("text", "llvm")


def as_list(sources: Any) -> list[Any]:
    """One item where several are expected is taken as a list of one."""
    if isinstance(sources, (str, bytes, bytearray, memoryview)) or not hasattr(sources, "__iter__"):
        return [sources]
    return list(sources)


class Options(NamedTuple):
    pipeline: str = ""
    device: Sequence[str] = ()
    insert_trap: bool = False
    only_needed: bool = False
    internalize: bool = False
    override: Sequence[Source] = ()
    gc: bool = False
    allow_mismatch: bool = False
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

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Options:
        """Options from the API's keywords, which may also say `no_cache` and `no_verify`."""
        for positive in ("cache", "verify"):
            if keywords.pop(f"no_{positive}", False):
                keywords[positive] = False
        for plural in ("device", "override", "roots"):
            keywords[plural] = as_list(keywords.get(plural) or ())
        options = cls(**keywords)
        if options.engine not in ENGINES:
            raise Error(f"unknown engine '{options.engine}'; choose 'text' or 'llvm'")
        if options.jobs is not None and options.jobs < 1:
            raise Error("the number of jobs must be at least 1")
        return options
