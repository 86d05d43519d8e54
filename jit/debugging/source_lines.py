"""Reads DWARF, for the file and line of an address and the calls that were inlined there."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from elftools.dwarf.descriptions import describe_form_class
from elftools.dwarf.ranges import BaseAddressEntry
from elftools.elf.elffile import ELFFile

from .code_file import CodeFile

_RELOCATIONS = 4
# By ELF machine, the relocations that hold an address or an offset, with their sizes in bytes.
_ABSOLUTE = {
    62: {1: 8, 10: 4},  # R_X86_64_64, R_X86_64_32
    183: {257: 8, 258: 4},  # R_AARCH64_ABS64, R_AARCH64_ABS32
}
_INLINED = "DW_TAG_inlined_subroutine"


class Line(NamedTuple):
    inlined: str | None  # the function that the line is in, unless that is the frame's own
    place: str


def _relocated(code: CodeFile) -> bytes:
    """pyelftools can relocate too, but not to the sections' addresses, and it takes seconds."""
    data, sections = bytearray(code.data), code.file.sections
    sizes = _ABSOLUTE.get(int.from_bytes(data[18:20], "little"), {})
    addresses = [code.address_of(symbol) for symbol in code.file.symbols]
    for table in sections:
        if table.type == _RELOCATIONS and sections[table.info].name.startswith(".debug_"):
            rows = code.data[table.offset : table.offset + table.size]
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", rows):
                if size := sizes.get(kind):
                    at, value = sections[table.info].offset + offset, addresses[symbol] + addend
                    data[at : at + size] = (value % 2 ** (8 * size)).to_bytes(size, "little")
    return bytes(data)


def _value(entry: Any, attribute: str, default: Any = None) -> Any:
    return entry.attributes[attribute].value if attribute in entry.attributes else default


def _name_of(entry: Any) -> str:
    name = None
    while not (mangled := _value(entry, "DW_AT_linkage_name")):
        name = name or _value(entry, "DW_AT_name")
        links = entry.attributes.keys() & {"DW_AT_abstract_origin", "DW_AT_specification"}
        if not links:
            break
        entry = entry.get_DIE_from_attribute(links.pop())
    return os.fsdecode(mangled or name or b"??")


class SourceLines:
    def __init__(self, code: CodeFile) -> None:
        file: Any = ELFFile(io.BytesIO(_relocated(code) if code.is_object else code.data))
        self._dwarf = file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    def at(self, address: int) -> list[Line]:
        """Innermost first. Empty if the debug info does not cover the address."""
        for unit in self._dwarf.iter_CUs():
            if self._covers(unit.get_top_DIE(), address):
                return list(self._lines(unit, address))
        return []

    def _lines(self, unit: Any, address: int) -> Iterator[Line]:
        program = self._dwarf.line_program_for_CU(unit)
        rows = [entry.state for entry in program.get_entries() if entry.state]
        place = ""
        for row, following in pairwise(rows):
            if not row.end_sequence and row.address <= address < following.address:
                place = self._place(unit, program, row.file, row.line, row.column)
        may_inline = any(
            declaration["tag"] == _INLINED
            for declaration in unit.get_abbrev_table()._abbrev_map.values()
        )
        calls = self._inlined_calls(unit.get_top_DIE(), address) if may_inline else []
        for call in reversed(calls):
            yield Line(_name_of(call), place)
            numbers = (_value(call, f"DW_AT_call_{part}", 0) for part in ("file", "line", "column"))
            place = self._place(unit, program, *numbers)
        yield Line(None, place)

    def _inlined_calls(self, parent: Any, address: int) -> list[Any]:
        """Outermost first."""
        for entry in parent.iter_children():
            if self._covers(entry, address):
                inner = self._inlined_calls(entry, address)
                return [entry, *inner] if entry.tag == _INLINED else inner
            if entry.tag == "DW_TAG_namespace" and (inner := self._inlined_calls(entry, address)):
                return inner
        return []

    def _covers(self, entry: Any, address: int) -> bool:
        return any(start <= address < end for start, end in self._ranges(entry))

    def _ranges(self, entry: Any) -> Iterator[tuple[int, int]]:
        if high := entry.attributes.get("DW_AT_high_pc"):
            start = _value(entry, "DW_AT_low_pc")
            yield start, high.value + (start if describe_form_class(high.form) == "constant" else 0)
        elif (offset := _value(entry, "DW_AT_ranges")) is not None:
            base = _value(entry.cu.get_top_DIE(), "DW_AT_low_pc", 0)
            for item in self._dwarf.range_lists().get_range_list_at_offset(offset, entry.cu):
                if isinstance(item, BaseAddressEntry):
                    base = item.base_address
                else:
                    shift = 0 if item.is_absolute else base
                    yield item.begin_offset + shift, item.end_offset + shift

    @staticmethod
    def _place(unit: Any, program: Any, file: int, line: int, column: int) -> str:
        """Before DWARF 5, files and folders were counted from 1."""
        compiled_in = _value(unit.get_top_DIE(), "DW_AT_comp_dir", b"")
        folders, files = list(program["include_directory"]), list(program["file_entry"])
        if program["version"] < 5:
            folders, files = [compiled_in, *folders], [files[0], *files]
        path = os.path.join(compiled_in, folders[files[file].dir_index], files[file].name)
        shown = os.path.normpath(os.fsdecode(path)).removeprefix(os.getcwd() + os.sep)
        if not line:
            return shown
        return f"{shown}:{line}:{column}" if column else f"{shown}:{line}"
