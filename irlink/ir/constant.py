"""Constants: numbers, aggregates, expressions, and also inline assembly and metadata operands."""

from __future__ import annotations

import math
import re
import struct
from typing import TYPE_CHECKING

from irlink.support.diagnostics import Error, error

from .syntax import lexer
from .syntax.cursor import Cursor, parse_type
from .syntax.instructions import read_constant
from .syntax.types import FLOAT_BITS, PRIMITIVES, Array, Integer, Pointer, Primitive, Type, Vector
from .value import Local, Value

if TYPE_CHECKING:
    from .instruction import Instruction
    from .items import Item
    from .module import Module

_INTEGER = re.compile(r"-?\d+|[us]0x[0-9a-fA-F]+", re.ASCII)
_FLOAT = re.compile(r"[-+]?\d+\.\d*(?:[eE][-+]?\d+)?|0x[HR]?[0-9a-fA-F]{1,16}", re.ASCII)
_NUMBER_WORDS = {"true": 1, "false": 0, "zeroinitializer": 0}
_PACKING = {"half": ">e", "float": ">f", "double": ">d"}


class Constant(Value):
    """A type and a spelling, as in `Constant("i32", "7")`. Equal constants compare equal."""

    __slots__ = ("_module", "_type", "text")

    def __init__(self, type: Type | str, text: str, module: Module | None = None) -> None:
        self._type = as_type(type)
        self._module = module
        self.text = str(text)

    @classmethod
    def integer(cls, value: int, bits: int | Type | str = 32) -> Constant:
        """`value` may be in the signed range or the unsigned."""
        type_ = Integer(bits) if isinstance(bits, int) else as_type(bits)
        if not isinstance(type_, Integer) or not -(2 ** (type_.bits - 1)) <= value < 2**type_.bits:
            raise Error(f"{value} is not a value of the type '{type_}'")
        if type_.bits == 1:
            return cls(type_, "true" if value else "false")
        return cls(type_, str(_signed(value, type_.bits)))

    @classmethod
    def floating(cls, value: float, type: Type | str = "double") -> Constant:
        """The nearest `half`, `float` or `double`."""
        packing = _PACKING.get(str(type))
        if packing is None:
            raise Error(f"Constant.floating makes a half, a float or a double, and no '{type}'")
        try:
            (rounded,) = struct.unpack(packing, struct.pack(packing, value))
        except OverflowError:
            rounded = math.copysign(math.inf, value)
        decimal = f"{rounded:e}"
        if math.isfinite(rounded) and float(decimal) == rounded:
            return cls(type, decimal)
        return cls(type, "0x" + struct.pack(">d", rounded).hex().upper())

    @classmethod
    def zero(cls, type: Type | str) -> Constant:
        """0, `null` or `zeroinitializer`, as the type has it."""
        type_ = as_type(type)
        if isinstance(type_, Integer):
            return cls.integer(0, type_)
        return cls(type_, "null" if isinstance(type_, Pointer) else "zeroinitializer")

    @classmethod
    def poison(cls, type: Type | str) -> Constant:
        return cls(type, "poison")

    @classmethod
    def string(cls, text: str | bytes) -> Constant:
        """An array of bytes that ends in a NUL, as in C."""
        data = (lexer.encode(text) if isinstance(text, str) else text) + b"\0"
        return cls(Array(len(data), Integer(8)), "c" + lexer.quote(lexer.decode(data)))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Constant {self._type} {self.text}>"

    def _identity(self) -> tuple[Type, object]:
        number = self.value
        return self._type, self.text if number is None else repr(number)  # -0.0 is not 0.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    @property
    def type(self) -> Type:
        return self._type

    @property
    def value(self) -> int | float | None:
        """The number that it is, if Python has one for it: signed, but 0 or 1 for an `i1`.

        A NaN has none, since its bits would be lost.
        """
        type_, text = self._type, self.text
        if isinstance(type_, Integer):
            number = _integer(text) if _INTEGER.fullmatch(text) else _NUMBER_WORDS.get(text)
            if number is None:
                return None
            return number & 1 if type_.bits == 1 else _signed(number, type_.bits)
        if not (isinstance(type_, Primitive) and FLOAT_BITS.get(type_.name, 128) <= 64):
            return None
        if text == "zeroinitializer":
            return 0.0
        real = _float(text) if _FLOAT.fullmatch(text) else math.nan
        return None if math.isnan(real) else real

    @property
    def unsigned(self) -> int | None:
        """An integer's bits, read as a number from 0."""
        number = self.value
        if isinstance(number, int) and isinstance(self._type, Integer):
            return number & ((1 << self._type.bits) - 1)
        return None

    @property
    def opcode(self) -> str:
        """Of an expression, such as `getelementptr`, `splat` or `asm`; "" for any other."""
        return "" if self._is_metadata else read_constant(self.text).opcode

    @property
    def flags(self) -> frozenset[str]:
        return frozenset() if self._is_metadata else read_constant(self.text).flags

    @property
    def element_type(self) -> Type | None:
        """What a `getelementptr` indexes."""
        return read_constant(self.text).type if self.opcode == "getelementptr" else None

    @property
    def operands(self) -> list[Value]:
        """An expression's operands, or the members of an aggregate that lists them."""
        if self._is_metadata:
            return []
        found: list[Value] = []
        for operand in read_constant(self.text).operands:
            assert operand.type
            if self._module is None:
                found.append(Constant(operand.type, operand.text))
            else:
                found.append(self._module.constant(operand.type, operand.text))
        return found

    @property
    def _is_metadata(self) -> bool:
        return self._type == PRIMITIVES["metadata"]

    @property
    def users(self) -> list[Instruction]:
        """In the module that it was read from. This reads every instruction."""
        functions = self._module.definitions if self._module else []
        instructions = (each for function in functions for each in function.instructions())
        return [instruction for instruction in instructions if self in instruction.operands]

    def replace_all_uses_with(self, value: Value) -> None:
        raise Error(
            f"the constant '{self}' can't be replaced everywhere; set the operands to change"
        )


def number_as(number: float, type_: Type, user: Local | Item) -> Constant:
    """A Python number as a constant of that type. A vector has it in each lane."""
    if isinstance(type_, Vector) and not type_.scalable:
        lane = f"{type_.element} {number_as(number, type_.element, user)}"
        return Constant(type_, f"<{', '.join([lane] * type_.count)}>")
    if isinstance(type_, Integer) and isinstance(number, int):
        return Constant.integer(number, type_)
    if isinstance(type_, Primitive) and type_.name in FLOAT_BITS:
        return Constant.floating(number, type_)
    hints = [] if number else [f"Constant.zero('{type_}') is its zero"]
    raise Error(error(f"{number} is not a value of the type '{type_}'", user.location, *hints))


def as_type(type_: Type | str) -> Type:
    """Where the model takes a type, it takes the type's spelling too."""
    return parse_type(type_) if isinstance(type_, str) else type_


def _signed(number: int, bits: int) -> int:
    number &= (1 << bits) - 1
    return number - (1 << bits) if number >> (bits - 1) else number


def _integer(text: str) -> int:
    if text[0] not in "us":
        return int(text)
    number = int(text[3:], 16)
    if text[0] == "u" or not number:
        return number
    return _signed(number, number.bit_length())  # LLVM takes the highest set bit for the sign


def _float(text: str) -> float:
    if not text.startswith("0x"):
        return float(text)
    if text[2] == "H":
        data, packing = int(text[3:], 16).to_bytes(2), ">e"
    elif text[2] == "R":
        data, packing = (int(text[3:], 16) << 16).to_bytes(4), ">f"
    else:
        data, packing = int(text, 16).to_bytes(8), ">d"
    return float(struct.unpack(packing, data)[0])


def block_addresses(text: str) -> list[tuple[str, str, int, int]]:
    """For each `blockaddress`: the function's name, the label, and the label's span."""
    found = []
    masked = lexer.mask(text)
    for keyword in re.finditer(r"(?<![-\w$.@%!#])blockaddress\s*+\(", masked):
        cursor = Cursor(text, keyword.end())
        function = cursor.name("@")
        cursor.expect(",")
        start = cursor.start
        found.append((function, lexer.canonical(cursor.next()), start, cursor.consumed))
    return found
