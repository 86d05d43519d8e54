"""Joins the objects of a module's parts into one, as `ld -r` would.

The first keeps the numbers of its sections and symbols. The others hold only functions, so each
of their sections goes onto the end of the first that is like it.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace

from irlink.llvm.native import Rejected
from irlink.support import elf

_SYMBOL_TABLE, _STRINGS, _RELOCATIONS, _NO_BITS, _GROUP = 2, 3, 4, 8, 17
_LINK_ORDER, _IN_GROUP, _EXCLUDED = 0x80, 0x200, 0x8000_0000
_SECTION_SYMBOL, _FILE_SYMBOL = 3, 4
_MOST_SECTIONS = 0xFF00
# Not stack maps or the tables of instrumentation, of which their readers expect one to a module.
_JOINABLE = (
    *(".text", ".rodata", ".data", ".bss", ".eh_frame", ".gcc_except_table"),
    *(".debug_", ".comment", ".note."),
)
_HEADER_BYTES, _SECTION_HEADER_BYTES = 64, 64

# Where a part's section went: the section of the whole, and the offset in that.
Place = tuple[int, int]


def _kind(section: elf.Section) -> tuple[str, int, int, int]:
    return section.name, section.type, section.flags & ~_IN_GROUP, section.entry_size


class _Whole:
    def __init__(self, first: elf.ObjectFile) -> None:
        self._first = first
        self.sections, self.symbols = first.sections, first.symbols
        self._contents = [
            bytearray()
            if section.type in (_NO_BITS, _SYMBOL_TABLE)
            else bytearray(first.contents(section))
            for section in self.sections
        ]
        numbered = list(enumerate(self.sections))
        self._by_kind = {_kind(section): index for index, section in reversed(numbered)}
        self._relocations = {s.info: index for index, s in numbered if s.type == _RELOCATIONS}
        self._symbol_table = next(index for index, s in numbered if s.type == _SYMBOL_TABLE)
        self._by_name = {s.name: i for i, s in enumerate(self.symbols) if s.type != _FILE_SYMBOL}

    def _new_section(self, like: elf.Section) -> int:
        self.sections.append(replace(like, size=0, flags=like.flags & ~_IN_GROUP))
        self._contents.append(bytearray())
        return len(self.sections) - 1

    def _add_section(self, section: elf.Section, contents: bytes) -> Place:
        if not section.name.startswith(_JOINABLE) or section.flags & _LINK_ORDER:
            raise Rejected(f"the section '{section.name}' can't be made in parts")
        if (index := self._by_kind.get(_kind(section))) is None:
            index = self._by_kind[_kind(section)] = self._new_section(section)
        whole = self.sections[index]
        # The unwinder would take padding for the end of its table.
        alignment = 1 if section.name == ".eh_frame" else max(1, section.alignment)
        offset = whole.size + -whole.size % alignment
        if section.type != _NO_BITS:
            self._contents[index] += bytes(offset - whole.size) + contents
        whole.size, whole.alignment = offset + section.size, max(whole.alignment, alignment)
        return index, offset

    def _add_symbol(self, symbol: elf.Symbol, places: Mapping[int, Place]) -> int:
        """Its number in the whole. Assembly may use a local symbol by name, so those bind too."""
        if symbol.type == _FILE_SYMBOL or (symbol.section > 0 and symbol.section not in places):
            return 0
        if symbol.section > 0:
            symbol.section, offset = places[symbol.section]
            symbol.value += offset
        if symbol.type == _SECTION_SYMBOL:
            symbol.type = elf.NO_TYPE  # it may no longer be at the section's start
        index = self._by_name.get(symbol.name) if symbol.name else None
        known = None if index is None else self.symbols[index]
        if index is None or known is None or (symbol.binding == elf.LOCAL and known.section):
            self._by_name.setdefault(symbol.name, len(self.symbols))
            self.symbols.append(symbol)
            return len(self.symbols) - 1
        if not known.section:
            self.symbols[index] = symbol if symbol.section or known.binding == elf.WEAK else known
        elif symbol.section and not symbol.binding == known.binding == elf.WEAK:
            raise Rejected(f"two parts define '{symbol.name}'")
        return index

    def _add_relocations(
        self, section: elf.Section, rows: bytes, place: Place, numbers: Sequence[int]
    ) -> None:
        target, offset = place
        if (index := self._relocations.get(target)) is None:
            index = self._relocations[target] = self._new_section(section)
            self.sections[index].link, self.sections[index].info = self._symbol_table, target
        # A row is three 64-bit words: the offset, the type and the symbol, and the addend.
        words = array("Q", rows)
        words[::3] = array("Q", map(offset.__add__, words[::3]))
        halves = array("I", words.tobytes())
        halves[3::6] = array("I", map(numbers.__getitem__, halves[3::6]))
        self._contents[index] += halves.tobytes()
        self.sections[index].size = len(self._contents[index])

    def add(self, part: elf.ObjectFile) -> None:
        places = {
            index: self._add_section(section, part.contents(section))
            for index, section in enumerate(part.sections)
            if section.type not in (0, _SYMBOL_TABLE, _STRINGS, _RELOCATIONS, _GROUP)
            if not section.flags & _EXCLUDED
        }
        numbers = [0, *(self._add_symbol(symbol, places) for symbol in part.symbols[1:])]
        for section in part.sections:
            if section.type == _RELOCATIONS and section.info in places:
                rows = part.contents(section)
                self._add_relocations(section, rows, places[section.info], numbers)

    def make_local(self, names: Mapping[str, str]) -> None:
        for name, final_name in names.items():
            symbol = self.symbols[self._by_name.get(name, 0)]
            if not symbol.section:
                raise Rejected(f"no part defines '{name}'")
            symbol.name, symbol.binding = final_name, elf.LOCAL
            symbol.size = symbol.size if final_name else 0

    def file(self, header: bytes) -> elf.ObjectFile:
        if len(self.sections) >= _MOST_SECTIONS:
            raise Rejected("the parts have too many sections")
        data = bytearray(header[:_HEADER_BYTES])
        for section, contents in zip(self.sections[1:], self._contents[1:], strict=True):
            data += bytes(-len(data) % 8)
            section.offset = len(data)
            data += contents
        data += bytes(-len(data) % 8)
        struct.pack_into("<Q", data, 0x28, len(data))
        struct.pack_into("<H", data, 0x3C, len(self.sections))
        self._first.replace_data(data + bytes(len(self.sections) * _SECTION_HEADER_BYTES))
        return self._first


def join(objects: Sequence[bytes], shared_locals: Mapping[str, str]) -> elf.ObjectFile:
    """`shared_locals` become local again, under the names given. An empty one leaves no name."""
    whole = _Whole(elf.ObjectFile(objects[0]))
    for data in objects[1:]:
        whole.add(elf.ObjectFile(data))
    whole.make_local(shared_locals)
    return whole.file(objects[0])
