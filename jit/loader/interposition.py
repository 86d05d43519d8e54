"""Warns of definitions that a shared library would use in a native build, and can't in the JIT.

The dynamic loader binds a library's references to the executable's definitions first. Here the
libraries were bound before the program existed. A library's dynamic relocations name exactly the
symbols that can be replaced in it.
"""

from __future__ import annotations

import marshal
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from irlink.ir.syntax.lexer import decode
from irlink.linker.linked import Link
from irlink.support.cache import Cache, key
from irlink.support.demangle import describe
from irlink.support.diagnostics import Location, Note, emit, warning

from . import system
from .imports import Import
from .libraries import Shared, Static

_RELOCATIONS, _DYNAMIC_SYMBOLS = 4, 11
_OF_CXX = ("_Z", "__cxa_allocate_exception", "__gxx_personality")
_NEW_AND_DELETE = ("_Znw", "_Zna", "_Zdl", "_Zda")
# All copies of such a definition mean the same, so it does not matter which is used.
_INTERCHANGEABLE = ("linkonce_odr", "weak_odr")
_MOST_NOTES = 7


def _relocated_names(path: str) -> Iterator[str]:
    from irlink.support import elf

    with open(path, "rb") as file:
        data = file.read()
    sections = elf.ObjectFile(data).sections
    for section in sections:
        if section.type == _RELOCATIONS and sections[section.link].type == _DYNAMIC_SYMBOLS:
            symbols = sections[section.link]
            rows = data[section.offset : section.offset + section.size]
            for number in {number for (number,) in struct.iter_unpack("<12xI8x", rows)} - {0}:
                (start,) = struct.unpack_from("<I", data, symbols.offset + 24 * number)
                start += sections[symbols.link].offset
                yield decode(data[start : data.index(0, start)])


@cache
def _replaceable_in(path: str, use_cache: bool) -> frozenset[str]:
    try:
        status, disk = os.stat(path), Cache(use_cache)
        entry = key("relocated", path, repr((status.st_ino, status.st_size, status.st_mtime_ns)))
        if (dumped := disk.get(entry)) is None:
            disk.put(entry, dumped := marshal.dumps(frozenset(_relocated_names(path))))
    except (OSError, struct.error, ValueError, IndexError):  # the loader needs no section headers
        return frozenset()
    return frozenset(marshal.loads(dumped))


def _own_definition(link: Link, name: str) -> Location | None:
    winner = link.resolution.definition(name)
    if winner is None or winner.symbol.linkage in _INTERCHANGEABLE or winner.symbol.shape.is_stub:
        return None
    is_dropped = name in link.planner.plans[winner.unit].unneeded
    is_hidden = winner.symbol.shape.binding.visibility == "hidden"
    return None if is_dropped or is_hidden else winner.location


def _loaded_definition(name: str, found: Import | None) -> Location | None:
    """An allocator that is given with --load replaces the system's too."""
    is_template = name.startswith("_Z") and not name.startswith(_NEW_AND_DELETE)
    if found is None or found.kind != "library" or is_template:
        return None
    return None if system.is_system_library(found.library) else Location(found.library)


def warn(link: Link, imports: Mapping[str, Import], libraries: Sequence[Shared | Static]) -> None:
    is_cxx = any(each.address and name.startswith(_OF_CXX) for name, each in imports.items())
    of_system = system.native_libraries(is_cxx)
    given = [each.library for each in libraries if isinstance(each, Shared)]
    told: set[str] = set()
    for library in (*of_system, *given):
        path, places = system.path_of(library), {}
        names = _replaceable_in(path, link.options.cache)
        for name in sorted(link.resolution.winners.keys() & names - told):
            place = _own_definition(link, name)
            if library in of_system:
                place = place or _loaded_definition(name, imports.get(name))
            if place:
                places[name] = place
        if places:
            told.update(places)
            _warn_of(places, os.path.basename(path))


def _warn_of(places: Mapping[str, Location], library: str) -> None:
    first, *rest = places
    notes: list[Note | str] = [
        Note(f"nor this {describe(name)}", places[name]) for name in rest[:_MOST_NOTES]
    ]
    if rest[_MOST_NOTES:]:
        notes.append(f"nor {len(rest) - _MOST_NOTES} more")
    message = f"in the JIT, {library} does not use this definition of {describe(first)}"
    way_out = "in a native build it does, so the program may go wrong here: use 'irlink build'"
    emit(warning(message, places[first], *notes, way_out))
