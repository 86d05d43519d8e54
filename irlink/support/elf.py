"""Reads and edits the symbols and sections of a 64-bit little-endian ELF object.

pyelftools can't write, and would take longer to read a large symbol table than LLVM takes to
make it.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass

MAGIC = b"\x7fELF\x02\x01"
LOCAL, GLOBAL, WEAK = 0, 1, 2
NO_TYPE, THREAD_LOCAL, INDIRECT_FUNCTION = 0, 6, 10
PROGRAM_BITS = 1
COMMON = -0xFFF2  # as a symbol's section
AARCH64 = 183
_SYMBOL_TABLE, _RELOCATIONS, _DYNAMIC_SYMBOLS, _EXTENDED_INDICES = 2, 4, 11, 18
_RESERVED_INDICES, _EXTENDED = 0xFF00, 0xFFFF

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QII8x")


@dataclass(slots=True)
class Section:
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int
    name: str = ""


@dataclass(slots=True)
class Symbol:
    name: str
    binding: int
    type: int = NO_TYPE
    other: int = 0  # the visibility is its lowest two bits
    section: int = 0  # 0 if undefined; negative for an absolute or common symbol
    value: int = 0
    size: int = 0


def _string(table: bytes, offset: int) -> str:
    return table[offset : table.index(0, offset)].decode("utf-8", "surrogateescape")


def _add_string(table: bytearray, text: str) -> int:
    offset = len(table)
    table += text.encode("utf-8", "surrogateescape") + b"\0"
    return offset if text else 0


class ObjectFile:
    """Edit `sections` and `symbols` in place, and append to `symbols`. `bytes()` is the result."""

    def __init__(self, data: bytes) -> None:
        self._data = bytearray(data)
        (self.machine,) = struct.unpack_from("<H", data, 0x12)
        (self._headers,) = struct.unpack_from("<Q", data, 0x28)
        count, names = struct.unpack_from("<HH", data, 0x3C)
        first = Section(*_SECTION.unpack_from(data, self._headers))
        headers = data[self._headers : self._headers + (count or first.size) * _SECTION.size]
        self.sections = [Section(*row) for row in _SECTION.iter_unpack(headers)]
        self._section_names = self.sections[first.link if names == _EXTENDED else names]
        table = self.contents(self._section_names)
        for section in self.sections:
            section.name = _string(table, section.name_offset)
        self._table = next(iter(self._of_type(_SYMBOL_TABLE)), None)
        self.symbols = list(self._read_symbols(self._table)) if self._table else []

    def _of_type(self, type_: int) -> list[Section]:
        return [section for section in self.sections if section.type == type_]

    def contents(self, section: Section) -> bytes:
        return bytes(self._data[section.offset : section.offset + section.size])

    def _read_symbols(self, table: Section) -> Iterator[Symbol]:
        names = self.contents(self.sections[table.link])
        extended = b"".join(map(self.contents, self._of_type(_EXTENDED_INDICES)))
        for number, row in enumerate(_SYMBOL.iter_unpack(self.contents(table))):
            name, info, other, section, value, size = row
            if section == _EXTENDED:
                (section,) = struct.unpack_from("<I", extended, 4 * number)
            elif section >= _RESERVED_INDICES:
                section = -section
            yield Symbol(_string(names, name), info >> 4, info & 15, other, section, value, size)

    def replace_data(self, data: bytearray) -> None:
        """Take a file that has been laid out anew for `sections`, with room for their headers."""
        self._data = data
        (self._headers,) = struct.unpack_from("<Q", data, 0x28)

    def address_field(self, index: int) -> int:
        """Where in the file a section's header has its address."""
        return int(self._headers) + index * _SECTION.size + 16

    def dynamic_symbols(self) -> list[Symbol]:
        """The table that the loader reads. Only a shared library or a program has one."""
        tables = self._of_type(_DYNAMIC_SYMBOLS)
        return [symbol for table in tables for symbol in self._read_symbols(table)]

    def retype_relocations(self, old: int, new: int, symbol: int = 0, code: bytes = b"") -> None:
        """They may also get another symbol, by its index, and other code where they apply."""
        for section in self._of_type(_RELOCATIONS):
            rows = _RELOCATION.iter_unpack(self.contents(section))
            for number, (offset, type_, own_symbol) in enumerate(rows):
                if type_ == old:
                    at = section.offset + number * _RELOCATION.size + 8
                    struct.pack_into("<II", self._data, at, new, symbol or own_symbol)
                    place = self.sections[section.info].offset + offset
                    self._data[place : place + len(code)] = code

    def __bytes__(self) -> bytes:
        """The old file, with new tables of names and symbols after it."""
        data, names = self._data.copy(), bytearray(1)

        def append(section: Section, contents: bytes | bytearray) -> None:
            data.extend(bytes(-len(data) % 8))
            section.offset, section.size = len(data), len(contents)
            data.extend(contents)

        for section in self.sections:
            section.name_offset = _add_string(names, section.name)
        if self._table:
            rows = []
            for s in self.symbols:
                index = _EXTENDED if s.section >= _RESERVED_INDICES else abs(s.section)
                name, info = _add_string(names, s.name), s.binding << 4 | s.type
                rows.append(_SYMBOL.pack(name, info, s.other, index, s.value, s.size))
            append(self._table, b"".join(rows))
            for section in self._of_type(_EXTENDED_INDICES):
                indices = [max(0, symbol.section) for symbol in self.symbols]
                append(section, struct.pack(f"<{len(indices)}I", *indices))
            self._table.link = self.sections.index(self._section_names)
        append(self._section_names, names)
        for number, h in enumerate(self.sections):
            _SECTION.pack_into(
                *(data, self._headers + number * _SECTION.size, h.name_offset, h.type, h.flags),
                *(h.address, h.offset, h.size, h.link, h.info, h.alignment, h.entry_size),
            )
        return bytes(data)
