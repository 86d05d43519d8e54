"""The objects that pointers start from: stack slots, globals, allocations and parameters."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import NamedTuple

from irlink.ir.data_layout import Unsized
from irlink.ir.entities import Variable
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.operations import Operand, standard
from irlink.ir.syntax.types import Type

from .effects import ODR_LINKAGES, Program
from .pointer_flow import Flow

# The `allocsize` of the C library's allocators, which front ends such as MLIR do not spell out.
_ALLOCATORS = {"malloc": "0", "calloc": "0,1", "aligned_alloc": "1"}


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
    initializer: str = ""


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


def _typed(program: Program, kind: Kind, type_: Type, align: int, count: int = 1) -> Object:
    try:
        align = align or program.shapes.alignment(type_)
        return Object(kind, type_, program.shapes.size(type_) * max(count, 0), align)
    except Unsized:
        return Object(kind, align=align or 1)


def _variable(program: Program, variable: Variable) -> Object:
    """A declaration says nothing: it may name an alias, and all `extern __shared__` arrays meet."""
    header = variable.header
    if not (program.is_final(variable) or variable.linkage in ODR_LINKAGES):
        return Object()
    is_constant = header.is_constant and not header.externally_initialized
    kind = Kind.CONSTANT if is_constant else Kind.GLOBAL
    # In a section of its own choice, a variable with no `align` may be packed.
    align = header.align or int(header.section is not None)
    found = _typed(program, kind, header.value_type, align)
    return found._replace(initializer=header.initializer * is_constant) if found.size else Object()


def _returned(program: Program, call: Call, integer: Callable[[Operand], int | None]) -> Object:
    callee, attributes = program.callee(call), program.call_attributes(call)
    declared = callee.header.result_attributes if callee else ()
    found = promised(Attributes((*declared, *call.result_attributes)))
    factors = attributes.value("allocsize")
    is_library = callee and not callee.is_definition and not attributes.has("nobuiltin")
    if callee and is_library and callee.name in _ALLOCATORS:
        found, factors = found._replace(kind=Kind.LOCAL), _ALLOCATORS[callee.name]
    if factors and not found.size:
        arguments = [a for i in factors.split(",") for a in call.arguments[int(i) : int(i) + 1]]
        sizes = [integer(Operand(each.type, standard(each.value))) or 0 for each in arguments]
        size = math.prod(max(each, 0) for each in sizes) if sizes else 0
        found = found._replace(size=size if size < 2**63 else 0)
    return found


def object_at(
    program: Program, flow: Flow, value: str, integer: Callable[[Operand], int | None]
) -> Object:
    """The object whose start is `value`. `integer` gives the value of an operand, if known."""
    if value.startswith("@"):
        symbol = program.module.symbols.get(lexer.name_of(value))
        return _variable(program, symbol) if isinstance(symbol, Variable) else Object()
    if value in flow.parameters:
        attributes = flow.function.header.parameters[flow.parameters[value]].attributes
        if copied := attributes.value("byval"):
            return _typed(program, Kind.LOCAL, parse_type(copied), promised(attributes).align)
        return promised(attributes)
    instruction, operation = flow.definitions.get(value), flow.operation(value)
    if operation and operation.opcode == "alloca":
        count = integer(operation.operands[0]) or 0 if operation.operands else 1
        return _typed(program, Kind.LOCAL, operation.type, operation.align, count)
    if instruction in flow.calls:
        return _returned(program, flow.calls[instruction], integer)
    return Object()
