"""What can be known of one scalar, and the arithmetic of constants."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from irlink.ir.syntax.operations import Operation
from irlink.ir.syntax.types import FLOAT_BITS, Integer, Pointer, Primitive, Type

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_ON_NATURALS: dict[str, Callable[[int, int], int]] = {
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "ashr": operator.rshift,
    "sdiv": operator.floordiv,
    "udiv": operator.floordiv,
    "srem": operator.mod,
    "urem": operator.mod,
}


class Known(NamedTuple):
    text: str = ""  # a spelling of the value that holds anywhere in the function
    base: str = ""  # the start of the object that it points into
    offset: int | None = None
    scope: int = 0  # the address space that a generic pointer really points into


UNKNOWN = Known()


class Cell(NamedTuple):
    """A scalar in memory, counted from the start of an object or from a pointer."""

    offset: int
    type: Type


# For a pointer parameter, by name, what the memory behind it holds on entry.
Contents = Mapping[str, Mapping[Cell, Known]]


def _integer(bits: int, value: int) -> Known:
    value %= 1 << bits
    if bits == 1:
        return Known("true" if value else "false")
    return Known(str(value - (value >> (bits - 1) << bits)))


def literal(type_: Type, text: str) -> Known:
    """A scalar constant in one spelling, so that equal values share a clone."""
    is_zero = text == "zeroinitializer"
    match type_:
        case Integer(bits) if is_zero or text in ("true", "false"):
            return _integer(bits, text == "true")
        case Integer(bits) if text.removeprefix("-").isdecimal() and len(text) < 100:
            return _integer(bits, int(text))
        case Pointer() if is_zero or text == "null":
            return Known("null")
        case Primitive("float" | "double") if is_zero or "." in text[:32]:
            try:
                value = 0.0 if is_zero else float(text)
            except ValueError:
                return UNKNOWN
            readable = f"{value:e}"
            is_exact = float(readable) == value and readable[-1].isdigit()
            return Known(readable if is_exact else f"0x{struct.pack('>d', value).hex().upper()}")
        case Primitive(name) if name in FLOAT_BITS and text[0] in "+-0123456789":
            return Known(text)
    return UNKNOWN


def calculated(operation: Operation, numbers: list[int | None], bits: int) -> Known:
    """From signed operands. Where a flag such as `nsw` makes it poison, any value will do."""
    opcode = operation.opcode
    match numbers, operation.operands[0].type:
        case [int(number)], Integer(source_bits) if opcode in ("sext", "zext", "trunc"):
            return _integer(bits, number % 2**source_bits if opcode == "zext" else number)
        case [int(left), int(right)], _ if opcode in _ARITHMETIC:
            return _integer(bits, _ARITHMETIC[opcode](left, right))
        case [int(left), int(right)], _ if opcode in _ON_NATURALS and left >= 0 and right > 0:
            if "sh" not in opcode or right < bits:
                return _integer(bits, _ON_NATURALS[opcode](left, right))
    return UNKNOWN


def common(alternatives: Iterable[Known]) -> Known:
    """What holds whichever of them it is."""
    first, *others = list(alternatives) or [UNKNOWN]
    for other in others:
        first = Known(
            first.text if first.text == other.text else "",
            first.base if first.base == other.base else "",
            first.offset if (first.base, first.offset) == (other.base, other.offset) else None,
            first.scope if first.scope == other.scope else 0,
        )
    return first
