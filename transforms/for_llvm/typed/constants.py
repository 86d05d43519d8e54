"""Constants whose types agree, in code, in initialisers and in metadata."""

from __future__ import annotations

from irlink.ir.result_types import result_type
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Cursor, starts_type
from irlink.ir.syntax.instructions import Operand, Operation, read_constant
from irlink.ir.syntax.spans import SpanEdit, patched
from irlink.ir.syntax.types import Pointer, Type

from .scope import BYTE, Scope, pointing_at

# Such a cast can make a pointer to anything, and such a one can take it.
TO_POINTER = frozenset(("inttoptr", "bitcast", "addrspacecast"))
FROM_POINTER = frozenset(("ptrtoint", "bitcast", "addrspacecast"))


def respelled(operand: Operand, type_: Type, text: str) -> list[SpanEdit]:
    """The edits that give an operand this type and this text."""
    edits = [(*operand.span, text)] if text != operand.text else []
    if operand.type_span and type_ != operand.type:
        edits.append((*operand.type_span, str(type_)))
    return edits


class Constants:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def as_type(self, wanted: Type, text: str) -> str:
        """The constant, spelled as one of the type `wanted`."""
        type_, text = self.natural(wanted, text)
        return text if type_ == wanted else f"bitcast ({type_} {text} to {wanted})"

    def natural(self, wanted: Type, text: str) -> tuple[Type, str]:
        """Its type and spelling with no cast around it. The type is `wanted`, if it can be."""
        if text[0] == "@":
            return self._scope.address_type(lexer.name_of(text)), text
        if "@" not in text and "*" not in text:
            return wanted, text
        operation = read_constant(text)
        if operation.opcode in ("dso_local_equivalent", "no_cfi"):
            return self.natural(wanted, lexer.tokenize(text)[1])[0], text
        if operation.opcode == "blockaddress":
            return pointing_at(BYTE, wanted), text
        if operation.opcode in ("", "splat"):
            edits = []
            for index, member in enumerate(operation.operands):
                type_ = self._scope.member(wanted, index)
                edits += respelled(member, type_, self.as_type(type_, member.text))
            return wanted, patched(text, edits)
        return self._expression(wanted, text, operation)

    def _expression(self, wanted: Type, text: str, operation: Operation) -> tuple[Type, str]:
        opcode, plain = operation.opcode, self._scope.plain
        operands: list[Operand] = []
        edits: list[SpanEdit] = []
        for operand in operation.operands:
            assert operand.type
            type_ = plain(operand.type)
            if opcode == "getelementptr" and not operands:
                assert operation.type
                type_ = pointing_at(plain(operation.type), type_)
            if opcode in FROM_POINTER:
                type_, spelling = self.natural(type_, operand.text)
            else:
                spelling = self.as_type(type_, operand.text)
            edits += respelled(operand, type_, spelling)
            operands.append(operand._replace(type=type_))
        if opcode in TO_POINTER:
            if opcode == "bitcast" and operands[0].type == wanted and isinstance(wanted, Pointer):
                return wanted, spelling
            return wanted, patched(text, [*edits, (*operation.type_span, str(wanted))])
        result = result_type(operation._replace(operands=tuple(operands)), self._scope.module)
        return plain(result), patched(text, edits)

    def typed_value(self, text: str) -> str:
        """A type and a constant, where any type will do."""
        cursor = Cursor(text)
        type_, spelling = self.natural(self._scope.plain(cursor.type()), cursor.value())
        return f"{type_} {spelling}"

    def in_metadata(self, text: str) -> str:
        """Nodes or attachments, in which each global has its own type."""
        if "@" not in text:
            return text
        cursor, edits, previous = Cursor(text), [], ""
        while cursor.token:
            opens_operand = previous in ("{", "(", ",") or previous.endswith(":")
            if opens_operand and starts_type(cursor.token):
                start = cursor.start
                cursor.type()
                previous = cursor.value()
                if "@" in previous:
                    edits.append((start, cursor.consumed, self.typed_value(cursor.since(start))))
            else:
                previous = cursor.next()
        return patched(text, edits)
