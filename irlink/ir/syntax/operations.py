"""The operands of the instructions and constant expressions that specialisation reasons about."""

from __future__ import annotations

from typing import NamedTuple

from . import lexer
from .cursor import Cursor, elements, starts_type, typed_value
from .instructions import BINARY_OPCODES as BINARY_OPCODES
from .instructions import CAST_OPCODES as CAST_OPCODES
from .types import Type

# The indices that lead to a scalar inside an aggregate. A scalar's own path is empty.
Path = tuple[int, ...]

OPCODES = frozenset(
    {"alloca", "load", "store", "getelementptr", "phi", "select", "extractvalue", "insertvalue"}
    | BINARY_OPCODES
    | CAST_OPCODES
)
_STARTS_WITH_A_TYPE = ("alloca", "load", "getelementptr")


def standard(value: str) -> str:
    """One spelling for each name, so that `%"x"` and `%x` compare equal."""
    return lexer.spell(value[0], lexer.name_of(value)) if value[0] in "%@" else value


class Operand(NamedTuple):
    type: Type
    value: str

    def element(self, index: int) -> Operand | None:
        """A member of a constant aggregate that spells its members out."""
        if self.value[0] not in "{[<":
            return None
        type_, value = typed_value(elements(self.value)[index])
        return Operand(type_, standard(value))


class Operation(NamedTuple):
    """`type` is what is allocated, loaded, stored, indexed or cast to, or else the operands'."""

    opcode: str
    type: Type
    operands: tuple[Operand, ...]
    indices: Path = ()
    align: int = 0
    is_ordered: bool = False  # volatile or atomic
    is_atomic: bool = False
    may_stray: bool = False  # a `getelementptr` that is not `inbounds`

    @classmethod
    def parse(cls, text: str) -> Operation | None:
        """An instruction or a constant expression, if its opcode is one of `OPCODES`."""
        cursor = Cursor(text)
        if cursor.peek() == "=":
            cursor.next()
            cursor.next()
        opcode = cursor.next()
        if opcode not in OPCODES:
            return None
        flags = set()
        while cursor.token and not starts_type(cursor.token):
            flags.add(flag := cursor.next())
            if flag == "inrange":
                cursor.skip_group()

        def operand(type_: Type | None = None) -> Operand:
            return Operand(type_ or cursor.type(), standard(cursor.value()))

        type_ = cursor.type()
        operands: list[Operand] = []
        if opcode == "phi":
            while cursor.accept("["):
                operands.append(operand(type_))
                cursor.expect(",")
                cursor.next()
                cursor.expect("]")
                cursor.accept(",")
        elif opcode not in _STARTS_WITH_A_TYPE:
            operands.append(operand(type_))
        if opcode in CAST_OPCODES:
            cursor.expect("to")
            type_ = cursor.type()
        indices, align = [], 0
        while cursor.accept(",") and cursor.token[0] != "!" and cursor.token != "addrspace":
            cursor.accept("inrange")
            if cursor.accept("align"):
                align = cursor.integer()
            elif opcode in BINARY_OPCODES and "(" not in flags:
                operands.append(operand(type_))
            elif starts_type(cursor.token):
                operands.append(operand())
            else:
                indices.append(cursor.integer())
        if opcode == "select":
            type_ = operands[1].type
        is_ordered = not flags.isdisjoint(("volatile", "atomic"))
        may_stray = opcode == "getelementptr" and "inbounds" not in flags
        manner = is_ordered, "atomic" in flags, may_stray
        return cls(opcode, type_, tuple(operands), tuple(indices), align, *manner)
