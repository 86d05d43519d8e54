"""The objects that pointers start from: allocas, globals, allocations and arguments."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import NamedTuple

from irlink.ir import Argument, DataLayout, Instruction, Type, Unsized, Value, Variable
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import parse_type

from .calls import call_attributes, direct_callee
from .effects import ODR_LINKAGES, Effects

# The `allocsize` of the C library's allocators, which front ends such as MLIR do not spell out.
_ALLOCATORS = {"malloc": "0", "calloc": "0,1", "aligned_alloc": "1"}

# Gives the number that a value must be, if that is known.
Evaluate = Callable[[Value], int | None]


class Kind(enum.Enum):
    UNKNOWN = enum.auto()  # it may overlap any other
    LOCAL = enum.auto()  # until it escapes, only pointers made from this one reach it
    GLOBAL = enum.auto()  # distinct from every other known object, but any code may name it
    CONSTANT = enum.auto()


class Object(NamedTuple):
    kind: Kind = Kind.UNKNOWN
    type: Type | None = None
    size: int = 0
    align: int = 1
    may_be_null: bool = False
    may_be_freed: bool = False
    initializer: Value | None = None  # only of a constant


def _number(attributes: Attributes, key: str) -> int:
    value = attributes.value(key) or ""
    return int(value) if value.isdecimal() else 0


def promised(attributes: Attributes) -> Object:
    """What the attributes of a parameter or a result say."""
    size = _number(attributes, "dereferenceable")
    return Object(
        Kind.LOCAL if attributes.has("noalias") else Kind.UNKNOWN,
        size=size or _number(attributes, "dereferenceable_or_null"),
        align=_number(attributes, "align") or 1,
        may_be_null=not size,
        may_be_freed=True,
    )


def _typed(layout: DataLayout, kind: Kind, type_: Type, align: int, count: int = 1) -> Object:
    try:
        align = align or layout.alignment(type_)
        return Object(kind, type_, layout.size(type_) * max(count, 0), align)
    except Unsized:
        return Object(kind, align=align or 1)


def _variable(variable: Variable, effects: Effects, layout: DataLayout) -> Object:
    """A declaration says nothing: it may name an alias, and all `extern __shared__` arrays meet."""
    header = variable.header
    if not (effects.is_final(variable) or variable.linkage in ODR_LINKAGES):
        return Object()
    is_constant = header.is_constant and not header.externally_initialized
    kind = Kind.CONSTANT if is_constant else Kind.GLOBAL
    # In a section of its own choice, a variable with no `align` may be packed.
    align = header.align or int(header.section is not None)
    found = _typed(layout, kind, header.value_type, align)
    if not found.size:
        return Object()
    return found._replace(initializer=variable.initializer) if is_constant else found


def _returned(call: Instruction, integer: Evaluate) -> Object:
    callee, attributes = direct_callee(call), call_attributes(call)
    declared = callee.header.result_attributes if callee else ()
    found = promised(Attributes((*declared, *call.call.result_attributes)))
    factors = attributes.value("allocsize")
    is_library = callee and not callee.is_definition and not attributes.has("nobuiltin")
    if callee and is_library and callee.name in _ALLOCATORS:
        found, factors = found._replace(kind=Kind.LOCAL), _ALLOCATORS[callee.name]
    if factors and not found.size:
        arguments = [a for i in factors.split(",") for a in call.arguments[int(i) : int(i) + 1]]
        sizes = [max(integer(argument) or 0, 0) for argument in arguments]
        size = math.prod(sizes) if sizes else 0
        found = found._replace(size=size if size < 2**63 else 0)
    return found


def object_at(value: Value, effects: Effects, layout: DataLayout, integer: Evaluate) -> Object:
    """What must be true of the object that starts at `value`."""
    if isinstance(value, Variable):
        return _variable(value, effects, layout)
    if isinstance(value, Argument):
        found = promised(value.attributes)
        copied = value.attributes.value("byval")
        return _typed(layout, Kind.LOCAL, parse_type(copied), found.align) if copied else found
    if isinstance(value, Instruction) and value.opcode == "alloca":
        assert value.element_type
        count = integer(value.operands[0]) or 0 if value.operands else 1
        return _typed(layout, Kind.LOCAL, value.element_type, value.align, count)
    if isinstance(value, Instruction) and value.is_call:
        return _returned(value, integer)
    return Object()
