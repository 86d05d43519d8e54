"""Runs a function's integer arithmetic for one call's sizes, to see which addresses it would use.

This follows what an optimiser makes of a loop nest, which polynomials can't: vector loops, their
remainders and the tests that choose among them. A counted loop is run for its first turn and its
last, where an address has its extremes. The rehearsal ends at a branch that depends on the data, so
each access that it gives is sure to happen.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count

from irlink.analysis import Loop, calls_any, loops
from irlink.analysis.calls import callee_name
from irlink.analysis.constants import signed
from irlink.ir import Block, Constant, Function, Instruction, Integer, Pointer, Struct, Value
from irlink.ir.data_layout import Path, Unsized
from irlink.linker.resolution.bodies import Bodies

from .addresses import ORDERS

# Each object is given an address that is a multiple of this, so that no two overlap.
OBJECT_SPACING = 1 << 48
_FIRST_ALLOCATION = 1 << 62
_MOST_INSTRUCTIONS = 30_000
_DEEPEST_CALL = 8
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "smin": min,
    "smax": max,
    "shl": lambda left, right: left << (right & 127),
    "ashr": lambda left, right: left >> (right & 127),
    "sdiv": lambda left, right: abs(left) // abs(right) * (1 if left * right >= 0 else -1),
    "srem": lambda left, right: abs(left) % abs(right) * (1 if left >= 0 else -1),
}
_UNSIGNED_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "lshr": lambda left, right: left >> (right & 127),
    "udiv": operator.floordiv,
    "urem": operator.mod,
    "umin": min,
    "umax": max,
}
_KEEPING_THE_NUMBER = ("sext", "trunc", "bitcast", "ptrtoint", "ptrtoaddr", "inttoptr", "freeze")

# What is known of a value: a scalar is at the path (). Numbers are signed.
Fields = Mapping[Path, int]
Touch = tuple[int, int]  # an address, and a size in bytes


class _Undecided(Exception):
    """What happens next is not known."""


def _bits(value: Value) -> int:
    return value.type.bits if isinstance(value.type, Integer) else 64


def _wrapped(number: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def touches(bodies: Bodies, function: Function, values: Mapping[int, int]) -> Iterator[Touch]:
    """`values` has the parameters that are known, by index."""
    arguments: list[Fields] = [
        {(): values[each.index]} if each.index in values else {} for each in function.arguments
    ]
    with suppress(_Undecided, Unsized, ZeroDivisionError):
        yield from _Call(bodies, function, arguments, count(), 0).run()


class _Call:
    def __init__(
        self,
        bodies: Bodies,
        function: Function,
        arguments: Sequence[Fields],
        clock: Iterator[int],
        depth: int,
    ) -> None:
        self._bodies, self._function, self._clock, self._depth = bodies, function, clock, depth
        self._layout, self._loops = function.module.layout, loops(function)
        self._known: dict[Value, Fields] = dict(zip(function.arguments, arguments, strict=False))

    def run(self) -> Generator[Touch, None, Fields]:
        block = self._function.blocks[0]
        while True:
            for instruction in block.instructions:
                if (now := next(self._clock)) > _MOST_INSTRUCTIONS:
                    raise _Undecided
                if instruction.opcode == "ret":
                    return self._fields(instruction.operands[0]) if instruction.operands else {}
                if instruction.opcode != "phi":
                    self._known[instruction] = yield from self._step(instruction, now)
            source, block = block, self._successor(block.terminator)
            self._enter(block, source)

    def _fields(self, value: Value) -> Fields:
        if not isinstance(value, Constant):
            return self._known.get(value, {})
        if (number := 0 if value.text == "null" else signed(value)) is not None:
            return {(): number}
        return self._computed(value) if value.opcode else {}

    def _number(self, value: Value) -> int | None:
        return self._fields(value).get(())

    # Control flow

    def _successor(self, branch: Instruction) -> Block:
        successors = branch.block.successors
        if branch.opcode == "br" and len(successors) == 1:
            return successors[0]
        if branch.opcode != "br" or (outcome := self._number(branch.operands[0])) is None:
            raise _Undecided
        return successors[0 if outcome else 1]

    def _enter(self, block: Block, source: Block) -> None:
        incoming: dict[Value, Fields] = {
            phi: self._fields(next(value for value, edge in phi.incoming if edge is source))
            for phi in block.phis
        }
        loop = self._loops.innermost(block)
        if loop and loop.header is block and source in loop:
            steps = {phi: self._stride_of(phi, loop) for phi in block.phis}
            if (skipped := self._turns_to_skip(loop, steps)) > 0:
                for phi, step in steps.items():
                    start = incoming[phi].get(())
                    is_known = start is not None and step is not None
                    number = (start or 0) + (step or 0) * skipped
                    incoming[phi] = {(): _wrapped(number, _bits(phi))} if is_known else {}
        self._known |= incoming

    def _stride_of(self, phi: Instruction, loop: Loop) -> int | None:
        """What each turn adds to it, if that is always the same."""
        following, *others = (value for value, edge in phi.incoming if edge in loop)
        if others or _stepped_from(following, loop) is not phi:
            return None
        before, after = self._number(phi), self._number(following)
        return None if before is None or after is None else after - before

    def _turns_to_skip(self, loop: Loop, steps: Mapping[Instruction, int | None]) -> int:
        """Those between the turn that has just ended and the last."""
        if len(loop.exiting) != 1 or loop.exiting[0] not in (loop.header, *loop.latches):
            return 0
        branch = loop.exiting[0].terminator
        test = branch.operands[0]
        if not isinstance(test, Instruction) or test.opcode != "icmp":
            return 0
        tested, bound = test.operands
        if bound in loop:
            tested, bound = bound, tested
        counter = tested if tested in steps else _stepped_from(tested, loop)
        step = steps.get(counter) if isinstance(counter, Instruction) else None
        now, end = self._number(tested), self._number(bound)
        if not step or now is None or end is None or bound in loop:
            return 0
        # Short of the bound the test has the outcome that it just had, whatever its predicate.
        if test.predicate == "eq" and branch.operands[1] in loop:
            return 0
        if test.predicate == "ne" and branch.operands[1] not in loop:
            return 0
        turns = -((now - end) // step)
        return turns - 1 if loop.exiting[0] in loop.latches else turns - 2

    # Values

    def _step(self, instruction: Instruction, now: int) -> Generator[Touch, None, Fields]:
        opcode = instruction.opcode
        if opcode in ("load", "store", "atomicrmw"):
            moved = instruction.value if opcode == "store" else instruction
            yield from self._touch(instruction.pointer, self._layout.store_size(moved.type))
        elif calls_any(instruction, "llvm.memcpy.", "llvm.memmove.", "llvm.memset."):
            *addresses, size = instruction.arguments[:3]
            for address in addresses:
                yield from self._touch(address, self._number(size))
        elif instruction.is_call and (callee := self._bodies.called_by(instruction)):
            if self._depth == _DEEPEST_CALL:
                raise _Undecided
            given = [self._fields(argument) for argument in instruction.arguments]
            return (
                yield from _Call(self._bodies, callee, given, self._clock, self._depth + 1).run()
            )
        elif opcode == "alloca" or calls_any(instruction, "malloc", "aligned_alloc"):
            return {(): _wrapped(_FIRST_ALLOCATION + now * OBJECT_SPACING, 64)}
        elif instruction.has_result:
            return self._computed(instruction)
        return {}

    def _touch(self, pointer: Value, size: int | None) -> Iterator[Touch]:
        address = self._number(pointer) if isinstance(pointer.type, Pointer) else None
        if address is not None and size:
            yield address, size

    def _computed(self, value: Instruction | Constant) -> Fields:
        opcode, operands = value.opcode, value.operands
        if opcode == "select":
            outcome = self._number(operands[0])
            return {} if outcome is None else self._fields(operands[1 if outcome else 2])
        if isinstance(value, Instruction) and opcode == "insertvalue":
            at, (whole, part) = tuple(value.indices), map(self._fields, operands)
            kept = {path: field for path, field in whole.items() if path[: len(at)] != at}
            return kept | {at + path: field for path, field in part.items()}
        if isinstance(value, Instruction) and opcode == "extractvalue":
            at, whole = tuple(value.indices), self._fields(operands[0])
            return {path[len(at) :]: f for path, f in whole.items() if path[: len(at)] == at}
        number = self._scalar(value) if isinstance(value.type, Integer | Pointer) else None
        return {} if number is None else {(): _wrapped(number, _bits(value))}

    def _scalar(self, value: Instruction | Constant) -> int | None:
        opcode, operands = value.opcode, value.operands
        if isinstance(value, Instruction) and value.is_call:
            is_intrinsic = (name := callee_name(value)).startswith("llvm.")
            opcode, operands = name.split(".")[1] if is_intrinsic else "", value.arguments
        numbers = [number for number in map(self._number, operands) if number is not None]
        if not numbers or len(numbers) < len(operands):
            return None
        unsigned = [number % (1 << _bits(operands[0])) for number in numbers]
        if opcode in _KEEPING_THE_NUMBER:
            return numbers[0]
        if opcode == "zext":
            return unsigned[0]
        if opcode == "getelementptr":
            return numbers[0] + self._offset(value, numbers[1:])
        if opcode == "icmp" and isinstance(value, Instruction):
            compared = unsigned if value.predicate.startswith("u") else numbers
            return int(ORDERS[value.predicate[-2:]](*compared))
        if opcode in _ARITHMETIC:
            return _ARITHMETIC[opcode](*numbers)
        return _UNSIGNED_ARITHMETIC[opcode](*unsigned) if opcode in _UNSIGNED_ARITHMETIC else None

    def _offset(self, address: Instruction | Constant, indices: list[int]) -> int:
        type_, offset = address.element_type, 0
        assert type_
        for position, index in enumerate(indices):
            if position and isinstance(self._layout.resolve(type_), Struct):
                offset += self._layout.offset(type_, [index])
                type_ = self._layout.member(type_, [index])
            else:
                type_ = self._layout.member(type_, [0]) if position else type_
                offset += index * self._layout.size(type_)
        return offset


def _stepped_from(value: Value, loop: Loop) -> Value | None:
    """The value to which this one adds something that the loop does not change."""
    if not isinstance(value, Instruction) or value.opcode not in ("add", "getelementptr"):
        return None
    varying = [operand for operand in value.operands if operand in loop]
    is_base = value.opcode == "add" or varying == [value.operands[0]]
    return varying[0] if len(varying) == 1 and is_base else None
