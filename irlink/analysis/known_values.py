"""What must be true of a value: that it is a constant, a place in an object, or in some scope.

Values are worked out on demand, one scalar field at a time, from their definitions. A load is
answered by walking back from it to the nearest write on every path. Whatever is too deep, too far
or circular is unknown, which is always safe.
"""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from irlink.ir import (
    VOID,
    Argument,
    Array,
    Block,
    Constant,
    Function,
    Instruction,
    Integer,
    Pointer,
    Struct,
    Type,
    Unsized,
    Value,
)
from irlink.ir.data_layout import Path
from irlink.ir.syntax.instructions import BINARY_OPCODES
from irlink.ir.syntax.types import opaque

from .calls import calls_any, returns_twice
from .constants import UNKNOWN, Cell, Contents, Known, calculated, common, literal, signed
from .effects import MEMORY_OPCODES, Effects, Use
from .objects import Kind, Object, object_at
from .order import order
from .pointer_flow import Node, alternatives
from .stack_slots import stack_slots
from .target_facts import TargetFacts

_DEEPEST_VALUE = 64
_FARTHEST_WRITE = 1024  # in blocks and in writes to other places
_ON_INTEGERS = BINARY_OPCODES | {"sext", "zext", "trunc"}
_ON_POINTERS = ("getelementptr", "bitcast", "addrspacecast")
# All that may give what another value or memory holds.
FOLDABLE = _ON_INTEGERS | {*_ON_POINTERS, "phi", "select", "extractvalue", "insertvalue", "load"}
# A search for this cell finds `_SOMETHING` if the nearest write on each path can be read.
_ANY_CELL, _SOMETHING = Cell(0, VOID), Known(Constant.integer(0))


def _is_ordered(access: Instruction) -> bool:
    return not access.flags.isdisjoint(("volatile", "atomic"))


class KnownValues:
    """Describes a function as it is now. `contents` is what the caller is known to pass."""

    def __init__(
        self, function: Function, effects: Effects, target: TargetFacts, contents: Contents
    ) -> None:
        self.function, self.effects, self.target = function, effects, target
        self._contents = contents
        self._layout = target.layout
        self._order = order(function)
        self._known: dict[Node, Known] = {}
        self._objects: dict[Value, Object] = {}
        self._escapes: dict[Value, Iterator[Instruction]] = {}
        self._writers: dict[Value, dict[Block, list[Instruction]] | None] = {}
        self._targets: dict[Instruction, set[Node]] = {}
        self._held: dict[tuple[Value, Cell, Instruction | Block], Known] = {}
        self._depth = 0

    def of(self, value: Value, path: Path = ()) -> Known:
        """What is known of a scalar, or of the field of an aggregate at `path`."""
        node = Node(value, path)
        if node in self._known:
            return self._known[node]
        if self._depth >= _DEEPEST_VALUE:
            return UNKNOWN
        self._known[node] = UNKNOWN  # the answer if it turns out to depend on itself
        self._known[node] = self._deeper(lambda: self._work_out(value, path))
        return self._known[node]

    def integer(self, value: Value) -> int | None:
        """Signed, as `getelementptr` reads it."""
        return signed(self.of(value).value)

    def holds_everywhere(self, value: Value) -> None:
        """Let a value that is defined on entry stand for its copies, as a constant does."""
        self._known[Node(value)] = self.of(value)._replace(value=value)

    def _deeper(self, work: Callable[[], Known]) -> Known:
        if self._depth >= _DEEPEST_VALUE:
            return UNKNOWN
        self._depth += 1
        try:
            return work()
        except Unsized:
            return UNKNOWN
        finally:
            self._depth -= 1

    def _work_out(self, value: Value, path: Path) -> Known:
        type_ = self._layout.resolve(self._layout.member(value.type, path))
        if isinstance(value, Constant) and not value.opcode:
            if path and (members := value.operands):
                return self.of(members[path[0]], path[1:])
            is_scalar = not path or value.text == "zeroinitializer"
            return literal(Constant(type_, value.text)) if is_scalar else UNKNOWN
        if isinstance(value, Instruction) and value.opcode in FOLDABLE:
            return self._result(value, path, type_)
        if isinstance(value, Constant):
            return self._computed(value, type_)
        return Known(base=value, offset=0) if isinstance(type_, Pointer) and not path else UNKNOWN

    def _result(self, result: Instruction, path: Path, type_: Type) -> Known:
        opcode, operands = result.opcode, result.operands
        if opcode == "extractvalue":
            return self.of(operands[0], result.indices + path)
        if opcode == "insertvalue":
            depth = len(result.indices)
            if path[:depth] == result.indices:
                return self.of(operands[1], path[depth:])
            return self.of(operands[0], path)
        if opcode == "select" and (choice := self.integer(operands[0])) is not None:
            return self.of(operands[1 if choice else 2], path)
        if opcode in ("phi", "select"):
            others = (other for other in alternatives(result) if other is not result)
            return self._carried(common(self.of(other, path) for other in others))
        if opcode == "load":
            return UNKNOWN if _is_ordered(result) else self._loaded(result, path, type_)
        return self._computed(result, type_)

    def _computed(self, result: Instruction | Constant, type_: Type) -> Known:
        opcode = result.opcode
        if isinstance(type_, Integer) and opcode in _ON_INTEGERS:
            operands = [self.of(operand).value for operand in result.operands]
            return calculated(opcode, operands, type_.bits)
        if not (isinstance(type_, Pointer) and opcode in _ON_POINTERS):
            return UNKNOWN
        pointer = result.operands[0]
        source_type = pointer.type
        if not isinstance(source_type, Pointer):
            return UNKNOWN
        source = self.of(pointer)._replace(value=None)
        if opcode == "addrspacecast":
            if not {source_type.address_space, type_.address_space} - {0} <= self.target.scopes:
                return UNKNOWN  # it may change the address
            return source._replace(scope=source_type.address_space or source.scope)
        if opcode == "bitcast":
            return source
        if "inbounds" not in result.flags and source.scope in self.target.narrow_scopes:
            source = source._replace(scope=0)
        return source._replace(offset=self._advanced(source.offset, result, source_type))

    def _advanced(
        self, offset: int | None, step: Instruction | Constant, pointer: Pointer
    ) -> int | None:
        if offset is None:
            return None
        indices = [self.integer(index) for index in step.operands[1:]]
        path = tuple(index for index in indices if index is not None)
        if len(path) < len(indices) or step.element_type is None:
            return None
        try:
            offset += self._layout.offset(Array(0, step.element_type), path)
        except Unsized:
            return None
        limit = 1 << (self._layout.pointer_bits(pointer.address_space) - 1)
        return offset if abs(offset) < limit else None

    def _carried(self, known: Known) -> Known:
        """A pointer that came through memory or a `phi` may be from an earlier turn of a loop."""
        made = known.base
        is_in_loop = isinstance(made, Instruction) and self._order.may_precede(made, made)
        return known._replace(offset=None) if is_in_loop else known

    # Objects

    def object(self, start: Value) -> Object:
        if start not in self._objects:
            self._objects[start] = Object()
            self._objects[start] = object_at(start, self.effects, self._layout, self.integer)
        return self._objects[start]

    def kind(self, origin: Node) -> Kind:
        return Kind.UNKNOWN if origin.path else self.object(origin.value).kind

    def are_distinct(self, first: Node, second: Node) -> bool:
        """Whether two origins must be different objects."""
        if Kind.UNKNOWN not in (self.kind(first), self.kind(second)):
            return first != second
        # What the caller passed was there before anything that this function allocated.
        return any(
            self.kind(new) is Kind.LOCAL
            and isinstance(new.value, Instruction)
            and isinstance(old.value, Argument)
            for new, old in ((first, second), (second, first))
        )

    def escapes(self, start: Value) -> Iterator[Instruction]:
        """Where an argument or a result may escape. It looks no further than it is read."""
        if start not in self._escapes:
            accesses = self.effects.accesses_through(start)
            self._escapes[start] = (a.instruction for a in accesses if a.use & Use.ESCAPE)
        self._escapes[start], escapes = itertools.tee(self._escapes[start])
        return escapes

    def _private_writers(self, start: Value) -> dict[Block, list[Instruction]] | None:
        """All that make or may write an object, in order. None if other code may reach it."""
        if start not in self._writers:
            self._writers[start] = None
            if self.object(start).kind is Kind.LOCAL and not any(self.escapes(start)):
                accesses = self.effects.accesses_through(start)
                writers = {access.instruction for access in accesses if access.use & Use.WRITE}
                if isinstance(start, Instruction):
                    writers.add(start)
                by_block = defaultdict(list)
                for writer in sorted(writers, key=self._order.position):
                    by_block[writer.block].append(writer)
                self._writers[start] = by_block
        return self._writers[start]

    @cached_property
    def returns_twice(self) -> bool:
        return returns_twice(self.function)

    # Memory

    def _loaded(self, load: Instruction, path: Path, type_: Type) -> Known:
        slots = stack_slots(self.function)
        slot = slots.slot_of(load)
        if slot and len(stores := slots.stores(slot)) == 1:
            # Before that one store, a load may give anything.
            return self._carried(self.of(stores[0].value, path))
        cell = Cell(self._layout.offset(load.type, path), type_)
        return self.held(self.of(load.pointer), cell, load)

    def held(self, pointer: Known, cell: Cell, before: Instruction) -> Known:
        """What the memory behind a pointer holds just before an instruction."""
        base = pointer.base
        if base is None or pointer.offset is None:
            return UNKNOWN
        cell = Cell(pointer.offset + cell.offset, opaque(cell.type))
        if (initializer := self.object(base).initializer) is not None:
            return self._deeper(lambda: self._part(initializer, cell))
        # One search shows that a call has just hidden every cell of the object.
        if self._deeper(lambda: self._search(base, _ANY_CELL, before)) == UNKNOWN:
            return UNKNOWN
        known = self._deeper(lambda: self._search(base, cell, before))
        return UNKNOWN if known == UNKNOWN or self.returns_twice else self._carried(known)

    def _search(self, base: Value, cell: Cell, before: Instruction) -> Known:
        """Later searches stop where this one began, so that all of them together stay linear."""
        if (base, cell, before) in self._held:
            return self._held[base, cell, before]
        budget = iter(range(_FARTHEST_WRITE))
        known = self._in_block(base, cell, before.block, self._order.position(before), budget)
        if known is None:
            known = common(self._on_entry(base, cell, before.block, budget))
            self._held[base, cell, before.block] = known
        self._held[base, cell, before] = known
        return known

    def _on_entry(
        self, base: Value, cell: Cell, first: Block, budget: Iterator[int]
    ) -> Iterator[Known]:
        """What the cell holds on each path that leads to a block."""
        entry, writers = self.function.blocks[0], self._private_writers(base)
        if first is not entry and writers is not None and writers.keys() <= {entry}:
            # Nothing writes it on the way, so the blocks between need not be walked.
            if known := self._in_block(base, cell, entry, len(entry.instructions), budget):
                yield known
                return
            first = entry
        seen, pending = set[Block](), [first]
        while pending:
            block = pending.pop()
            if (base, cell, block) in self._held:
                yield self._held[base, cell, block]
            elif block is entry:
                cells = self._contents.get(base, {})
                yield _SOMETHING if cells and cell is _ANY_CELL else cells.get(cell, UNKNOWN)
            else:
                for source in self._order.predecessors(block):
                    if source not in seen:
                        seen.add(source)
                        known = self._in_block(base, cell, source, len(source.instructions), budget)
                        if known is not None:
                            yield known
                        elif source is not first:
                            pending.append(source)

    def _in_block(
        self, base: Value, cell: Cell, block: Block, end: int, budget: Iterator[int]
    ) -> Known | None:
        """What the first `end` instructions of a block leave in a cell. None if nothing new."""
        writers = self._private_writers(base)
        candidates: Sequence[Instruction] = block.instructions
        if writers is not None:
            candidates = writers.get(block, ())
            end = bisect_left(candidates, end, key=self._order.position)
        for index in range(end - 1, -1, -1):
            writer = candidates[index]
            if writer is base:
                return UNKNOWN
            if writer.opcode not in MEMORY_OPCODES:
                continue
            if next(budget, None) is None:
                return UNKNOWN
            may_write = writers is not None or self._may_write(writer, Node(base))
            if may_write and (known := self._written(writer, base, cell)) is not None:
                return known
            if (base, cell, writer) in self._held:
                return self._held[base, cell, writer]
        return UNKNOWN if next(budget, None) is None else None

    def _may_write(self, instruction: Instruction, target: Node) -> bool:
        if instruction not in self._targets:
            self._targets[instruction] = self.effects.written_by(instruction)
        origins = self._targets[instruction]
        return not all(self.are_distinct(target, origin) for origin in origins)

    def _written(self, writer: Instruction, base: Value, cell: Cell) -> Known | None:
        """What an instruction leaves in a cell, or None if it is sure to leave the cell alone."""
        if writer.opcode == "store" and not _is_ordered(writer):
            source, address = writer.operands
            size = self._layout.size(source.type)
        elif calls_any(writer, "llvm.memcpy.", "llvm.memmove.", "llvm.memset."):
            address, source, length = writer.arguments[:3]
            size = self.integer(length) or -1
        else:
            return UNKNOWN
        target = self.of(address)
        if target.base is not base or target.offset is None or size < 0:
            return UNKNOWN
        if cell is _ANY_CELL:
            return _SOMETHING
        start = cell.offset - target.offset
        end = start + self._layout.size(cell.type)
        if end <= 0 or start >= size:
            return None
        if start < 0 or end > size:
            return UNKNOWN
        if not writer.is_call:
            return self._part(source, Cell(start, cell.type))
        if not calls_any(writer, "llvm.memset."):
            return self.held(self.of(source), Cell(start, cell.type), writer)
        is_zeroed = self.integer(source) == 0 and not isinstance(cell.type, Pointer)
        return literal(Constant.zero(cell.type)) if is_zeroed else UNKNOWN

    def _part(self, whole: Value, cell: Cell) -> Known:
        """The field of a value that lies exactly in a cell."""
        whole_type = whole.type
        for path, type_ in (self._layout.fields(whole_type) or {}).items():
            if opaque(type_) == cell.type and self._layout.offset(whole_type, path) == cell.offset:
                return self.of(whole, path)
        return UNKNOWN

    def cells_behind(self, pointer: Known) -> list[Cell]:
        """The fields from here on of a small struct, such as a descriptor. Arrays are only data."""
        if pointer.base is None or pointer.offset is None:
            return []
        cells, type_ = list(self._contents.get(pointer.base, ())), self.object(pointer.base).type
        if type_ and isinstance(self._layout.resolve(type_), Struct):
            fields = (self._layout.fields(type_) or {}).items()
            try:
                cells = [Cell(self._layout.offset(type_, path), opaque(f)) for path, f in fields]
            except Unsized:
                return []
        start = pointer.offset
        return [Cell(cell.offset - start, cell.type) for cell in cells if cell.offset >= start]
