"""An object whose sections have their addresses, or a shared library: what is at an address."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from irlink.support import elf

_FUNCTION, _EXECUTABLE, _NO_BITS = 2, 4, 8
_RELOCATABLE = 1


class Function(NamedTuple):
    start: int
    size: int
    name: str


class CodeFile:
    def __init__(self, data: bytes) -> None:
        self.data, self.file = data, elf.ObjectFile(data)
        self.is_object = data[16] == _RELOCATABLE

    def address_of(self, symbol: elf.Symbol) -> int:
        is_relative = self.is_object and symbol.section > 0
        return symbol.value + (self.file.sections[symbol.section].address if is_relative else 0)

    def _functions(self) -> Iterator[Function]:
        for symbol in self.file.symbols or self.file.dynamic_symbols():
            is_ours = symbol.name.startswith("irlink.") and ".local." in symbol.name
            if symbol.type == _FUNCTION and symbol.section > 0 and symbol.size and not is_ours:
                yield Function(self.address_of(symbol), symbol.size, symbol.name)

    @cached_property
    def functions(self) -> list[Function]:
        """In order of address. Of several names for one, the shortest stands for all."""
        by_length = sorted(self._functions(), key=lambda function: -len(function.name))
        return sorted({function.start: function for function in by_length}.values())

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self.functions, address, key=lambda function: function.start)
        function = self.functions[index - 1] if index else None
        return function if function and address < function.start + function.size else None

    def has_code_at(self, address: int) -> bool:
        return any(
            section.flags & _EXECUTABLE and 0 <= address - section.address < section.size
            for section in self.file.sections
        )

    def address_at_offset(self, offset: int) -> int:
        """A library's own address for a place in its file."""
        for section in self.file.sections:
            if section.type != _NO_BITS and 0 <= offset - section.offset < section.size:
                return section.address + offset - section.offset
        return offset
