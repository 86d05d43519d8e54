"""The types that one instruction needs of its operands, and the type of its result."""

from __future__ import annotations

from typing import NamedTuple

from irlink.ir.result_types import result_type
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes
from irlink.ir.syntax.calls import CALL_OPCODES
from irlink.ir.syntax.cursor import Cursor, global_named
from irlink.ir.syntax.instructions import LABEL, METADATA, Operand, Operation, read_instruction
from irlink.ir.syntax.spans import SpanEdit, patched
from irlink.ir.syntax.types import FunctionType, Pointer, Type, Vector, opaque

from . import intrinsics
from .constants import FROM_POINTER, Constants, respelled
from .scope import Scope, pointing_at

# These give a pointer to whatever is asked of them. The last three only hand one on.
CHOOSE_THEIR_TYPE = frozenset(("load", "inttoptr", "phi", "select", "freeze"))
HAND_ON = frozenset(("phi", "select", "freeze"))
_TAKE_ANY_POINTER = FROM_POINTER | {"catchpad", "cleanuppad"}


class Use(NamedTuple):
    local: str
    wanted: Type | None  # None if any will do: the text then leaves it out, to be filled in
    source: str = ""  # for a phi, the block that it comes from


class Typed(NamedTuple):
    text: str
    result: Type
    uses: list[Use]  # of the locals that hold pointers


def _attributes(text: str, argument: Operand) -> Attributes:
    assert argument.type_span
    end = argument.type_span[1]
    return Cursor(text, end).attributes() if argument.span[0] > end + 1 else NO_ATTRIBUTES


class Instructions:
    def __init__(self, scope: Scope, constants: Constants) -> None:
        self._scope, self._constants = scope, constants
        # For each intrinsic that is called, the names and signatures that it has become.
        self.overloads: dict[str, dict[str, FunctionType]] = {}

    def typed(self, text: str, chosen: Type | None) -> Typed:
        """`chosen` is what a `ret` must return, or the type to give one of `CHOOSE_THEIR_TYPE`."""
        operation, plain = read_instruction(text), self._scope.plain
        types = [operand.type and plain(operand.type) for operand in operation.operands]
        own = operation.type and plain(operation.type)
        edits: list[SpanEdit] = []
        operands = list(operation.operands)
        if operation.opcode in CALL_OPCODES:
            own, operands[0] = self._call(text, operation, types)
            if operands[0].text != operation.operands[0].text:  # an intrinsic
                edits.append((*operands[0].span, operands[0].text))
        else:
            own = self._agree(operation, types, own, chosen)
        if own != operation.type:
            edits.append((*operation.type_span, str(own)))
        uses: list[Use] = []
        for index, (operand, type_) in enumerate(zip(operands, types, strict=True)):
            if type_ == METADATA and operand.text[0] == "!" and not operation.described:
                edits += respelled(operand, type_, self._constants.in_metadata(operand.text))
            elif type_ and type_ != LABEL and type_ != METADATA:
                source = operands[index + 1].text if operation.opcode == "phi" else ""
                takes_any = operation.opcode in _TAKE_ANY_POINTER and operand.type_span
                if takes_any:
                    edits += self._as_it_is(operand, uses)
                else:
                    edits += self._as_type(operand, type_, source, uses)
        for operand in operation.described:
            edits += self._as_it_is(operand, uses)
        end = max((operand.span[1] for operand in operands), default=0)
        if "@" in text[end:] and (start := lexer.mask(text).find("!", end)) >= 0:
            edits.append((start, len(text), self._constants.in_metadata(text[start:])))
        retyped = tuple(o._replace(type=t) for o, t in zip(operands, types, strict=True))
        result = result_type(operation._replace(operands=retyped, type=own), self._scope.module)
        return Typed(patched(text, edits), plain(result), uses)

    def _as_type(
        self, operand: Operand, wanted: Type, source: str, uses: list[Use]
    ) -> list[SpanEdit]:
        if operand.text[0] != "%":
            return respelled(operand, wanted, self._constants.as_type(wanted, operand.text))
        if "*" in str(wanted):
            uses.append(Use(operand.text, wanted, source))
        return respelled(operand, wanted, operand.text)

    def _as_it_is(self, operand: Operand, uses: list[Use]) -> list[SpanEdit]:
        assert operand.type
        assert operand.type_span
        type_ = self._scope.plain(operand.type)
        if operand.text[0] != "%":
            return respelled(operand, *self._constants.natural(type_, operand.text))
        if "*" not in str(type_):
            return []
        uses.append(Use(operand.text, None))
        return [(operand.type_span[0], operand.span[0], "")]

    def _agree(
        self, operation: Operation, types: list[Type | None], own: Type | None, chosen: Type | None
    ) -> Type | None:
        """Make the operands' types agree with each other. Gives the instruction's own type."""

        def point(place: int, pointee: Type | None) -> None:
            pointer = types[place]
            assert pointee
            assert pointer
            types[place] = pointing_at(pointee, pointer)

        match operation.opcode:
            case "load":
                own = chosen or own
                point(0, own)
            case "getelementptr":
                point(0, own)
            case "store":
                point(1, types[0])
            case "atomicrmw":
                point(0, types[1])
            case "cmpxchg":
                point(0, types[1])
                types[2] = types[1]
            case "inttoptr":
                own = chosen or own
            case "phi":
                own = chosen or own
                types[::2] = [own] * (len(types) // 2)
            case "select":
                types[1] = types[2] = chosen or types[1]
            case "freeze" | "ret" if types:
                types[0] = chosen or types[0]
            case "shufflevector":
                types[1] = types[0]
            case "insertelement" if isinstance(types[0], Vector):
                types[1] = types[0].element
            case "insertvalue" if types[0]:
                member = self._scope.module.layout.member(types[0], operation.indices)
                types[1] = self._scope.plain(member)
        return own

    def _call(
        self, text: str, operation: Operation, types: list[Type | None]
    ) -> tuple[Type, Operand]:
        """As `_agree`, and gives the callee too."""
        scope, callee = self._scope, operation.operands[0]
        assert operation.type
        written = scope.plain(operation.type)
        arguments = operation.operands[1 : 1 + operation.argument_count]
        given = tuple(filter(None, types[1 : 1 + len(arguments)]))
        signature = written if isinstance(written, FunctionType) else FunctionType(written, given)
        name = lexer.name_of(callee.text) if callee.text[0] == "@" else ""
        is_intrinsic = name.startswith("llvm.")
        if is_intrinsic:
            signature = intrinsics.typed_signature(name, signature)
        elif callee.text[0] != "%" and (target := global_named(callee.text)):
            declared = scope.value_type(target)
            if isinstance(declared, FunctionType) and opaque(declared) == opaque(signature):
                signature = declared
        attributes = [_attributes(text, argument) for argument in arguments]
        signature = scope.with_attributes(signature, attributes)
        fixed = len(signature.parameters)
        variadic = map(scope.parameter_type, given[fixed:], attributes[fixed:])
        types[1 : 1 + len(arguments)] = [*signature.parameters, *variadic]
        if is_intrinsic:
            overload = intrinsics.typed_name(name, signature)
            self.overloads.setdefault(name, {})[overload] = signature
            callee = callee._replace(text=lexer.spell("@", overload))
        elif not callee.text.startswith("asm"):
            space = operation.address_space
            default = scope.module.layout.address_spaces["P"]
            types[0] = Pointer(default if space is None else space, signature)
        is_whole = isinstance(written, FunctionType)
        return signature if is_whole else signature.result, callee
