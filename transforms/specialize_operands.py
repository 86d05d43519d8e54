"""The operands of the instructions and constant expressions that specialisation reasons about."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from irlink.ir import lexer
from irlink.ir.body import BINARY_OPCODES, CAST_OPCODES
from irlink.ir.cursor import Cursor, elements, starts_type, typed_value
from irlink.ir.layout import X86_64, DataLayout, Unsized
from irlink.ir.module import Module
from irlink.ir.types import VOID, Array, Struct, Type

# The indices that lead to a scalar inside an aggregate. A scalar's own path is empty.
Path = tuple[int, ...]

MOST_FIELDS = 48  # a memref descriptor of rank r has 3 + 2r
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


class Shapes:
    """The fields and sizes of a module's types.

    A module with no data layout gets one from whoever compiles it, so a size or an offset counts
    only if every likely layout agrees on it. Otherwise asking for it raises `Unsized`.
    """

    def __init__(self, module: Module) -> None:
        likely = ["", X86_64] + ["p:32:32"] * bool(module.triple and "64" not in module.triple)
        texts = [module.datalayout] if module.datalayout else likely
        self._module = module
        self._resolved: dict[Type, Type] = {}
        self._layouts = [DataLayout(text, self.resolve) for text in texts]
        self._fields: dict[Type, dict[Path, Type] | None] = {}

    def resolve(self, type_: Type) -> Type:
        if type_ not in self._resolved:
            self._resolved[type_] = self._module.resolve(type_)
        return self._resolved[type_]

    @staticmethod
    def _agreed(answers: Iterator[int]) -> int:
        answer, *others = set(answers)
        if others:
            raise Unsized
        return answer

    def size(self, type_: Type) -> int:
        return self._agreed(layout.size(type_) for layout in self._layouts)

    def alignment(self, type_: Type) -> int:
        return min(layout.alignment(type_) for layout in self._layouts)

    def pointer_bits(self, address_space: int) -> int:
        return min(layout.pointer_bits(address_space) for layout in self._layouts)

    def member(self, type_: Type, path: Path) -> Type:
        for index in path:
            outer = self.resolve(type_)
            type_ = outer.fields[index] if isinstance(outer, Struct) else _element(outer)
        return type_

    def offset(self, type_: Type, path: Path) -> int:
        total = 0
        for index in path:
            outer, type_ = self.resolve(type_), self.member(type_, (index,))
            if isinstance(outer, Struct):
                total += self._agreed(layout.offsets(outer)[index] for layout in self._layouts)
            else:
                total += index * self.size(type_)
        return total

    def fields(self, type_: Type) -> dict[Path, Type] | None:
        """The scalars and vectors in a type, or None if there are too many to follow."""
        if type_ not in self._fields:
            self._fields[type_] = self._flatten(type_)
        return self._fields[type_]

    def _flatten(self, type_: Type) -> dict[Path, Type] | None:
        found: dict[Path, Type] = {}
        pending: list[tuple[Path, Type]] = [((), type_)]
        for path, member in pending:
            match member := self.resolve(member):
                case Struct(members):
                    pending += [((*path, index), each) for index, each in enumerate(members)]
                case Array(count, element) if count <= MOST_FIELDS:
                    pending += [((*path, index), element) for index in range(count)]
                case Array():
                    return None
                case _ if member != VOID:
                    found[path] = member
            if len(found) > MOST_FIELDS or len(pending) > 4 * MOST_FIELDS:
                return None
        return found


def _element(type_: Type) -> Type:
    if not isinstance(type_, Array):
        raise Unsized  # the lanes of a vector need not lie on byte boundaries
    return type_.element
