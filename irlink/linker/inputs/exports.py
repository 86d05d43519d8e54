"""Finds the definitions that `--export GLOB` names, and those that must stay beside them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import translate
from typing import TYPE_CHECKING

from irlink.ir.syntax.lexer import UNNAMED
from irlink.support.demangle import spellings
from irlink.support.diagnostics import Diagnostic, Note, error

from .input_module import InputModule

if TYPE_CHECKING:
    from irlink.linker.index.summary import Symbol

# A loader or a system linker reads these, so what is in them is in use.
_READ_BY_THE_LOADER = (".init", ".fini", ".preinit_array", ".ctors", ".dtors", ".note", ".CRT$")
_SECTION_BOUNDS = ("__start_", "__stop_")


def _definitions(units: Sequence[InputModule]) -> Iterator[tuple[InputModule, Symbol]]:
    for unit in units:
        for symbol in unit.summary.symbols:
            is_real = symbol.is_definition and symbol.linkage != "available_externally"
            if is_real and not symbol.name.startswith((UNNAMED, "llvm.")):
                yield unit, symbol


def exported_names(units: Sequence[InputModule], globs: Sequence[str]) -> dict[str, list[str]]:
    """The names for each glob. A local symbol must be named in full, and alone have its name."""
    shared: dict[str, dict[str, None]] = {}
    local: dict[str, dict[str, None]] = {}
    for _, symbol in _definitions(units):
        for spelling in spellings(symbol.name):
            (local if symbol.is_local else shared).setdefault(spelling, {})[symbol.name] = None
    mentions = Counter(symbol.name for unit in units for symbol in unit.summary.symbols)
    found = {}
    for glob in globs:
        names = list(shared.get(glob, ()))
        if re.search(r"[*?[]", glob):  # a list of a thousand plain names needs no search
            matching = filter(re.compile(translate(glob)).match, shared)
            names += [name for spelling in matching for name in shared[spelling]]
        found[glob] = names or [name for name in local.get(glob, ()) if mentions[name] == 1]
    return found


def unmatched(units: Sequence[InputModule], glob: str) -> Diagnostic:
    notes = [
        Note("this one is local, and another input has the name too", unit.locate(symbol.name))
        for unit, symbol in _definitions(units)
        if symbol.is_local and glob in spellings(symbol.name)
    ]
    return error(f"--export '{glob}' matches no definition that can be exported", None, *notes)


def used_through_sections(units: Sequence[InputModule]) -> Iterator[tuple[InputModule, str]]:
    """The definitions that are reached by their section, and not by their name."""
    names = (symbol.name for unit in units for symbol in unit.summary.symbols)
    bounded = {name[2:].partition("_")[2] for name in names if name.startswith(_SECTION_BOUNDS)}
    for unit, symbol in _definitions(units):
        if "section" in unit.text_of(symbol):
            section = getattr(unit.header(symbol), "section", None) or ""
            if section in bounded or section.startswith(_READ_BY_THE_LOADER):
                yield unit, symbol.name
