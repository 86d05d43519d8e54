"""The functions that `import irlink` offers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.support.options import Options, Pipeline, Source, as_list

from . import driver
from .keywords import options_from


def parse(text: str | bytes, name: str = "<string>", *, verify: bool = True) -> Module:
    """Index IR text, so that `str(parse(text)) == text`. `name` is what diagnostics call it.

    LLVM checks the text first, in a worker process, unless `verify` is false.
    """
    module = Module(text if isinstance(text, str) else lexer.decode(bytes(text)), name)
    return driver.read_one(module, Options(verify=verify, cache=False), verbatim=True)


def read(path: str | os.PathLike[str], *, verify: bool = True) -> Module:
    """Read a file of text or bitcode."""
    return driver.read_one(path, Options(verify=verify), verbatim=True)


def link(
    inputs: Source | Iterable[Source],
    *,
    pipeline: Pipeline = "",
    device: str | Iterable[str] = (),
    insert_trap: bool = False,
    only_needed: bool = False,
    internalize: bool = False,
    override: Source | Iterable[Source] = (),
    gc: bool = False,
    whole_archive: Source | Iterable[Source] = (),
    undefined: str | Iterable[str] = (),
    export: str | Iterable[str] = (),
    allow_multiple_definition: bool = False,
    module_flags: Mapping[str, int | str | None] | None = None,
    allow_mismatch: bool = False,
    allow_mismatch_for: str | Iterable[str] = (),
    bridge_callables: bool = False,
    cache: bool = True,
    jobs: int | None = None,
    engine: Literal["text", "llvm"] = "text",
    verify: bool = True,
    verify_output: bool = False,
    for_llvm: int | None = None,
) -> Module:
    """Link paths, bytes and modules, and lower their device calls. No input is changed.

    Each keyword is a flag of `irlink link`; `--no-cache` is `cache=False`.
    """
    return driver.link(as_list(inputs), options_from(locals())._replace(fits_qir=True))


def optimize(
    module: Source,
    pipeline: Pipeline,
    *,
    device: str | Iterable[str] = (),
    insert_trap: bool = False,
    cache: bool = True,
    jobs: int | None = None,
    verify: bool = True,
    verify_output: bool = False,
    for_llvm: int | None = None,
) -> Module:
    """A copy of `module` after a pipeline: `"specialize,default<O2>"`, or `["sroa", MyPass()]`.

    Each keyword is a flag of `irlink opt`.
    """
    return driver.optimize(module, options_from(locals()))
