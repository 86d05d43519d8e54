"""What the interpreter computes with.

An integer or a float is its bits, as an `int` from 0. A vector or an aggregate is a tuple.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any

from irlink.ir import Array, Integer, Pointer, Primitive, Struct, Type, Vector
from irlink.ir.syntax.types import FLOAT_BITS

if TYPE_CHECKING:
    from .run import Run

Datum = Any
# What an instruction does: it takes the `Run`, then the values of its operands.
Action = Callable[..., Datum]
ADDRESS_BITS = 64
ADDRESS_MASK = 2**ADDRESS_BITS - 1
# The bits that a pass's result gets where it may get any. Odd, and far from every edge.
JUNK = int.from_bytes(b"\xa5" * 64)


class Mark(Enum):
    POISON = "poison"
    ANY = "any value but poison"  # only in the source


POISON, ANY = Mark.POISON, Mark.ANY


class Undefined(Exception):
    """Undefined behaviour. The message says which."""


class Undecided(Exception):
    """The interpreter can't say what this does, so the trial proves nothing."""


class Unsupported(Undecided):
    """The interpreter lacks this construct. The message names it, for the user."""

    CALL = "a call of "  # how the message starts for a function outside the module


@dataclass(eq=False, slots=True)
class Allocation:
    name: str
    start: int
    size: int
    align: int
    is_constant: bool = False
    is_shared: bool = False  # whether code outside the module can see it
    is_replaceable: bool = False  # by a definition in another module
    depth: int = 0  # of the call whose stack it is on
    initial: list[Datum] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Address:
    number: int
    allocation: Allocation | None = None
    # The parameters that it is based on, as far as their attributes make that matter.
    origins: tuple[object, ...] = ()

    @property
    def offset(self) -> int:
        return self.number - self.allocation.start if self.allocation else self.number

    @property
    def is_on_stack(self) -> bool:
        """Then its number is only this run's."""
        return self.allocation is not None and self.allocation.depth > 0

    def __str__(self) -> str:
        if self.allocation is None:
            return f"address {self.number:#x}" if self.number else "null"
        offset = signed(self.offset & ADDRESS_MASK, ADDRESS_BITS)
        return f"{self.allocation.name}{offset:+}" if offset else self.allocation.name


NULL = Address(0)


def signed(number: int, bits: int) -> int:
    return number - (1 << bits) if number >> (bits - 1) else number


def lane_type(type_: Type) -> Type:
    return type_.element if isinstance(type_, Vector) else type_


def is_float(type_: Type) -> bool:
    return isinstance(type_, Primitive) and type_.name in FLOAT_BITS


def lane_bits(type_: Type) -> int:
    match lane_type(type_):
        case Integer(bits):
            return bits
        case Pointer():
            return ADDRESS_BITS
        case Primitive("half" | "float" | "double" as name):
            return FLOAT_BITS[name]
    raise Unsupported(f"the type {type_}")


def members(type_: Type) -> tuple[Type, ...] | None:
    match type_:
        case Vector(count, element, False) | Array(count, element):
            return (element,) * count
        case Struct(fields):
            return fields
    return None


def filled(type_: Type, scalar: Callable[[Type], Datum]) -> Datum:
    parts = members(type_)
    return scalar(type_) if parts is None else tuple(filled(part, scalar) for part in parts)


def from_bits(type_: Type, bits: int) -> Datum:
    bits &= (1 << lane_bits(type_)) - 1
    return Address(bits) if isinstance(type_, Pointer) else bits


def has_mark(value: Datum, mark: Mark) -> bool:
    if type(value) is tuple:
        return any(has_mark(part, mark) for part in value)
    return value is mark


def strict(action: Action, may_poison: bool = False) -> Action:
    """Poison in gives poison out. So does an unknown value, if some value would."""

    def guarded(run: Run, *values: Datum) -> Datum:
        for value in values:
            if type(value) is Mark:
                return POISON if may_poison or POISON in values else ANY
        return action(run, *values)

    return guarded


def lanewise(type_: Type, action: Action) -> Action:
    """An action on scalars, for a vector too. An operand that is a scalar goes to each lane."""
    if not isinstance(type_, Vector):
        return action

    def each_lane(run: Run, *values: Datum) -> Datum:
        columns = (v if type(v) is tuple else (v,) * type_.count for v in values)
        return tuple(action(run, *lane) for lane in zip(*columns, strict=True))

    return each_lane
