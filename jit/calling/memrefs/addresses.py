"""The address of each load and store, as a polynomial in a function's parameters and loop counters.

LLVM's IR does not have a memref's type. What is static in it, a size or a stride, shows only as a
constant in these polynomials, where a dynamic one is a parameter.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from irlink.analysis import Loop, calls_any, dominators, loops
from irlink.analysis.constants import signed
from irlink.ir import Block, Constant, Function, Instruction, Integer, Struct, Value
from irlink.ir.data_layout import Path, Unsized
from irlink.linker.resolution.bodies import Bodies

from .polynomials import Polynomial, constant, plus, times, unknown, value_of

_MOST_INSTRUCTIONS = 50_000
_DEEPEST_CALL = 8
_MOST_TERMS = 64
ORDERS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
# A scalar is at the path (), and an aggregate has those of its fields of which anything is known.
Fields = Mapping[Path, Polynomial]


class Counter(NamedTuple):
    """It takes the values of `range(0, end, step)`."""

    end: Polynomial
    step: int

    def range(self, values: Mapping[int, int]) -> range | None:
        end = value_of(self.end, values)
        return None if end is None else range(0, end, self.step)


class Condition(NamedTuple):
    left: Polynomial
    predicate: str
    right: Polynomial
    outcome: bool

    def must_hold(self, values: Mapping[int, int]) -> bool:
        left, right = value_of(self.left, values), value_of(self.right, values)
        if left is None or right is None:
            return False
        if self.predicate.startswith("u"):
            left, right = left % 2**64, right % 2**64
        return bool(ORDERS[self.predicate[-2:]](left, right)) == self.outcome


# What must hold for a block to run, for each value of each counter. None if that is not known.
Guards = tuple[Condition | Counter, ...] | None


class Access(NamedTuple):
    instruction: Instruction
    address: Polynomial
    size: Polynomial  # in bytes
    guards: Guards


class Addresses:
    """The unknown `i` is the parameter `i`. It follows calls, and gives up on a long function."""

    def __init__(self, bodies: Bodies, function: Function) -> None:
        self.accesses: list[Access] = []
        self.counters: dict[int, Counter] = {}
        self.is_complete = True
        self._bodies = bodies
        self._numbers = count(len(function.arguments))
        self._budget = _MOST_INSTRUCTIONS
        parameters: list[Fields] = [
            {(): unknown(index)} for index in range(len(function.arguments))
        ]
        _Walk(self, function, parameters, 0).run(())

    def new_unknown(self) -> Polynomial:
        return unknown(next(self._numbers))


class _Walk:
    """Through one call of one function."""

    def __init__(
        self, found: Addresses, function: Function, arguments: Sequence[Fields], depth: int
    ) -> None:
        self._found, self._function, self._depth = found, function, depth
        self._layout = function.module.layout
        self._known: dict[Value, Fields] = dict(zip(function.arguments, arguments, strict=False))
        self._loops, self._tree = loops(function), dominators(function)
        self._counters: dict[Loop, Counter] = {}

    def run(self, on_entry: Guards) -> Fields:
        """Gives the result."""
        guards: dict[Block, Guards] = {}
        results: list[Fields] = []
        for block in self._tree:
            parent = self._tree.parent(block)
            guards[block] = self._guards(block, parent, guards[parent]) if parent else on_entry
            loop = self._loops.innermost(block)
            if loop and loop.header is block:
                guards[block] = self._enter(loop, guards[block])
            for instruction in block.instructions:
                self._found._budget -= 1
                if self._found._budget < 0:
                    self._found.is_complete = False
                    return {}
                if instruction.opcode == "ret":
                    results += map(self._fields, instruction.operands)
                elif instruction not in self._known:
                    self._step(instruction, guards[block])
        return results[0] if len(results) == 1 else {}

    def _fields(self, value: Value) -> Fields:
        if (number := signed(value)) is not None:
            return {(): constant(number)}
        if isinstance(value, Constant) and value.text == "null":
            return {(): constant(0)}
        if isinstance(value, Constant) and value.opcode in ("ptrtoint", "getelementptr"):
            return self._computed(value)  # as MLIR writes the size of a type
        return self._known.get(value, {})

    def _scalar(self, value: Value) -> Polynomial:
        if () not in (fields := self._fields(value)):
            fields = self._known[value] = {(): self._found.new_unknown()}
        return fields[()]

    # Control flow

    def _guards(self, block: Block, parent: Block, outer: Guards) -> Guards:
        branch, loop = parent.terminator, self._loops.innermost(parent)
        if outer is None or len(parent.successors) == 1:
            return outer
        if loop in self._counters and parent in loop.exiting:
            counter = self._counters[loop]
            if block in loop:
                return (*outer, counter)
            return tuple(guard for guard in outer if guard is not counter)
        entering = [each for each in block.predecessors if not self._tree.dominates(block, each)]
        if entering != [parent]:  # the branches have met again, if all of them lead here
            return outer if self._all_lead_to(block, parent) else None
        test = branch.operands[0]
        if branch.opcode != "br" or not isinstance(test, Instruction) or test.opcode != "icmp":
            return None
        left, right = map(self._scalar, test.operands)
        return (*outer, Condition(left, str(test.predicate), right, branch.operands[1] is block))

    def _all_lead_to(self, block: Block, parent: Block) -> bool:
        seen, pending = {block}, list(parent.successors)
        while pending and len(seen) < _MOST_TERMS:
            if (step := pending.pop()) not in seen:
                if not step.successors or not self._tree.dominates(parent, step) or step is parent:
                    return False
                seen.add(step)
                pending += step.successors
        return not pending

    def _enter(self, loop: Loop, outer: Guards) -> Guards:
        """Find the loop's counter. Gives the guards of its header."""
        exits = loop.exiting
        if len(exits) != 1 or len(loop.latches) != 1 or exits[0].terminator.opcode != "br":
            return None
        test, on_true, _ = exits[0].terminator.operands
        is_test_last = exits[0] is loop.latches[0]
        if not isinstance(test, Instruction) or test.opcode != "icmp" or test.operands[1] in loop:
            return None
        stays_while = {("lt", True), ("ne", True), ("eq", False), ("ge", False)}
        if (str(test.predicate)[-2:], on_true in loop) not in stays_while:
            return None
        for phi in loop.header.instructions:
            if phi.opcode != "phi" or len(phi.operands) != 4:
                break
            start, following = phi.operands[::2]
            if phi.operands[1] in loop:
                start, following = following, start
            if not isinstance(following, Instruction) or following.opcode != "add":
                continue
            step = signed(following.operands[1]) if following.operands[0] is phi else None
            is_tested = test.operands[0] is phi or (is_test_last and test.operands[0] is following)
            if step and step > 0 and is_tested and (is_test_last or exits[0] is loop.header):
                end = self._scalar(test.operands[1])
                if is_test_last and test.operands[0] is phi:  # it is tested before it is stepped
                    end = plus(end, constant(step))
                # Counted from its start, a tile's loop does not depend on the loop around it.
                counter = Counter(plus(end, self._scalar(start), -1), step)
                ((number,),) = turns = self._found.new_unknown()
                self._known[phi] = {(): plus(self._scalar(start), turns)}
                self._found.counters[number] = self._counters[loop] = counter
                return (*outer, counter) if is_test_last and outer is not None else outer
        return None

    # Values

    def _step(self, instruction: Instruction, guards: Guards) -> None:
        def note(address: Value, size: Polynomial) -> None:
            self._found.accesses.append(Access(instruction, self._scalar(address), size, guards))

        try:
            if instruction.opcode in ("load", "store", "atomicrmw"):
                moved = instruction.value if instruction.opcode == "store" else instruction
                note(instruction.pointer, constant(self._layout.store_size(moved.type)))
            elif calls_any(instruction, "llvm.memcpy.", "llvm.memmove.", "llvm.memset."):
                target, source, size = instruction.arguments[:3]
                for address in (target,) if source.type == Integer(8) else (target, source):
                    note(address, self._scalar(size))
            elif instruction.is_call:
                self._call(instruction, guards)
            elif instruction.has_result:
                self._known[instruction] = self._computed(instruction)
        except Unsized:
            self._found.is_complete = False

    def _call(self, call: Instruction, guards: Guards) -> None:
        if (callee := self._found._bodies.called_by(call)) is None:
            return
        if self._depth == _DEEPEST_CALL:
            self._found.is_complete = False
            return
        arguments = [self._fields(argument) for argument in call.arguments]
        self._known[call] = _Walk(self._found, callee, arguments, self._depth + 1).run(guards)

    def _computed(self, value: Instruction | Constant) -> Fields:
        opcode, operands = value.opcode, value.operands
        if opcode in ("bitcast", "addrspacecast", "ptrtoint", "freeze"):
            return self._fields(operands[0])
        if isinstance(value, Instruction) and opcode == "insertvalue":
            whole, part = map(self._fields, operands)
            at = tuple(value.indices)
            kept = {path: field for path, field in whole.items() if path[: len(at)] != at}
            return kept | {at + path: field for path, field in part.items()}
        if isinstance(value, Instruction) and opcode == "extractvalue":
            at, whole = tuple(value.indices), self._fields(operands[0])
            return {path[len(at) :]: f for path, f in whole.items() if path[: len(at)] == at}
        result = self._arithmetic(value)
        return {} if result is None or len(result) > _MOST_TERMS else {(): result}

    def _arithmetic(self, value: Instruction | Constant) -> Polynomial | None:
        opcode = value.opcode
        if opcode == "getelementptr":
            address = self._scalar(value.operands[0])
            for index, size in self._strides(value):
                address = plus(address, index, size)
            return address
        if opcode not in ("add", "sub", "mul", "shl", "or") or value.type != Integer(64):
            return None
        left, right = map(self._scalar, value.operands)
        if opcode == "mul":
            return times(left, right)
        if opcode == "shl":
            bits = signed(value.operands[1])
            return times(left, constant(1 << bits)) if bits is not None and 0 <= bits < 64 else None
        if opcode == "or" and "disjoint" not in value.flags:
            return None
        return plus(left, right, -1 if opcode == "sub" else 1)

    def _strides(self, address: Instruction | Constant) -> Iterator[tuple[Polynomial, int]]:
        """Each index of a `getelementptr`, and the bytes that it stands for."""
        type_ = address.element_type
        assert type_
        for position, index in enumerate(address.operands[1:]):
            if position and isinstance(self._layout.resolve(type_), Struct):
                field = signed(index) or 0
                yield constant(1), self._layout.offset(type_, [field])
                type_ = self._layout.member(type_, [field])
            else:
                type_ = self._layout.member(type_, [0]) if position else type_
                yield self._scalar(index), self._layout.size(type_)
