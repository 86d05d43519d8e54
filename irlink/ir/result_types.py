"""The type of the value that an instruction makes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .constant import Constant
from .syntax.calls import CALL_OPCODES
from .syntax.instructions import COMPARISONS, PADS, TOKEN, WITHOUT_RESULT, Operand, Operation
from .syntax.types import VOID, FunctionType, Integer, Pointer, Struct, Type, Vector

if TYPE_CHECKING:
    from .module import Module

_BOOLEAN = Integer(1)


def result_type(operation: Operation, module: Module) -> Type:
    opcode, written = operation.opcode, operation.type
    if opcode in WITHOUT_RESULT or opcode[0] == "#":
        return VOID
    types = [module.spelled_out(operand.type) for operand in operation.operands if operand.type]
    if written is not None:
        if opcode in CALL_OPCODES and isinstance(
            signature := module.spelled_out(written), FunctionType
        ):
            return signature.result
        if opcode == "alloca":
            return module.pointer_to(written, operation.address_space or 0)
        if opcode == "getelementptr":
            return _address_type(written, types, operation.operands, module)
        return written
    if opcode in PADS:
        return TOKEN
    if opcode in COMPARISONS:
        return _with_lanes(types[0], _BOOLEAN)
    match opcode:
        case "select" | "atomicrmw":
            return types[1]
        case "cmpxchg":
            return Struct((types[1], _BOOLEAN))
        case "extractelement":
            return _lane(types[0])
        case "shufflevector":
            return _with_lanes(types[2], _lane(types[0]))
        case "extractvalue":
            return module.layout.member(types[0], operation.indices)
    return types[0]


def _lane(type_: Type) -> Type:
    return type_.element if isinstance(type_, Vector) else type_


def _with_lanes(shape: Type, lane: Type) -> Type:
    return Vector(shape.count, lane, shape.scalable) if isinstance(shape, Vector) else lane


def _address_type(
    indexed: Type, types: list[Type], operands: tuple[Operand, ...], module: Module
) -> Type:
    result = module.spelled_out(_lane(types[0]))
    if isinstance(result, Pointer) and result.pointee is not None:
        path = [_field_number(index) for index in operands[2:]]
        result = Pointer(result.address_space, module.layout.member(indexed, path))
    return _with_lanes(next((t for t in types if isinstance(t, Vector)), result), result)


def _field_number(index: Operand) -> int:
    """Only a struct's index matters to the type, and that is a constant, alike in all lanes."""
    assert index.type
    constant = Constant(index.type, index.text)
    if isinstance(index.type, Vector) and index.text[0] not in "%@" and constant.operands:
        constant = Constant(index.type.element, str(constant.operands[0]))
    return constant.unsigned or 0
