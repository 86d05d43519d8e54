"""Where each pointer in a function may come from, and what is done through it.

A *node* is a pointer: a value, or one field of an aggregate value. Casts, address arithmetic,
`phi`, `select`, `insertvalue`, `extractvalue`, and the stack slots in which unoptimised code keeps
its variables, are edges between nodes. Following the edges back from a node gives its *origins*:
parameters, allocas, globals, and results of loads and calls. Any use that is not understood lets
the pointer escape, after which all unknown code may read and write through it.

A call stands for the accesses of its callee, in terms of the caller's nodes. None of this depends
on the order of instructions; `Flow.may_precede` answers questions of order.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from irlink.ir import values
from irlink.ir.block import Block
from irlink.ir.data_layout import TypeLayout
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.operations import Operand, Operation, Path, standard
from irlink.ir.syntax.types import Pointer, Type, Vector

POINTER_CASTS = ("bitcast", "addrspacecast")
_INERT_CALLS = ("llvm.dbg.", "llvm.assume", "llvm.experimental.noalias.scope.decl")
_TOUCH_MEMORY = frozenset(
    "load store atomicrmw cmpxchg fence va_arg catchpad cleanuppad catchret".split()  # noqa: SIM905
)


class Use(enum.Flag):
    READ = enum.auto()
    WRITE = enum.auto()
    ESCAPE = enum.auto()  # which includes being freed
    ANY = READ | WRITE | ESCAPE


class Node(NamedTuple):
    value: str
    path: Path = ()


# Stands for all the memory that is reached through pointers of unknown origin.
ELSEWHERE = Node("")


class Access(NamedTuple):
    instruction: Instruction
    node: Node
    use: Use
    argument: int | None = None  # in a call, the position of the argument that holds the node


# What a function does to what its caller can see. A key is a global's node, `ELSEWHERE`, or a
# parameter's position with the path of a pointer in it.
Effects = dict[Node | tuple[int, Path], Use]


def constant_node(operand: Operand, path: Path) -> Node:
    """The node of a value, looking into constant aggregates and through constant expressions."""
    while operand.value[0] not in "%@":
        if path and (element := operand.element(path[0])):
            operand, path = element, path[1:]
            continue
        operation = Operation.parse(operand.value)
        if operation is None or operation.opcode not in ("getelementptr", *POINTER_CASTS):
            break
        operand = operation.operands[0]
    return Node(operand.value, path)


class Flow:
    """`function` must have a name for every value and block, and must not change afterwards."""

    def __init__(
        self, function: Function, shapes: TypeLayout, effects_of: Callable[[Call], Effects]
    ) -> None:
        self.function, self.shapes, self._effects_of = function, shapes, effects_of
        self.parameters = {standard(p.value): i for i, p in enumerate(function.header.parameters)}
        self.definitions: dict[str, Instruction] = {}
        self.operations: dict[Instruction, Operation] = {}
        self.calls: dict[Instruction, Call] = {}
        self.positions: dict[Instruction, int] = {}
        for instruction in function.instructions():
            if instruction.is_debug_record or instruction.opcode == "uselistorder":
                continue
            if instruction.is_call:
                if (call := instruction.call).callee[1:].startswith(_INERT_CALLS):
                    continue
                self.calls[instruction] = call
            elif operation := Operation.parse(instruction.text):
                self.operations[instruction] = operation
            self.positions[instruction] = len(self.positions)
            if instruction.result:
                self.definitions[standard(instruction.result)] = instruction

        self.slots = self._find_slots()
        self._sources: defaultdict[Node, list[Node]] = defaultdict(list)
        self._origins: dict[Node, frozenset[Node]] = {}
        self._strays: set[Node] = set()
        self._ancestors: dict[Block, set[Block]] = {}
        self._pointer_paths: defaultdict[str, set[Path]] = defaultdict(lambda: {()})
        for value, index in self.parameters.items():
            self._pointer_paths[value].update(self._paths(function.header.parameters[index].type))
        opaque = [each for each in self.positions if not self._connect(each)]
        self.accesses = {each: list(self._accesses_of(each)) for each in opaque}

    def operation(self, value: str) -> Operation | None:
        """The operation that defines a local value."""
        instruction = self.definitions.get(value)
        return self.operations.get(instruction) if instruction else None

    def _find_slots(self) -> dict[str, list[Operand]]:
        """The allocas that are only loaded and stored whole, with what is stored in each."""
        types = {
            standard(instruction.result): operation.type
            for instruction, operation in self.operations.items()
            if operation.opcode == "alloca" and self.shapes.fields(operation.type) is not None
        }
        slots: dict[str, list[Operand]] = {name: [] for name in types}
        for instruction in self.positions if slots else ():
            operation, call = self.operations.get(instruction), self.calls.get(instruction)
            if call and call.callee.startswith("@llvm.lifetime."):
                continue
            if operation and operation.opcode in ("load", "store") and not operation.is_ordered:
                *stored, (_, address) = operation.operands
                if address in slots and operation.type == types[address]:
                    slots[address] += stored
                    address = ""
                used = [address, *(operand.value for operand in stored)]
            else:
                used = values.uses(instruction)
            for value in used:
                slots.pop(value, None)
        return slots

    def _paths(self, type_: Type) -> list[Path]:
        fields = self.shapes.fields(type_) or {}
        return [path for path, field in fields.items() if isinstance(field, Pointer)]

    def _edge(self, target: Node, source: Operand, path: Path) -> None:
        self._sources[target].append(constant_node(source, path))
        self._pointer_paths[target.value].add(target.path)
        if source.value.count("getelementptr") > source.value.count("getelementptr inbounds"):
            self._strays.add(target)

    def _connect(self, instruction: Instruction) -> bool:
        """Add the edges of an instruction. True if it does no more with pointers than that."""
        operation = self.operations.get(instruction)
        if operation is None:
            return instruction.opcode in ("icmp", "br")
        opcode, type_, operands, indices, _, is_ordered, *_ = operation
        result = standard(instruction.result or "%_")
        if opcode in ("load", "store"):
            if (slot := operands[-1].value) in self.slots and not is_ordered:
                for path in self._paths(type_):
                    if opcode == "load":
                        self._edge(Node(result, path), Operand(type_, slot + "*"), path)
                    else:
                        self._edge(Node(slot + "*", path), operands[0], path)
            return False
        if opcode == "getelementptr" or opcode in POINTER_CASTS:
            types = [type_ if opcode in POINTER_CASTS else None, *(each.type for each in operands)]
            if any(isinstance(each, Vector) for each in types):
                return False
            self._edge(Node(result), operands[0], ())
            if operation.may_stray:
                self._strays.add(Node(result))
            return True
        if opcode not in ("phi", "select", "extractvalue", "insertvalue"):
            return opcode == "alloca"
        for path in self._paths(type_):
            is_inside, rest = path[: len(indices)] == indices, path[len(indices) :]
            if opcode == "extractvalue":
                if is_inside:
                    self._edge(Node(result, rest), operands[0], path)
            elif opcode == "insertvalue":
                self._edge(Node(result, path), operands[is_inside], rest if is_inside else path)
            else:
                for operand in operands[opcode == "select" :]:
                    self._edge(Node(result, path), operand, path)
        return self.shapes.fields(type_) is not None

    def _escapes(
        self, instruction: Instruction, value: str, argument: int | None = None
    ) -> Iterator[Access]:
        for path in self._pointer_paths.get(value, [()]):
            yield Access(instruction, Node(value, path), Use.ESCAPE, argument)

    def _accesses_of(self, instruction: Instruction) -> Iterator[Access]:
        operation, call = self.operations.get(instruction), self.calls.get(instruction)
        if operation and operation.opcode in ("load", "store") and not operation.is_atomic:
            *stored, address = operation.operands
            yield Access(instruction, constant_node(address, ()), Use.WRITE if stored else Use.READ)
            if stored and address.value not in self.slots:
                yield from self._escapes(instruction, stored[0].value)
        elif call and not call.bundles:
            yield from self._call_accesses(instruction, call)
        else:
            for value in values.uses(instruction):
                yield from self._escapes(instruction, value)
            if call or instruction.opcode in _TOUCH_MEMORY:
                yield Access(instruction, ELSEWHERE, Use.READ | Use.WRITE)

    def _call_accesses(self, instruction: Instruction, call: Call) -> Iterator[Access]:
        arguments = [Operand(each.type, standard(each.value)) for each in call.arguments]
        for target, use in self._effects_of(call).items():
            if isinstance(target, Node):
                yield Access(instruction, target, use)
            else:
                index, path = target
                yield Access(instruction, constant_node(arguments[index], path), use, index)
        for index, (type_, value) in enumerate(arguments):
            if self.shapes.fields(type_) is None:
                yield from self._escapes(instruction, value, index)

    def origins(self, node: Node) -> frozenset[Node]:
        if node not in self._origins:
            found: set[Node] = set()
            seen, pending = {node}, [node]
            while pending:
                each = pending.pop()
                if each in self._origins or each not in self._sources:
                    found |= self._origins.get(each, {each})
                else:
                    fresh = set(self._sources[each]) - seen
                    seen |= fresh
                    pending += fresh
            self._origins[node] = frozenset(found or {ELSEWHERE})
        return self._origins[node]

    def may_stray(self, node: Node) -> bool:
        """Whether some step on the way from its origins is not `inbounds`."""
        seen, pending = {node}, [node]
        while pending:
            fresh = set(self._sources.get(pending.pop(), ())) - seen
            seen |= fresh
            pending += fresh
        return not seen.isdisjoint(self._strays)

    @cached_property
    def accesses_by_origin(self) -> dict[Node, list[Access]]:
        found = defaultdict(list)
        for accesses in self.accesses.values():
            for access in accesses:
                for origin in self.origins(access.node):
                    found[origin].append(access)
        return dict(found)

    def instructions_that(self, use: Use, origin: Node) -> list[Instruction]:
        accesses = self.accesses_by_origin.get(origin, ())
        return [access.instruction for access in accesses if access.use & use]

    def effects(self) -> Effects:
        found: Effects = {}
        for origin, accesses in self.accesses_by_origin.items():
            use = Use(0)
            for access in accesses:
                use |= access.use
            operation = self.operation(origin.value)
            if origin.value in self.parameters:
                index = self.parameters[origin.value]
                if origin.path in self._paths(self.function.header.parameters[index].type):
                    found[index, origin.path] = use
            elif (use := use & ~Use.ESCAPE) and not (operation and operation.opcode == "alloca"):
                target = origin if origin.value.startswith("@") else ELSEWHERE
                found[target] = found.get(target, use) | use
        return found

    @cached_property
    def predecessors(self) -> dict[Block, list[Block]]:
        by_label = {standard(block.label): block for block in self.function.blocks if block.label}
        found: dict[Block, list[Block]] = {block: [] for block in self.function.blocks}
        for block in self.function.blocks:
            for label in block.successor_labels:
                found[by_label[label]].append(block)
        return found

    def may_precede(self, first: Instruction, second: Instruction) -> bool:
        """Whether some path leads from `first` to `second`. In a loop they may be the same."""
        if first.block is second.block and self.positions[first] < self.positions[second]:
            return True
        if second.block not in self._ancestors:
            found = self._ancestors[second.block] = set()
            pending = [second.block]
            while pending:
                fresh = set(self.predecessors[pending.pop()]) - found
                found |= fresh
                pending += fresh
        return first.block in self._ancestors[second.block]
