"""Groups pointers that may stand for each other, and finds the one type that a group points at.

A wrong guess here costs only a cast: each rewrite that follows from it is exact by itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from irlink.analysis.calls import callee_name, direct_callee
from irlink.analysis.constants import signed
from irlink.ir import (
    PTR,
    Constant,
    Function,
    Instruction,
    Integer,
    Module,
    Pointer,
    Primitive,
    Struct,
    Type,
    Value,
)

COPIES = ("llvm.memcpy.", "llvm.memmove.")
FILLS = ("llvm.memset.",)
_LARGEST_ELEMENT, _DEEPEST = 16, 5
_HAND_ON = frozenset(("getelementptr", "bitcast", "phi", "select", "freeze", "icmp"))


class Offset(NamedTuple):
    """The bytes by which a `getelementptr` moves."""

    constant: int
    scaled: list[tuple[Value, int]]


def offset_of(address: Instruction) -> Offset:
    module, type_ = address.function.module, address.element_type
    assert type_
    constant, scaled = 0, []
    for depth, index in enumerate(address.operands[1:]):
        number = signed(index)
        if depth and isinstance(module.resolve(type_), Struct):
            constant += module.layout.offset(type_, [number or 0])
            type_ = module.layout.member(type_, [number or 0])
            continue
        type_ = module.layout.member(type_, [0]) if depth else type_
        if number is None:
            scaled.append((index, module.layout.size(type_)))
        else:
            constant += number * module.layout.size(type_)
    return Offset(constant, scaled)


def known_factor(number: Value, around: tuple[Value, ...] = ()) -> int:
    """A power of two, up to 16, that divides an integer. `around` are the users on the way here."""
    if (constant := signed(number)) is not None:
        return math.gcd(constant, _LARGEST_ELEMENT)
    if number in around:  # a loop keeps any factor that its start and its step have
        return _LARGEST_ELEMENT
    if not isinstance(number, Instruction) or len(around) == _DEEPEST:
        return 1
    opcode, operands = number.opcode, list(number.operands)
    if opcode in ("phi", "select"):
        operands = operands[::2] if opcode == "phi" else operands[1:]
    factors = (known_factor(operand, (*around, number)) for operand in operands)
    if opcode in ("add", "sub", "or", "xor", "phi", "select", "zext", "sext"):
        return min(factors)
    if opcode in ("and", "mul"):
        return max(factors)
    if opcode == "shl" and (shift := signed(operands[1]) or 0) >= 0:
        return min(next(factors) << min(shift, 4), _LARGEST_ELEMENT)
    return 1


def is_pointer(value: Value) -> bool:
    return isinstance(value.type, Pointer)


class Region:
    def __init__(self) -> None:
        self.merged_into: Region | None = None
        self.members: list[Value] = []
        self.accesses: list[Instruction] = []
        self.returned_by: list[Function] = []
        self.is_opaque = False  # something is done with it that says nothing of its type
        self.held: Region | None = None  # the pointers that are stored in it

    @property
    def current(self) -> Region:
        region = self
        while region.merged_into:
            region = region.merged_into
        return region


class Regions:
    def __init__(self, module: Module, functions: list[Function]) -> None:
        self._module, self._functions = module, set(functions)
        self._of: dict[Value, Region] = {}
        self._results: dict[Function, Region] = {}
        for instruction in chain.from_iterable(f.instructions() for f in functions):
            if not instruction.is_debug:
                self._read(instruction)

    def __iter__(self) -> Iterator[Region]:
        return iter(dict.fromkeys(region.current for region in self._of.values()))

    def of(self, pointer: Value) -> Region:
        while isinstance(pointer, Constant) and pointer.opcode in ("getelementptr", "bitcast"):
            pointer = pointer.operands[0]
        if isinstance(pointer, Constant):
            region = Region()
            region.is_opaque = bool(pointer.opcode)
            return region
        if pointer not in self._of:
            self._of[pointer] = region = Region()
            region.members.append(pointer)
            region.is_opaque = (
                not isinstance(pointer.type, Pointer) or pointer.type.address_space > 0
            )
        return self._of[pointer].current

    def _result(self, function: Function) -> Region:
        if function not in self._results:
            self._results[function] = Region()
            self._results[function].returned_by.append(function)
        return self._results[function].current

    def _join(self, first: Region, second: Region) -> None:
        pairs = [(first, second)]
        for pair in pairs:  # the list grows as it is read
            small, large = sorted((each.current for each in pair), key=lambda r: len(r.members))
            if small is large:
                continue
            small.merged_into = large
            large.members += small.members
            large.accesses += small.accesses
            large.returned_by += small.returned_by
            large.is_opaque |= small.is_opaque
            if small.held and large.held:
                pairs.append((small.held, large.held))
            large.held = large.held or small.held

    def _read(self, instruction: Instruction) -> None:
        opcode = instruction.opcode
        operands = instruction.arguments if instruction.is_call else instruction.operands
        pointers = list(filter(is_pointer, [*operands, instruction]))
        callee = direct_callee(instruction) if instruction.is_call else None
        name = callee_name(instruction) if instruction.is_call else ""
        if opcode in ("load", "store") and "atomic" not in instruction.flags:
            self.of(instruction.pointer).accesses.append(instruction)
            if is_pointer(value := instruction if opcode == "load" else instruction.value):
                region = self.of(instruction.pointer)
                region.held = region.held or Region()
                self._join(region.held, self.of(value))
        elif opcode == "alloca" or name.startswith(FILLS):
            self.of(pointers[0])
        elif name.startswith(COPIES) or (opcode in _HAND_ON and len(pointers) > 1):
            for other in pointers[1:]:
                self._join(self.of(pointers[0]), self.of(other))
        elif opcode == "ret" and pointers:
            self._join(self._result(instruction.function), self.of(pointers[0]))
        elif callee in self._functions and len(callee.arguments) == len(operands):
            for parameter, argument in zip(callee.arguments, operands, strict=True):
                if is_pointer(parameter):
                    self._join(self.of(parameter), self.of(argument))
            if is_pointer(instruction):
                self._join(self._result(callee), self.of(instruction))
        else:
            for pointer in pointers:
                self.of(pointer).is_opaque = True

    def element(self, region: Region) -> Type | None:
        """The type of all its accesses or, if they are integers of several sizes, the least."""
        values = (each if each.opcode == "load" else each.value for each in region.accesses)
        types = {PTR if is_pointer(value) else value.type for value in values}
        if region.is_opaque or not all(isinstance(t, (Integer, Primitive, Pointer)) for t in types):
            return None
        if len(types) == 1:
            return types.pop()
        widths = [type_.bits if isinstance(type_, Integer) else 0 for type_ in types]
        if widths and all(width in (8, 16, 32, 64, 128) for width in widths):
            return None if self._module.datalayout.startswith("E") else Integer(min(widths))
        return None
