"""The tables of a module that its symbols' records refer to: types, attributes and constants."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from irlink.ir.syntax import lexer

from .bitstream import Block, Record, Unreadable

_LONGEST_TYPE = 100_000
_PLAIN_TYPES = {
    2: "void",
    3: "float",
    4: "double",
    5: "label",
    10: "half",
    13: "x86_fp80",
    14: "fp128",
    15: "ppc_fp128",
    16: "metadata",
    22: "token",
    23: "bfloat",
    24: "x86_amx",
}
_TYPE_COUNT, _OPAQUE, _INTEGER, _ARRAY, _VECTOR = 1, 6, 7, 11, 12
_STRUCT, _STRUCT_NAME, _NAMED_STRUCT, _FUNCTION, _POINTER, _TARGET = 18, 19, 20, 21, 25, 26
_CODES = {
    *_PLAIN_TYPES,
    _OPAQUE,
    _INTEGER,
    _ARRAY,
    _VECTOR,
    _STRUCT,
    _NAMED_STRUCT,
    _FUNCTION,
    _POINTER,
    _TARGET,
}

RESULT, FUNCTION = 0, 0xFFFFFFFF  # the places of attributes; parameters count from 1
_FLAG, _NUMBER, _KEY, _KEY_AND_VALUE, _TYPED, _RANGE, _RANGES = 0, 1, 3, 4, 6, 7, 8
_ALIGN, _ALIGN_STACK = 1, 25
# Those that change how a value travels.
_FLAGS = {
    5: "inreg",
    8: "nest",
    24: "signext",
    34: "zeroext",
    46: "swiftself",
    47: "swifterror",
    75: "swiftasync",
}
_WITH_TYPE = {3: "byval", 29: "sret", 38: "inalloca", 65: "preallocated", 69: "byref"}

CONSTANTS = 11  # the kind of block
BLOCK_ADDRESS, INLINE_ASSEMBLY = 21, 30
_SET_TYPE, _WHOLE_NUMBER, _AGGREGATE, _CAST, _DATA = 1, 4, 7, 11, 22
_NULL, _WORDS = 2, {3: "undef", 26: "poison"}
_CASTS = {9: "ptrtoint", 10: "inttoptr", 11: "bitcast", 12: "addrspacecast"}
_DEEPEST_CONSTANT = 8


def string(numbers: Sequence[int]) -> str:
    return lexer.decode(bytes(numbers))


class FunctionType(NamedTuple):
    result: str
    parameters: list[str]  # with a last `...` if it is variadic


class Types:
    """A type is spelled when it is first asked for. Most structs are only for the bodies."""

    def __init__(self, block: Block | None) -> None:
        self.definitions: list[str] = []  # of the named types that have been spelled
        self._block = block
        self._records: list[Record] = []
        self._spellings: dict[int, str] = {}
        self._name_positions: dict[int, int] = {}
        if block is None:
            return
        position = block.position
        for record in block.records(skipped=(_STRUCT_NAME,)):
            if record[0] in _CODES:
                self._records.append(record)
            elif record[0] == _STRUCT_NAME:
                self._name_positions[len(self._records)] = position
            elif record[0] != _TYPE_COUNT:
                raise Unreadable("it has typed pointers, or another type that LLVM upgrades")
            position = block.position

    def __getitem__(self, number: int) -> str:
        if (spelling := self._spellings.get(number)) is None:
            spelling = self._spellings[number] = self._spell(number)
            if len(spelling) > _LONGEST_TYPE:
                raise Unreadable("a type is very long")
        return spelling

    def function(self, number: int) -> FunctionType:
        code, numbers = self._records[number]
        if code != _FUNCTION:
            raise Unreadable("a function has another kind of type")
        result, *parameters = map(self.__getitem__, numbers[1:])
        return FunctionType(result, [*parameters, "..."] if numbers[0] else parameters)

    def _name(self, number: int) -> str:
        if self._block is None or number not in self._name_positions:
            return ""
        self._block.position = self._name_positions[number]
        return string(next(self._block.records())[1])

    def _struct(self, numbers: Sequence[int]) -> str:
        fields = ", ".join(map(self.__getitem__, numbers[1:]))
        body = f"{{ {fields} }}" if fields else "{}"
        return f"<{body}>" if numbers[0] else body

    def _spell(self, number: int) -> str:
        code, numbers = self._records[number]
        if code == _FUNCTION:
            result, parameters = self.function(number)
            return f"{result} ({', '.join(parameters)})"
        if code in (_ARRAY, _VECTOR):
            inner = f"{numbers[0]} x {self[numbers[1]]}"
            if code == _ARRAY:
                return f"[{inner}]"
            return f"<vscale x {inner}>" if any(numbers[2:]) else f"<{inner}>"
        if code in (_NAMED_STRUCT, _OPAQUE):
            spelled = lexer.spell("%", self._name(number) or f"unnamed.{number}")
            body = "opaque" if code == _OPAQUE else self._struct(numbers)
            self.definitions.append(f"{spelled} = type {body}")
            return spelled
        if code == _STRUCT:
            return self._struct(numbers)
        if code == _INTEGER:
            return f"i{numbers[0]}"
        if code == _POINTER:
            return f"ptr addrspace({numbers[0]})" if numbers[0] else "ptr"
        if code == _TARGET:
            types, sizes = numbers[1 : numbers[0] + 1], numbers[numbers[0] + 1 :]
            name = lexer.quote(self._name(number))
            return f"target({', '.join([name, *map(self.__getitem__, types), *map(str, sizes)])})"
        return _PLAIN_TYPES[code]


def _range_length(width: int, first: int) -> int:
    """How many numbers hold a range of integers. A wide one starts with its bounds' lengths."""
    return 2 if width <= 64 else 1 + (first & 0xFFFFFFFF) + (first >> 32)


@lru_cache(maxsize=2**12)
def _attributes(numbers: tuple[int, ...]) -> tuple[tuple[str, int | None], ...]:
    """Those of a group that a link reads, each with the number of its type if it has one."""
    found: list[tuple[str, int | None]] = []
    at = 0
    while at < len(numbers):
        form, kind = numbers[at : at + 2]
        if form == _FLAG:
            if kind in _FLAGS:
                found.append((_FLAGS[kind], None))
            at += 2
        elif form == _NUMBER:
            if kind == _ALIGN:
                found.append((f"align {numbers[at + 2]}", None))
            elif kind == _ALIGN_STACK:
                found.append((f"alignstack({numbers[at + 2]})", None))
            at += 3
        elif form in (_KEY, _KEY_AND_VALUE):
            parts = []
            at += 1
            for _ in range(1 if form == _KEY else 2):
                end = numbers.index(0, at)
                parts.append(lexer.quote(string(numbers[at:end])))
                at = end + 1
            found.append(("=".join(parts), None))
        elif form == _TYPED:
            if kind in _WITH_TYPE:
                found.append((_WITH_TYPE[kind], numbers[at + 2]))
            at += 3
        elif form == _RANGE:
            at += 3 + _range_length(numbers[at + 2], numbers[at + 3])
        elif form == _RANGES and numbers[at + 3] <= 64:
            at += 4 + 2 * numbers[at + 2]
        else:
            raise Unreadable("it has an attribute in an unknown form")
    return tuple(found)


class AttributeGroup(NamedTuple):
    place: int
    text: str
    number: int  # of the first group with this place and text


def attribute_groups(block: Block | None, types: Types) -> dict[int, AttributeGroup]:
    """By number, each that says how a value travels or that has a string."""
    groups = {}
    firsts: dict[tuple[int, str], int] = {}
    for _, numbers in block.records() if block else ():
        found = _attributes(tuple(numbers[2:]))
        if found and (len(found) > 1 or not found[0][0].startswith("align ")):
            words = [word if type_ is None else f"{word}({types[type_]})" for word, type_ in found]
            meaning = numbers[1], " ".join(words)
            groups[numbers[0]] = AttributeGroup(*meaning, firsts.setdefault(meaning, numbers[0]))
    return groups


def constants(block: Block, skipped: frozenset[int]) -> Iterator[tuple[int, Record]]:
    """Each constant of a block, with the number of its type."""
    type_ = -1
    for record in block.records(skipped):
        if record[0] == _SET_TYPE:
            type_ = record[1][0]
        else:
            yield type_, record


def _signed(number: int) -> int:
    """The sign is in the lowest bit, and minus zero stands for the lowest 64-bit number."""
    return number >> 1 if not number & 1 else -(number >> 1) or -(2**63)


class Values:
    """A module's symbols, then its constants. Only simple constants can be spelled."""

    # Strings and floats, which only initializers have.
    _SKIPPED = frozenset((6, 8, 9, _DATA))

    def __init__(
        self, symbol_count: int, symbol: Callable[[int], str], block: Block | None, types: Types
    ) -> None:
        """`symbol` gives the type and name of one, as in `ptr @f`."""
        self._symbol_count, self._symbol = symbol_count, symbol
        self._types, self._block = types, block
        self._constants: list[tuple[int, Record]] = []
        self._ends: list[int] = []
        if block:
            for constant in constants(block, self._SKIPPED):
                self._constants.append(constant)
                self._ends.append(block.position)

    def addressed_functions(self) -> set[int]:
        """Those with a block whose address is in some initializer."""
        records = (record for _, record in self._constants)
        return {numbers[1] for code, numbers in records if code == BLOCK_ADDRESS}

    def _data(self, index: int) -> Sequence[int]:
        assert self._block
        self._block.position = self._ends[index - 1] if index else self._block.start
        return next(constants(self._block, frozenset()))[1][1]

    def spell(self, number: int, depth: int = 0) -> str:
        """With its type."""
        if number < self._symbol_count:
            return self._symbol(number)
        index = number - self._symbol_count
        type_number, (code, numbers) = self._constants[index]
        type_ = self._types[type_number]
        if depth > _DEEPEST_CONSTANT:
            raise Unreadable("a constant is nested deeply")
        if code == _WHOLE_NUMBER and type_[0] == "i":
            return f"{type_} {'true' if type_ == 'i1' else _signed(numbers[0])}"
        if code == _NULL:
            zero = {"i": "0", "p": "null"}.get(type_[0], "zeroinitializer")
            return f"{type_} {'false' if type_ == 'i1' else zero}"
        if code in _WORDS:
            return f"{type_} {_WORDS[code]}"
        if code == _CAST and numbers[0] in _CASTS:
            return f"{type_} {_CASTS[numbers[0]]} ({self.spell(numbers[2], depth + 1)} to {type_})"
        if code == _AGGREGATE and type_[0] in "[{":
            members = ", ".join([self.spell(member, depth + 1) for member in numbers])
            return f"{type_} [{members}]" if type_[0] == "[" else f"{type_} {{ {members} }}"
        if code == _DATA and type_.endswith(" x i32]"):  # as Apple's `SDK Version` flag is
            return f"{type_} [{', '.join(f'i32 {member}' for member in self._data(index))}]"
        raise Unreadable("an alias, a module flag or an appending array has a complex value")
