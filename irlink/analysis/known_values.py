"""What is certain about a value: a constant, a place in an object, or an address space.

Values are worked out on demand, one scalar field at a time, from their definitions. A load is
answered by walking back from it to the nearest write on every path. Whatever is too deep, too far
or circular is unknown, which is always safe.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from irlink.ir.block import Block
from irlink.ir.data_layout import Unsized
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.operations import Operand, Operation, Path, standard
from irlink.ir.syntax.types import Array, Integer, Pointer, Struct, Type, opaque

from .constants import UNKNOWN, Cell, Contents, Known, calculated, common, literal
from .effects import Program
from .objects import Kind, Object, object_at
from .pointer_flow import Flow, Node, Use

_DEEPEST_VALUE = 64
_FARTHEST_WRITE = 256  # in blocks


class Values:
    def __init__(self, program: Program, flow: Flow, contents: Contents) -> None:
        self.program, self.flow, self.shapes = program, flow, program.shapes
        self.contents = contents
        self._known: dict[tuple[str, Path], Known] = {}
        self._objects: dict[str, Object] = {}
        self._writers: dict[str, dict[Block, list[Instruction]]] = {}
        self._depth = 0

    def object(self, value: str) -> Object:
        if value not in self._objects:
            self._objects[value] = Object()
            self._objects[value] = object_at(self.program, self.flow, value, self.integer)
        return self._objects[value]

    def integer(self, operand: Operand) -> int | None:
        """Signed, as `getelementptr` reads it."""
        text = self.of(operand).text if isinstance(operand.type, Integer) else ""
        return {"": None, "true": -1, "false": 0}[text] if not text[-1:].isdigit() else int(text)

    def of(self, operand: Operand, path: Path = ()) -> Known:
        key = (operand.value, path)
        is_local = operand.value[0] == "%"
        if is_local and key in self._known:
            return self._known[key]
        if is_local and self._depth < _DEEPEST_VALUE:
            self._known[key] = UNKNOWN  # the answer if it turns out to depend on itself
        known = self._deeper(lambda: self._work_out(operand, path))
        if is_local and self._depth < _DEEPEST_VALUE:
            self._known[key] = known
        return known

    def holds_everywhere(self, operand: Operand) -> None:
        """Let a value that is defined on entry stand for its copies, as a constant does."""
        self._known[operand.value, ()] = self.of(operand)._replace(text=operand.value)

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

    def _work_out(self, operand: Operand, path: Path) -> Known:
        value, type_ = operand.value, self.shapes.resolve(self.shapes.member(operand.type, path))
        if path and (element := operand.element(path[0])):
            return self.of(element, path[1:])
        operation = self.flow.operation(value) if value[0] == "%" else Operation.parse(value)
        if operation and operation.opcode != "alloca":
            return self._result(operation, value, path, type_)
        if value[0] in "%@":
            return Known("", value, 0) if isinstance(type_, Pointer) and not path else UNKNOWN
        return literal(type_, value)

    def _result(self, operation: Operation, value: str, path: Path, type_: Type) -> Known:
        opcode, _, operands, indices, _, is_ordered, *_ = operation
        if opcode == "extractvalue":
            return self.of(operands[0], indices + path)
        if opcode == "insertvalue":
            is_inside = path[: len(indices)] == indices
            return self.of(operands[is_inside], path[len(indices) :] if is_inside else path)
        if opcode == "select" and (choice := self.integer(operands[0])) is not None:
            return self.of(operands[1 if choice else 2], path)
        if opcode in ("phi", "select"):
            incoming = (each for each in operands[opcode == "select" :] if each.value != value)
            return self._carried(common(self.of(each, path) for each in incoming))
        if opcode == "load":
            return UNKNOWN if is_ordered else self._loaded(operation, value, path, type_)
        if isinstance(type_, Integer):
            return calculated(operation, [self.integer(each) for each in operands], type_.bits)
        source_type = operands[0].type
        if not (isinstance(type_, Pointer) and isinstance(source_type, Pointer)):
            return UNKNOWN
        source = self.of(operands[0])._replace(text="")
        scopes = self.program.scopes
        if opcode == "addrspacecast":
            if not {source_type.address_space, type_.address_space} - {0} <= scopes.all:
                return UNKNOWN  # it may change the address
            return source._replace(scope=source_type.address_space or source.scope)
        if opcode == "bitcast":
            return source
        if operation.may_stray and source.scope in scopes.narrow:
            source = source._replace(scope=0)
        return source._replace(offset=self._advanced(source.offset, operation, source_type))

    def _advanced(self, offset: int | None, step: Operation, pointer: Pointer) -> int | None:
        indices = [self.integer(each) for each in step.operands[1:]]
        path = tuple(index for index in indices if index is not None)
        if offset is None or len(path) < len(indices):
            return None
        try:
            offset += self.shapes.offset(Array(0, step.type), path)
        except Unsized:
            return None
        return (
            offset
            if abs(offset) < 2 ** (self.shapes.pointer_bits(pointer.address_space) - 1)
            else None
        )

    def _carried(self, known: Known) -> Known:
        """A pointer that came through memory or a `phi` may be from an earlier turn of a loop."""
        made = self.flow.definitions.get(known.base)
        return known._replace(offset=None) if made and self.flow.may_precede(made, made) else known

    def _loaded(self, load: Operation, value: str, path: Path, type_: Type) -> Known:
        address = load.operands[0]
        stored = self.flow.slots.get(address.value, ())
        if len(stored) == 1:  # before that one store, a load may give anything
            return self._carried(self.of(stored[0], path))
        cell = Cell(self.shapes.offset(load.type, path), type_)
        return self.held(self.of(address), cell, self.flow.definitions[value])

    def held(self, pointer: Known, cell: Cell, before: Instruction) -> Known:
        """What the memory behind a pointer holds just before an instruction."""
        if not pointer.base or pointer.offset is None:
            return UNKNOWN
        cell = Cell(pointer.offset + cell.offset, opaque(cell.type))
        return self._carried(self._deeper(lambda: self._search(pointer.base, cell, before)))

    def _search(self, base: str, cell: Cell, before: Instruction) -> Known:
        target = self.object(base)
        if target.initializer and target.type:
            return self._part(Operand(target.type, standard(target.initializer)), cell)
        if self.returns_twice:
            return UNKNOWN
        writers, positions = self._writers_of(base), self.flow.positions
        found, seen, pending = [], set[Block](), [(before.block, positions[before])]
        while pending and len(seen) < _FARTHEST_WRITE:
            block, limit = pending.pop()
            earlier = (w for w in reversed(writers.get(block, ())) if positions[w] < limit)
            written = (self._written(writer, base, cell) for writer in earlier)
            known = next((each for each in written if each is not None), None)
            if known is None and block is self.flow.function.blocks[0]:
                known = self.contents.get(base, {}).get(cell, UNKNOWN)
            if known == UNKNOWN:
                return UNKNOWN
            if known is not None:
                found.append(known)
                continue
            fresh = [each for each in self.flow.predecessors[block] if each not in seen]
            seen.update(fresh)
            pending += [(each, len(positions)) for each in fresh]
        return UNKNOWN if pending else common(found)

    @cached_property
    def returns_twice(self) -> bool:
        """After `setjmp`, control takes paths that the blocks do not show."""
        return any(
            "setjmp" in call.callee or self.program.call_attributes(call).has("returns_twice")
            for call in self.flow.calls.values()
        )

    def _writers_of(self, base: str) -> dict[Block, list[Instruction]]:
        """The instructions that make the object or may change it, in order."""
        if base not in self._writers:
            flow, kind = self.flow, self.object(base).kind
            writers = set(flow.instructions_that(Use.WRITE, Node(base)))
            if base in flow.definitions:
                writers.add(flow.definitions[base])
            if kind is not Kind.LOCAL or flow.instructions_that(Use.ESCAPE, Node(base)):
                for origin in flow.accesses_by_origin:
                    if not self.are_distinct(Node(base), origin):
                        writers.update(flow.instructions_that(Use.WRITE, origin))
            by_block: dict[Block, list[Instruction]] = {}
            for writer in sorted(writers, key=flow.positions.__getitem__):
                by_block.setdefault(writer.block, []).append(writer)
            self._writers[base] = by_block
        return self._writers[base]

    def are_distinct(self, first: Node, second: Node) -> bool:
        """Whether two origins are sure to be different objects."""
        kinds = [Kind.UNKNOWN if n.path else self.object(n.value).kind for n in (first, second)]
        if Kind.UNKNOWN not in kinds:
            return first != second
        # What the caller passed was there before anything that this function allocated.
        return any(
            kind is Kind.LOCAL
            and new.value in self.flow.definitions
            and old.value in self.flow.parameters
            for kind, new, old in zip(kinds, (first, second), (second, first), strict=True)
        )

    def _written(self, writer: Instruction, base: str, cell: Cell) -> Known | None:
        """What an instruction leaves in a cell, or None if it is sure to leave the cell alone."""
        store, call = self.flow.operations.get(writer), self.flow.calls.get(writer)
        if store and store.opcode == "store" and not store.is_ordered:
            (source, address), size = store.operands, self.shapes.size(store.type)
        elif call and call.callee.startswith(("@llvm.memcpy.", "@llvm.memmove.", "@llvm.memset.")):
            address, source, length = (
                Operand(a.type, standard(a.value)) for a in call.arguments[:3]
            )
            size = self.integer(length) or -1
        else:
            return UNKNOWN
        target = self.of(address)
        if target.base != base or target.offset is None or size < 0:
            return UNKNOWN
        start, end = (
            cell.offset - target.offset,
            cell.offset - target.offset + self.shapes.size(cell.type),
        )
        if end <= 0 or start >= size:
            return None
        if start < 0 or end > size:
            return UNKNOWN
        if call is None:
            return self._part(source, Cell(start, cell.type))
        if "memset" not in call.callee:
            return self.held(self.of(source), Cell(start, cell.type), writer)
        is_zeroed = self.integer(source) == 0 and not isinstance(cell.type, Pointer)
        return literal(cell.type, "zeroinitializer") if is_zeroed else UNKNOWN

    def _part(self, whole: Operand, cell: Cell) -> Known:
        """The field of a value that lies exactly in a cell."""
        for path, type_ in (self.shapes.fields(whole.type) or {}).items():
            if opaque(type_) == cell.type and self.shapes.offset(whole.type, path) == cell.offset:
                return self.of(whole, path)
        return UNKNOWN

    def cells_behind(self, pointer: Known) -> list[Cell]:
        """The fields from here on of a small struct, such as a descriptor. Arrays are only data."""
        if not pointer.base or pointer.offset is None:
            return []
        cells, type_ = list(self.contents.get(pointer.base, ())), self.object(pointer.base).type
        if type_ and isinstance(self.shapes.resolve(type_), Struct):
            fields = (self.shapes.fields(type_) or {}).items()
            try:
                cells = [Cell(self.shapes.offset(type_, path), opaque(f)) for path, f in fields]
            except Unsized:
                return []
        start = pointer.offset
        return [Cell(cell.offset - start, cell.type) for cell in cells if cell.offset >= start]
