"""Where each pointer in a function may come from, and where it may go.

A *node* is a pointer: a value, or one field of an aggregate value. Casts, address arithmetic,
`phi`, `select`, `freeze`, `insertvalue`, `extractvalue` and stack slots are *copies*, and make the
edges between nodes. A node that is no copy is an *origin*: an argument, an alloca, a global, or
the result of a load or a call. Only the instructions that a question leads to are read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from irlink.ir import Argument, Array, Constant, Function, Instruction, Pointer, Type, Value
from irlink.ir.data_layout import Path, Unsized

from .cached import until_edited
from .constants import signed
from .graphs import closure, components
from .stack_slots import Merge, stack_slots

MOST_ORIGINS = 32
_ADDRESSES = ("getelementptr", "bitcast", "addrspacecast")
_COPIES = frozenset((*_ADDRESSES, "phi", "select", "freeze", "extractvalue", "insertvalue"))


class Node(NamedTuple):
    """`path` has the indices of a field of an aggregate, and is empty for a plain pointer."""

    value: Value
    path: Path = ()


class _Anything(Value):
    def __repr__(self) -> str:
        return "<any memory>"


# The origin of a pointer that may lead anywhere.
ELSEWHERE = Node(_Anything())
_UNTRACED = frozenset((ELSEWHERE,))


def alternatives(instruction: Instruction) -> list[Value]:
    """The operands of which a `phi`, a `select` or a `freeze` gives one. Empty for all else."""
    if instruction.opcode == "phi":
        return list(instruction.operands[::2])
    if instruction.opcode == "select":
        return list(instruction.operands[1:])
    return [instruction.operands[0]] if instruction.opcode == "freeze" else []


class PointerFlow:
    """Its answers say what *may* be, in any order of the instructions, unless they say must."""

    def __init__(self, function: Function) -> None:
        self._layout = function.module.layout
        self._slots = stack_slots(function)
        self._is_copy: dict[Value, bool] = {}
        self._sources: dict[Node, list[Node]] = {}
        self._copies: defaultdict[Node, list[Node]] = defaultdict(list)
        self._traced: dict[Node, _Trace] = {}

    def origins(self, value: Value, path: Path = ()) -> frozenset[Node]:
        """The origins that a pointer may come from.

        Past `MOST_ORIGINS` it gives up, and the answer is `{ELSEWHERE}`.
        """
        return self._trace(Node(value, path)).origins or _UNTRACED

    def offset(self, value: Value, path: Path = ()) -> int | None:
        """How many bytes past its origin a pointer must be, whichever that is. None if unsure."""
        return self._trace(Node(value, path)).offset

    def may_stray(self, value: Value, path: Path = ()) -> bool:
        """Whether some step on the way from its origins is not `inbounds`."""
        return self._trace(Node(value, path)).may_stray

    def derived(self, value: Value, path: Path = ()) -> list[Node]:
        """An argument or a result, and every pointer that may be a copy of it."""
        found = closure([Node(value, path)], self.copies)
        return [node for node in found if not isinstance(node.value, Merge)]

    def stores_into(self, origin: Node) -> dict[int | None, list[Instruction]]:
        """The stores through an argument or a result, by `offset`. For a global there are none."""
        found: defaultdict[int | None, list[Instruction]] = defaultdict(list)
        if isinstance(origin.value, (Argument, Instruction)):
            for address, _ in self.derived(*origin):
                for user in address.users:
                    if user.opcode == "store" and user.pointer is address:
                        found[self.offset(address)].append(user)
        return dict(found)

    def copies(self, node: Node) -> list[Node]:
        """One step on from an argument or a result. A slot's `Merge` may be among the nodes."""
        if isinstance(node.value, Merge):
            readers = self._slots.reached(node.value)
        else:
            readers = []
            for user in node.value.users:
                readers += self._slots.reached(user) if user.opcode == "store" else [user]
        for reader in readers:
            self.is_copy(reader)
        return self._copies.get(node, [])

    def pointers_in(self, type_: Type) -> list[Path]:
        """The paths of the pointers that are followed. A vector or a large aggregate has none."""
        if isinstance(type_, Pointer):
            return [()]
        fields = self._layout.fields(type_) or {}
        return [path for path, field in fields.items() if isinstance(field, Pointer)]

    def is_copy(self, value: Value) -> bool:
        """Whether each pointer in it comes from others, and each that it takes is followed."""
        if value not in self._is_copy:
            self._is_copy[value] = self._may_be_copy(value)
            if self._is_copy[value]:
                self._connect(value)
        return self._is_copy[value]

    def _may_be_copy(self, value: Value) -> bool:
        if not isinstance(value, (Instruction, Constant)):
            return isinstance(value, Merge)
        if value.opcode in _ADDRESSES:
            return isinstance(value.type, Pointer) and isinstance(value.operands[0].type, Pointer)
        if isinstance(value, Constant):
            return bool(value.operands) and not isinstance(value.type, Pointer)
        if value.opcode in _COPIES or (value.opcode == "load" and self._slots.slot_of(value)):
            whole = value.operands[0] if value.opcode == "extractvalue" else value
            return self._layout.fields(whole.type) is not None
        return False

    def _connect(self, copy: Value) -> None:
        for path in self.pointers_in(copy.type):
            target = Node(copy, path)
            self._sources[target] = list(self._find_sources(copy, path))
            for source in self._sources[target]:
                self._copies[source].append(target)

    def _find_sources(self, copy: Value, path: Path) -> Iterator[Node]:
        if isinstance(copy, Merge) or (isinstance(copy, Instruction) and copy.opcode == "load"):
            for writer in self._slots.reaching(copy):
                yield Node(writer if isinstance(writer, Merge) else writer.value, path)
            return
        assert isinstance(copy, (Instruction, Constant))
        if copy.opcode in _ADDRESSES:
            yield Node(copy.operands[0])
        elif isinstance(copy, Constant):
            yield Node(copy.operands[path[0]], path[1:])
        elif copy.opcode == "extractvalue":
            yield Node(copy.operands[0], copy.indices + path)
        elif copy.opcode == "insertvalue":
            whole, part = copy.operands
            depth = len(copy.indices)
            yield Node(part, path[depth:]) if path[:depth] == copy.indices else Node(whole, path)
        else:
            yield from (Node(value, path) for value in alternatives(copy))

    def _untraced_sources(self, node: Node) -> list[Node]:
        self.is_copy(node.value)
        return [source for source in self._sources.get(node, ()) if source not in self._traced]

    def _trace(self, node: Node) -> _Trace:
        if node not in self._traced:
            for cycle in components([node], self._untraced_sources):
                self._traced.update(dict.fromkeys(cycle, self._trace_cycle(cycle)))
        return self._traced[node]

    def _trace_cycle(self, cycle: list[Node]) -> _Trace:
        """The nodes of a cycle have the same origins. Those that enter it are traced already."""
        if cycle[0] not in self._sources:
            return _Trace(frozenset(cycle), 0, False)
        sources = (source for node in cycle for source in self._sources[node])
        traces = (self._traced[source] for source in sources if source in self._traced)
        entering = [trace for trace in traces if trace.origins]
        if not entering:  # a slot that nothing has been stored in
            return _Trace(frozenset(), None, False)
        origins = frozenset[Node]().union(*(trace.origins for trace in entering))
        if len(origins) > MOST_ORIGINS or ELSEWHERE in origins:
            return _Trace(_UNTRACED, None, True)
        steps = [
            node.value
            for node in cycle
            if isinstance(node.value, (Instruction, Constant))
            and node.value.opcode == "getelementptr"
        ]
        offset, *other_offsets = {trace.offset for trace in entering}
        for step in steps:
            distance = self.distance(step) if len(cycle) == 1 else None
            offset = None if offset is None or distance is None else offset + distance
        return _Trace(
            origins,
            None if other_offsets else offset,
            any(trace.may_stray for trace in entering)
            or any("inbounds" not in step.flags for step in steps),
        )

    def distance(self, address: Instruction | Constant) -> int | None:
        """How many bytes a `getelementptr` adds, if its indices are constants."""
        indices = [signed(index) for index in address.operands[1:]]
        path = tuple(index for index in indices if index is not None)
        assert address.element_type
        try:
            whole = Array(0, address.element_type)
            return self._layout.offset(whole, path) if len(path) == len(indices) else None
        except Unsized:
            return None


class _Trace(NamedTuple):
    origins: frozenset[Node]
    offset: int | None
    may_stray: bool


@until_edited
def pointer_flow(function: Function) -> PointerFlow:
    """Where the function's pointers may come from and go, short of memory and calls."""
    return PointerFlow(function)
