"""The functions that `import irlink` offers."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.support.options import Options, Source, as_list

from . import driver


def parse(text: str | bytes, name: str = "<string>", *, verify: bool = True) -> Module:
    """Index IR text, so that `str(parse(text)) == text`. `name` is what diagnostics call it.

    LLVM checks the text first, in a worker process, unless `verify` is false.
    """
    module = Module(text if isinstance(text, str) else lexer.decode(bytes(text)), name)
    return driver.read_one(module, Options(verify=verify, cache=False), verbatim=True)


def read(path: str | os.PathLike[str], *, verify: bool = True) -> Module:
    """Read a file of text or bitcode."""
    return driver.read_one(path, Options(verify=verify), verbatim=True)


def link(inputs: Source | Iterable[Source], **options: Any) -> Module:
    """Link paths, bytes and modules, and lower their device calls. No input is changed.

    The keywords mirror the flags of `irlink link`: `pipeline`, `device`, `insert_trap`,
    `only_needed`, `internalize`, `override`, `gc`, `allow_mismatch`, `bridge_callables`,
    `engine`, `verify`, `verify_output`, `for_llvm`, `cache` and `jobs`.
    """
    return driver.link(as_list(inputs), Options.from_keywords(**options))


def optimize(module: Source, pipeline: str, **options: Any) -> Module:
    """A copy of `module` after a pipeline such as `"specialize,default<O2>"`."""
    return driver.optimize(module, Options.from_keywords(pipeline=pipeline, **options))
