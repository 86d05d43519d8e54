"""Small questions about types and instructions, and small edits, which both passes need."""

from __future__ import annotations

from collections.abc import Iterable

from irlink.analysis import call_attributes, calls_any, dependencies
from irlink.ir import (
    Array,
    Block,
    Instruction,
    Module,
    Pointer,
    Primitive,
    Struct,
    Type,
    Value,
    Vector,
)
from irlink.ir.entities import Symbol
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import global_named
from irlink.ir.syntax.instructions import BINARY_OPCODES, CAST_OPCODES, COMPARISONS
from irlink.ir.syntax.types import FLOAT_BITS
from irlink.ir.value import Local

_PURE_OPCODES = (
    BINARY_OPCODES
    | CAST_OPCODES
    | COMPARISONS
    | {"getelementptr", "select", "fneg", "shufflevector"}
    | {"extractvalue", "insertvalue", "extractelement", "insertelement"}
)


def scalar(type_: Type) -> Type:
    return type_.element if isinstance(type_, Vector) else type_


def is_floating(type_: Type) -> bool:
    """A floating-point type, or a vector of one."""
    element = scalar(type_)
    return isinstance(element, Primitive) and element.name in FLOAT_BITS


def holds_pointer(module: Module, type_: Type) -> bool:
    match module.resolve(type_):
        case Struct(fields):
            return any(holds_pointer(module, field) for field in fields)
        case Array(_, element) | Vector(_, element):
            return holds_pointer(module, element)
        case other:
            return isinstance(other, Pointer)


def gives_pointer(local: Local) -> bool:
    return holds_pointer(local.function.module, local.type)


def is_address(instruction: Instruction) -> bool:
    """Whether, given a pointer, it may give one into the same object."""
    return instruction.opcode in ("getelementptr", "bitcast", "addrspacecast", "phi", "select")


def is_pure(instruction: Instruction) -> bool:
    """Whether the result depends on the operands alone, so that it can be dropped or repeated."""
    if instruction.opcode != "call" or not instruction.has_result:
        return instruction.opcode in _PURE_OPCODES
    type_ = instruction.function_type
    # An intrinsic has its attributes even where the text does not spell them.
    is_arithmetic = type_.parameters and all(map(is_floating, (type_.result, *type_.parameters)))
    if is_arithmetic and calls_any(instruction, "llvm."):
        return True
    attributes = call_attributes(instruction)
    is_isolated = attributes.has("readnone") or attributes.value("memory") == "none"
    returns = attributes.has("nounwind") and attributes.has("willreturn")
    return is_isolated and returns and not attributes.has("convergent")


def symbol_at(module: Module, address: Value) -> Symbol | None:
    """The global that a constant is the address of, through any casts."""
    return module.symbols.get(global_named(str(address)) or "")


def names_global(value: Value) -> bool:
    return not isinstance(value, Local) and bool(lexer.referenced_names(str(value)))


def is_replaceable(symbol: Symbol) -> bool:
    return symbol.linkage in ("weak", "linkonce")


def instructions_in(blocks: Iterable[Block]) -> list[Instruction]:
    return [instruction for block in blocks for instruction in block.instructions]


def locals_used(instruction: Instruction) -> list[Local]:
    """The arguments and the results among its operands."""
    operands = instruction.operands
    return [used for used in operands if isinstance(used, Local) and not isinstance(used, Block)]


def forget_tail_calls(blocks: Iterable[Block]) -> None:
    for call in instructions_in(blocks):
        if call.is_call and "tail" in call.text and call.call.tail in ("tail", "musttail"):
            call.call = call.call._replace(tail="")


def remove_unused(candidates: Iterable[Instruction]) -> None:
    """Remove those of them that no other code needs."""
    removable = dict.fromkeys(candidates)
    used = [value for value in removable if any(user not in removable for user in value.users)]
    needed = set(dependencies(used, removable.__contains__))
    for instruction in removable:
        if instruction not in needed:
            instruction.remove()
