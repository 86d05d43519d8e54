"""What a function's values are, what they depend on, and which of them nothing needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from irlink.ir import values
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import Cursor, split_commas, starts_type, typed_value
from irlink.ir.syntax.operations import BINARY_OPCODES, CAST_OPCODES, Operation
from irlink.ir.syntax.types import (
    FLOAT_BITS,
    Array,
    Integer,
    Pointer,
    Primitive,
    Struct,
    Type,
    Vector,
)

_REMEMBERED = 1 << 16
_PURE_OPCODES = (
    BINARY_OPCODES
    | CAST_OPCODES
    | {"getelementptr", "icmp", "fcmp", "select", "fneg", "shufflevector"}
    | {"extractvalue", "insertvalue", "extractelement", "insertelement"}
)


_canonical = lru_cache(_REMEMBERED)(values.canonical)


@lru_cache(_REMEMBERED)
def _mentions(text: str) -> tuple[frozenset[str], tuple[str, ...]]:
    names = [each for each, _ in lexer.references(text, "%")]
    return frozenset(names), tuple(lexer.spell("%", each) for each in names)


def uses(instruction: Instruction) -> Sequence[str]:
    """`values.uses`, remembered: analyses ask about the same instruction many times."""
    names, spelled = _mentions(instruction.text[len(instruction.result) :])
    types = instruction.function.module.types
    return values.uses(instruction) if types and not types.keys().isdisjoint(names) else spelled


def name(instruction: Instruction) -> str:
    """The result, spelled as `values.uses` spells it; "" if the text names none."""
    return instruction.result and _canonical(instruction.result)


def definitions(instructions: Iterable[Instruction]) -> dict[str, Instruction]:
    return {name(each): each for each in instructions if each.result}


def operation(instruction: Instruction) -> Operation:
    """The operands of an instruction whose opcode `Operation` knows."""
    found = Operation.parse(instruction.text)
    assert found, instruction
    return found


def calls_any(instruction: Instruction, *prefixes: str) -> bool:
    """Whether it calls a function whose name starts with one of these."""
    if not (instruction.is_call and any(prefix in instruction.text for prefix in prefixes)):
        return False
    return (instruction.call.callee_name or "").startswith(prefixes)


def is_debug(instruction: Instruction) -> bool:
    return instruction.is_debug_record or calls_any(instruction, "llvm.dbg.")


def call_attributes(instruction: Instruction) -> Attributes:
    """The function attributes of the callee, then those of the call, which count for more."""
    module, call = instruction.function.module, instruction.call
    callee = module.function(call.callee_name)
    return Attributes((*(callee.attributes if callee else ()), *module.expand(call.attributes)))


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


def is_address(instruction: Instruction) -> bool:
    """Whether, given a pointer, it may give one into the same object."""
    return instruction.opcode in ("getelementptr", "bitcast", "addrspacecast", "phi", "select")


def is_pure(instruction: Instruction) -> bool:
    """Whether the result depends on the operands alone, so that it can be dropped or repeated."""
    if instruction.opcode != "call" or not instruction.result:
        return instruction.opcode in _PURE_OPCODES
    type_ = instruction.call.function_type
    # An intrinsic has its attributes even where the text does not spell them.
    is_arithmetic = type_.parameters and all(map(is_floating, (type_.result, *type_.parameters)))
    if is_arithmetic and calls_any(instruction, "llvm."):
        return True
    attributes = call_attributes(instruction)
    is_isolated = attributes.has("readnone") or attributes.value("memory") == "none"
    returns = attributes.has("nounwind") and attributes.has("willreturn")
    return is_isolated and returns and not attributes.has("convergent")


class Users:
    """Who uses each value, among some instructions as they are now."""

    def __init__(self, instructions: Iterable[Instruction]) -> None:
        self._users: dict[str, list[Instruction]] = {}
        for each in instructions:
            for used in () if is_debug(each) else uses(each):
                self._users.setdefault(used, []).append(each)

    def of(self, locals_: Iterable[str]) -> set[Instruction]:
        return {user for value in locals_ for user in self._users.get(value, ())}

    def dependents(
        self, seeds: Iterable[str], through: Callable[[Instruction], bool] = lambda _: True
    ) -> set[str]:
        """The seeds and the values that are computed from them, by operands alone."""
        found = set(seeds)
        fresh = found
        while fresh:
            fresh = {name(each) for each in self.of(fresh) if each.result and through(each)} - found
            found |= fresh
        return found


def dependents(instructions: Iterable[Instruction], seeds: Iterable[str]) -> set[str]:
    return Users(instructions).dependents(seeds)


def dependencies(roots: Iterable[str], among: dict[str, Instruction]) -> list[Instruction]:
    """Those of `among` that compute the roots, each after its operands."""
    ordered, seen = [], set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            ordered.append(among[value])
        elif value in among and value not in seen:
            seen.add(value)
            pending += [(value, True), *((used, False) for used in uses(among[value]))]
    return ordered


def used_by(instructions: Iterable[Instruction]) -> list[str]:
    """The locals that real code uses, in the order of first use. Debug info needs nothing."""
    used = (uses(each) for each in instructions if not is_debug(each))
    return list(dict.fromkeys(value for operands in used for value in operands))


def remove_unused(function: Function, is_removable: Callable[[Instruction], bool]) -> None:
    instructions = function.instructions()
    removable = definitions(each for each in instructions if each.result and is_removable(each))
    needed = used_by(each for each in instructions if name(each) not in removable)
    doomed = set(removable.values()).difference(dependencies(needed, removable))
    for block in function.blocks:
        block.instructions[:] = [each for each in block.instructions if each not in doomed]


def forget_lost_values(function: Function) -> None:
    """Have debug info say that it does not know the values that the function no longer has."""
    known = values.local_names(function)
    for each in filter(is_debug, function.instructions()):
        if lost := set(uses(each)) - known:
            values.replace_uses(each, dict.fromkeys(lost, "undef"))


def _member(module: Module, type_: Type, index: int | str) -> Type:
    aggregate = module.resolve(type_)
    if isinstance(aggregate, Struct):
        return aggregate.fields[int(index)]
    assert isinstance(aggregate, (Array, Vector))
    return aggregate.element


def _address_type(module: Module, address: Operation) -> Type:
    pointer, pointee = scalar(address.operands[0].type), address.type
    assert isinstance(pointer, Pointer)
    for index in address.operands[2:] if pointer.pointee else ():
        pointee = _member(module, pointee, index.value)
    result = module.pointer_to(pointee, pointer.address_space)
    vectors = (each.type for each in address.operands if isinstance(each.type, Vector))
    return next((vector.map(lambda _: result) for vector in vectors), result)


def result_type(instruction: Instruction) -> Type:
    module, opcode = instruction.function.module, instruction.opcode
    if instruction.is_call:
        return instruction.call.function_type.result
    first, *others = split_commas(instruction.text[len(instruction.result) :])
    if known := Operation.parse(instruction.text):
        if opcode == "getelementptr":
            return _address_type(module, known)
        if opcode == "alloca":
            spaces = (Cursor(piece).address_space() for piece in others)
            return module.pointer_to(known.type, next(filter(None, spaces), 0))
        type_ = known.type
        for index in known.indices if opcode == "extractvalue" else ():
            type_ = _member(module, type_, index)
        return type_
    cursor = Cursor(first)
    while cursor.token and not starts_type(cursor.token):
        cursor.next()
    type_ = cursor.type() if cursor.token else Primitive("token")
    match opcode:
        case "icmp" | "fcmp":
            return type_.map(lambda _: Integer(1)) if isinstance(type_, Vector) else Integer(1)
        case "extractelement":
            return scalar(type_)
        case "shufflevector":
            return typed_value(others[1])[0].map(lambda _: scalar(type_))
        case "atomicrmw" | "va_arg":
            return Cursor(others[0]).type()
        case "cmpxchg":
            return Struct((Cursor(others[0]).type(), Integer(1)))
        case "catchswitch" | "catchpad" | "cleanuppad":
            return Primitive("token")
    return type_
