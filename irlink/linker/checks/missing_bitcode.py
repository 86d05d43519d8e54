"""Warns where an ELF input holds machine code that its embedded bitcode lacks.

That is code from assembly, or from an object that was built without the flag. Without it the link
has an undefined name or, worse, falls back to a weak definition that the real program never used.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from irlink.linker.inputs import object_names
from irlink.linker.inputs.native_symbols import native_objects
from irlink.linker.resolution.resolve import Rank, Resolution
from irlink.support import elf
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Location, warning

_NAMES_SHOWN = 3
_HIDDEN = 2


def _native_definitions(data: bytes) -> list[elf.Symbol]:
    try:
        file = elf.ObjectFile(data) if data.startswith(elf.MAGIC) else None
        symbols = file.symbols or file.dynamic_symbols() if file else []
    except (struct.error, ValueError, IndexError, OverflowError):
        return []  # only the bitcode has to be sound
    return [symbol for symbol in symbols if symbol.section > 0 and symbol.binding != elf.LOCAL]


def _is_lost(resolution: Resolution, symbol: elf.Symbol) -> bool:
    entries = resolution.entries.get(symbol.name)
    if not entries:
        return False
    best = max(entry.rank for entry in entries)
    if best <= Rank.AVAILABLE_EXTERNALLY:
        # Any program also has the linker's own symbols, hidden helpers such as `atexit`, and
        # copies of its libraries' variables.
        is_from_the_linker = symbol.type == elf.NO_TYPE and symbol.name.startswith("_")
        is_hidden = symbol.other & 0b11 == _HIDDEN
        return entries[0].symbol.shape.kind == "function" and not (is_from_the_linker or is_hidden)
    is_replaceable = all(entry.symbol.linkage == "weak" for entry in entries if entry.defines)
    return is_replaceable and symbol.binding == elf.GLOBAL


def findings(resolution: Resolution) -> Iterator[Diagnostic]:
    containers = dict(unit.container for unit in resolution.units if unit.container)
    elsewhere = {
        name for unit in resolution.units for name in object_names.defined_in_assembly(unit)
    }
    for native in native_objects(resolution.options.load):
        elsewhere.update(native.defines)
    for file_name, data in containers.items():
        symbols = (symbol for symbol in _native_definitions(data) if symbol.name not in elsewhere)
        if lost := sorted(symbol.name for symbol in symbols if _is_lost(resolution, symbol)):
            names = ", ".join(map(describe, lost[:_NAMES_SHOWN]))
            if len(lost) > _NAMES_SHOWN:
                names += f" and {len(lost) - _NAMES_SHOWN} more"
            yield warning(
                f"this file defines {names} only in machine code, which the link leaves out",
                Location(file_name),
                "build every part with embedded bitcode, or give run or build the rest with --load",
            )
