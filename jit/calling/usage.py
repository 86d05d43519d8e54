"""What a function does with a pointer parameter, since `ptr` alone does not say.

The parameter is followed through address arithmetic, the stack slots of unoptimised code, and
calls of functions that the inputs define. What can't be followed is left out, so the result holds
only what was seen: it gives grounds to refuse an array, and the type of a callback.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import Cursor, split_commas
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.types import Array, Type, Vector, opaque
from irlink.ir.values import canonical, name_values, uses
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import Resolution, is_shared

_DEEPEST_CALL = 6
_WRITING_INTRINSICS = ("llvm.memset.", "llvm.memcpy.", "llvm.memmove.")
_COPIES = ("bitcast", "addrspacecast", "phi", "getelementptr")
_QUALIFIERS = ("atomic", "volatile", "inbounds", "nuw", "nusw")


@dataclass
class Usage:
    elements: set[Type] = field(default_factory=set)  # of what is loaded and stored
    is_indexed: bool = False  # by something that is not a constant
    is_written: bool = False
    calls: list[Call] = field(default_factory=list)  # through the pointer itself


def _operands(instruction: Instruction) -> list[Parameter]:
    """Those of a load, a store or a getelementptr. A lone type has no value."""
    cursor = Cursor(instruction.text)
    while cursor.next() != instruction.opcode:
        pass
    while cursor.accept_any(_QUALIFIERS):
        pass
    operands = []
    for piece in split_commas(instruction.text[cursor.start :]):
        if not piece.startswith(("align", "!")):
            type_ = (part := Cursor(piece)).type()
            value = canonical(part.token) if part.token[:1] == "%" else part.token
            operands.append(Parameter(type_, value=value))
    return operands


def _element(type_: Type) -> Type:
    return _element(type_.element) if isinstance(type_, Array | Vector) else opaque(type_)


def _pointers_from(parameter: str, body: list[tuple[Instruction, set[str]]]) -> set[str]:
    """The values that are the parameter, or are computed from it."""
    stack = {canonical(each.result) for each, _ in body if each.opcode == "alloca"}
    pointers, slots, known = {parameter}, set[str](), 0
    while known < (known := len(pointers) + len(slots)):
        for instruction, used in body:
            if instruction.opcode == "store" and used & pointers:
                value, place = (each.value for each in _operands(instruction)[:2])
                slots |= {place} & stack if value in pointers else set()
            elif used & (slots if instruction.opcode == "load" else pointers) and (
                instruction.opcode == "load" or instruction.opcode in _COPIES
            ):
                pointers.add(canonical(instruction.result))
    return pointers


class _Follower:
    def __init__(self, resolution: Resolution) -> None:
        self._resolution = resolution
        self._seen: set[tuple[InputModule, str, int]] = set()
        self.usage = Usage()

    def follow(self, unit: InputModule, name: str, index: int, depth: int = 0) -> None:
        symbol = unit.symbols[name]
        if is_shared(symbol):
            unit, symbol, _ = self._resolution.winners[name]
        is_function = symbol.shape.kind == "function" and symbol.is_definition
        if not is_function or depth > _DEEPEST_CALL or (unit, name, index) in self._seen:
            return
        self._seen.add((unit, name, index))
        function = Function(unit.module, name, unit.text_of(symbol), "", symbol.start)
        if index >= len(function.header.parameters):
            return
        name_values(function)
        body = [(each, set(uses(each))) for each in function.instructions()]
        pointers = _pointers_from(canonical(function.header.parameters[index].value), body)
        for instruction, used in body:
            if used & pointers and instruction.is_call:
                self._note_call(unit, instruction.call, pointers, depth)
            elif used & pointers:
                self._note_access(instruction, pointers)

    def _note_access(self, instruction: Instruction, pointers: set[str]) -> None:
        if instruction.opcode in ("load", "store"):
            accessed, place = _operands(instruction)[:2]
            if place.value in pointers:
                self.usage.elements.add(_element(accessed.type))
                self.usage.is_written |= instruction.opcode == "store"
        elif instruction.opcode == "getelementptr":
            self.usage.is_indexed |= any(o.value[:1] == "%" for o in _operands(instruction)[2:])
        elif instruction.opcode in ("atomicrmw", "cmpxchg"):
            self.usage.is_written |= uses(instruction)[0] in pointers

    def _note_call(self, unit: InputModule, call: Call, pointers: set[str], depth: int) -> None:
        def is_ours(value: str) -> bool:
            return value[:1] == "%" and canonical(value) in pointers

        if is_ours(call.callee):
            self.usage.calls.append(call)
        elif (callee := call.callee_name) is not None:
            for index, argument in enumerate(call.arguments):
                if is_ours(argument.value) and not argument.attributes.has("byval"):
                    self.usage.is_written |= index == 0 and callee.startswith(_WRITING_INTRINSICS)
                    self.follow(unit, callee, index, depth + 1)


def usage_of(resolution: Resolution, name: str, index: int) -> Usage:
    follower = _Follower(resolution)
    follower.follow(resolution.winners[name].unit, name, index)
    return follower.usage
