"""Looks up a module's named metadata, and the few nodes behind it, among hundreds of thousands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from irlink.ir.syntax import lexer

from .bitstream import Block, Record, Unreadable
from .tables import Values, string

_VALUE, _TUPLE, _NAME, _DISTINCT_TUPLE, _NAMED_NODE = 2, 3, 4, 5, 10
_STRINGS, _ATTACHMENT, _INDEX_OFFSET, _INDEX = 35, 36, 38, 39


class Metadata:
    """Strings have the first numbers, and values and nodes the rest."""

    def __init__(self, block: Block, values: Values) -> None:
        self._block, self._values = block, values
        self.named: dict[str, Sequence[int]] = {}
        self.definitions: dict[int, str] = {}  # of the nodes that have been spelled
        self._string_count = self._lengths_end = self._blob_start = 0
        self._blob = b""
        # A small block is read whole. A large one has an index of its records' positions.
        self._records: list[Record] = []
        self._positions: list[int] = []
        name, first_position = "", 0
        for code, numbers in block.records():
            if code == _STRINGS:
                self._string_count, self._lengths_end = numbers
                self._blob_start, self._blob = block.blob_start, block.blob
            elif code == _INDEX_OFFSET:
                first_position = block.position
                block.position += numbers[0] | numbers[1] << 32
            elif code == _INDEX:
                self._positions = list(accumulate(numbers, initial=first_position))[1:]
            elif code == _NAME:
                name = string(numbers)
            elif code == _NAMED_NODE:
                self.named[name] = numbers
            elif code == _ATTACHMENT:
                break
            else:
                self._records.append((code, numbers))

    @cached_property
    def _string_ends(self) -> list[int]:
        self._block.position = self._blob_start
        lengths = self._block.variables(self._string_count)
        return list(accumulate(lengths, initial=self._lengths_end))

    def _record(self, index: int) -> Record:
        if not self._positions:
            return self._records[index]
        self._block.position = self._positions[index]
        return next(self._block.records())

    def spell(self, number: int) -> str:
        """An operand. A tuple gets an entry in `definitions`, and no other node can be spelled."""
        if number < self._string_count:
            start, end = self._string_ends[number : number + 2]
            return f"!{lexer.quote(string(self._blob[start:end]))}"
        if number not in self.definitions:
            code, numbers = self._record(number - self._string_count)
            if code == _VALUE:
                return self._values.spell(numbers[1])
            if code not in (_TUPLE, _DISTINCT_TUPLE):
                raise Unreadable("a module flag has a complex value")
            self.definitions[number] = ""  # it may hold itself
            operands = ", ".join([self.spell(each - 1) if each else "null" for each in numbers])
            distinct = "distinct " if code == _DISTINCT_TUPLE else ""
            self.definitions[number] = f"!{number} = {distinct}!{{{operands}}}"
        return f"!{number}"
