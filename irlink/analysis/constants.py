"""What can be known of one scalar, and the arithmetic of constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from irlink.ir import Constant, Integer, Pointer, Primitive, Type, Value
from irlink.ir.syntax.types import FLOAT_BITS, opaque

_LONGEST_NUMBER = 100  # in characters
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
    value: Value | None = None  # a constant that it equals, or a value that holds everywhere
    base: Value | None = None  # the start of the object that it points into
    offset: int | None = None
    scope: int = 0  # the address space that a generic pointer really points into


UNKNOWN = Known()


class Cell(NamedTuple):
    """A scalar in memory, counted from the start of an object or from a pointer."""

    offset: int
    type: Type


# For a pointer argument, what the memory behind it holds on entry.
Contents = Mapping[Value, Mapping[Cell, Known]]


def signed(value: Value | None) -> int | None:
    """An integer constant as `getelementptr` reads it, so that `true` is -1."""
    if not isinstance(value, Constant) or len(value.text) > _LONGEST_NUMBER:
        return None
    number = value.value
    if not isinstance(number, int):
        return None
    return -number if value.type == Integer(1) else number


def _integer(bits: int, number: int) -> Known:
    return Known(Constant.integer(number % (1 << bits), bits))


def literal(constant: Constant) -> Known:
    """A scalar constant in its usual spelling."""
    match constant.type:
        case Integer(bits) if (number := signed(constant)) is not None:
            return _integer(bits, number)
        case Pointer() if constant.text in ("null", "zeroinitializer"):
            return Known(Constant.zero(opaque(constant.type)))
        case Primitive("float" | "double") if (real := constant.value) is not None:
            return Known(Constant.floating(real, constant.type))
        case Primitive(name) if name in FLOAT_BITS and constant.text[0] in "+-0123456789":
            return Known(constant)
    return UNKNOWN


def calculated(opcode: str, operands: list[Value | None], bits: int) -> Known:
    """The integer that an operation gives. Where `nsw` or the like makes it poison, any will do."""
    match [signed(operand) for operand in operands]:
        case [int(number)] if opcode in ("sext", "trunc"):
            return _integer(bits, number)
        case [int()] if opcode == "zext" and isinstance(operands[0], Constant):
            return _integer(bits, operands[0].unsigned or 0)
        case [int(left), int(right)] if opcode in _ARITHMETIC:
            return _integer(bits, _ARITHMETIC[opcode](left, right))
        case [int(left), int(right)] if opcode in _ON_NATURALS and left >= 0 and right > 0:
            if "sh" not in opcode or right < bits:
                return _integer(bits, _ON_NATURALS[opcode](left, right))
    return UNKNOWN


def common(alternatives: Iterable[Known]) -> Known:
    """What holds whichever of them it is. It reads no further once nothing does."""
    others = iter(alternatives)
    first = next(others, UNKNOWN)
    while first != UNKNOWN and (other := next(others, None)):
        same_base = first.base is other.base
        first = Known(
            value=first.value if first.value == other.value else None,
            base=first.base if same_base else None,
            offset=first.offset if same_base and first.offset == other.offset else None,
            scope=first.scope if first.scope == other.scope else 0,
        )
    return first
