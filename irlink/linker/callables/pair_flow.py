"""Follows a callable's pair through a kernel, to see how it is called and whether it is kept.

The pair and each of its fields are followed through local memory, `phi`, `select` and the functions
that the kernel hands them to. Flow is not ordered: a value that may be the pair counts as the pair.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from irlink.abi.signatures import Signature
from irlink.ir.data_layout import DataLayout, Unsized
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.cursor import Cursor, split_commas, starts_type
from irlink.ir.syntax.types import Array, Struct, Type, Vector
from irlink.ir.values import canonical, name_values, uses
from irlink.linker.inputs.signature_readers import Readers
from irlink.linker.inputs.uses import Body, has_body
from irlink.linker.resolution.resolve import Copy, Resolution, final_target, winning_copy
from irlink.support.diagnostics import Location

_FUNCTION, _CLOSURE = "function", "closure"
_COPYING = ("bitcast", "addrspacecast", "freeze", "phi", "select", "inttoptr", "ptrtoint")
_FARTHEST_OFFSET = 4096  # a loop could step an address on for ever
_MOST_FUNCTIONS = 1000

# A place in a value or in memory, in bytes. None stands for any place.
_Offset = int | None


class _Field(NamedTuple):
    """A value, or some memory, has one of the pair's fields at this offset."""

    kind: str
    offset: _Offset


class _Address(NamedTuple):
    """A value points into an `alloca`, or into the caller's memory by way of a parameter."""

    base: str
    offset: _Offset


_PAIR = frozenset((_Field(_FUNCTION, 0), _Field(_CLOSURE, 8)))


class _Entry(NamedTuple):
    """A function, and what one of its parameters is or else points at."""

    copy: Copy
    number: int
    fields: frozenset[_Field]
    is_address: bool = False


def _added(offset: _Offset, step: _Offset) -> _Offset:
    if offset is None or step is None or abs(offset + step) > _FARTHEST_OFFSET:
        return None
    return offset + step


def _moved(fields: set[_Field], step: _Offset) -> set[_Field]:
    return {_Field(kind, _added(offset, step)) for kind, offset in fields}


def _part(fields: set[_Field], start: _Offset, size: int | None) -> set[_Field]:
    """Those in some range of bytes, with offsets from its start."""
    moved = _moved(fields, start and -start)
    return {f for f in moved if f.offset is None or 0 <= f.offset < (size or _FARTHEST_OFFSET)}


def _typed(operand: str) -> tuple[Type, str]:
    """The type and any value in a piece of an instruction, such as `store volatile ptr %p`."""
    cursor = Cursor(operand)
    while cursor.token and not starts_type(cursor.token):
        cursor.next()
    return cursor.type(), _local(cursor.token)


class _Locals:
    """What the values and the memory of one function may hold."""

    def __init__(self, function: Function, layout: DataLayout, entry: _Entry) -> None:
        self._layout = layout
        self.allocas = {canonical(each.result) for each in function.instructions("alloca")}
        self.values: dict[str, set[_Field]] = {}
        self.memory: dict[str, set[_Field]] = {}
        self._spilled: dict[str, set[_Address]] = {}  # the addresses that each `alloca` holds
        self.addresses = {name: {_Address(name, 0)} for name in self.allocas}
        parameter = canonical(function.header.parameters[entry.number].value)
        (self.memory if entry.is_address else self.values)[parameter] = set(entry.fields)
        if entry.is_address:
            self.addresses[parameter] = {_Address(parameter, 0)}
        instructions, known = function.instructions(), -1
        while known < (known := self._count()):
            for instruction in instructions:
                self._apply(instruction)

    def _count(self) -> int:
        fields = (*self.values.values(), *self.memory.values())
        addresses = (*self.addresses.values(), *self._spilled.values())
        return sum(map(len, fields)) + sum(map(len, addresses))

    def value(self, local: str) -> set[_Field]:
        return self.values.get(local, set())

    def aliasee(self, pointer: str, size: int | None = None) -> set[_Field]:
        """What the memory at a pointer holds."""
        return {
            field
            for base, offset in self.addresses.get(pointer, ())
            for field in _part(self.memory.get(base, set()), offset, size)
        }

    def _size(self, type_: Type) -> int | None:
        try:
            return self._layout.size(type_)
        except Unsized:
            return None

    def _member(self, type_: Type, indices: list[str]) -> tuple[_Offset, int | None]:
        """The offset and the size of a member of an aggregate."""
        offset: _Offset = 0
        for index in indices:
            body = self._layout.resolve(type_)
            if self._size(body) is None or not index.removeprefix("-").isdigit():
                return None, None
            if isinstance(body, Struct):
                offset = _added(offset, self._layout.offsets(body)[int(index)])
                type_ = body.fields[int(index)]
            elif isinstance(body, (Array, Vector)):
                type_ = body.element
                offset = _added(offset, int(index) * self._layout.size(type_))
        return offset, self._size(type_)

    def _store(self, pointer: str, fields: set[_Field]) -> None:
        for base, offset in self.addresses.get(pointer, ()):
            self.memory.setdefault(base, set()).update(_moved(fields, offset))

    def _apply(self, instruction: Instruction) -> None:
        used, opcode = uses(instruction), instruction.opcode
        if not any(self.values.get(local) or self.addresses.get(local) for local in used):
            return
        result = instruction.result and canonical(instruction.result)
        value = self.values.setdefault(result, set())
        operands = split_commas(instruction.text[len(instruction.result) :])
        operands = [each for each in operands if each[:1] != "!"]
        if opcode in _COPYING:
            for local in used:
                value |= self.value(local)
                self.addresses.setdefault(result, set()).update(self.addresses.get(local, ()))
        elif opcode == "getelementptr":
            base, *indices = (_typed(each)[1] for each in operands[1:])
            step, _ = self._member(Array(1, _typed(operands[0])[0]), indices)
            moved = {_Address(b, _added(at, step)) for b, at in self.addresses.get(base, ())}
            self.addresses.setdefault(result, set()).update(moved)
        elif opcode == "load":
            (type_, _), (_, pointer) = map(_typed, operands[:2])
            value |= self.aliasee(pointer, self._size(type_))
            self.addresses.setdefault(result, set()).update(self._spilled.get(pointer, ()))
        elif opcode == "store":
            (_, stored), (_, pointer) = map(_typed, operands[:2])
            self._store(pointer, self.value(stored))
            if pointer in self.allocas:
                self._spilled.setdefault(pointer, set()).update(self.addresses.get(stored, ()))
        elif opcode == "extractvalue":
            type_, whole = _typed(operands[0])
            value |= _part(self.value(whole), *self._member(type_, operands[1:]))
        elif opcode == "insertvalue":
            (type_, whole), (_, part) = map(_typed, operands[:2])
            offset, _ = self._member(type_, operands[2:])
            value |= self.value(whole) | _moved(self.value(part), offset)
        elif copy := self.copy_by(instruction):
            self._store(*copy)

    def copy_by(self, instruction: Instruction) -> tuple[str, set[_Field]] | None:
        """The pointer that a `store` or a `memcpy` writes through, and what it writes."""
        if instruction.opcode == "store":
            (_, value), (_, pointer) = map(_typed, split_commas(instruction.text)[:2])
            return pointer, self.value(value)
        callee = instruction.call.callee_name if instruction.is_call else None
        if callee and callee.startswith(("llvm.memcpy", "llvm.memmove")):
            target, source, size = (_local(each.value) for each in instruction.call.arguments[:3])
            return target, self.aliasee(source, int(size) if size.isdigit() else None)
        return None

    def is_own(self, pointer: str) -> bool:
        addresses = self.addresses.get(pointer)
        return bool(addresses) and all(base in self.allocas for base, _ in addresses or ())


def _local(value: str) -> str:
    return canonical(value) if value[:1] == "%" else value


def _kinds(fields: set[_Field]) -> set[str]:
    return {field.kind for field in fields}


class PairFlow:
    def __init__(self, resolution: Resolution, readers: Readers, kernel: Copy, number: int) -> None:
        self.resolution, self.readers = resolution, readers
        self.calls: list[tuple[Signature, Location]] = []
        self.closure_call: Location | None = None  # where the closure is called, as if it were code
        self.escape: Location | None = None  # where it is returned, or stored off the stack
        entries = [_Entry(kernel, number, _PAIR)]
        for entry in entries:
            if has_body(entry.copy.symbol) and len(entries) < _MOST_FUNCTIONS:
                onward = self._follow(entry, is_kernel=entry is entries[0])
                entries += [each for each in dict.fromkeys(onward) if each not in entries]

    def _follow(self, entry: _Entry, is_kernel: bool) -> Iterator[_Entry]:
        """Note what one function does with the pair, and yield where it hands it on."""
        unit, symbol = entry.copy
        function = Body(unit, symbol).function
        name_values(function)
        if entry.number >= len(function.header.parameters):
            return
        reader = self.readers[unit]
        known = _Locals(function, reader.layout, entry)
        for instruction in function.instructions():
            written = known.copy_by(instruction)
            leaving = written[1] if written and not known.is_own(written[0]) else set()
            if instruction.opcode == "ret" and is_kernel:
                leaving = set().union(*map(known.value, uses(instruction)))
            if _CLOSURE in _kinds(leaving):
                self.escape = self.escape or unit.locate(symbol.name, instruction.offset)
            if not instruction.is_call:
                continue
            call = instruction.call
            if called := known.value(_local(call.callee)):
                place = unit.locate(symbol.name, instruction.offset)
                if _FUNCTION in _kinds(called):
                    self.calls.append((reader.of_call(call, function.header), place))
                elif _Field(_CLOSURE, 0) in called:
                    self.closure_call = self.closure_call or place
            elif (name := call.callee_name) is not None and name in unit.symbols:
                callee = final_target(self.resolution, winning_copy(self.resolution, unit, name))
                for number, argument in enumerate(call.arguments):
                    if fields := known.value(_local(argument.value)):
                        yield _Entry(callee, number, frozenset(fields))
                    if fields := known.aliasee(_local(argument.value)):
                        yield _Entry(callee, number, frozenset(fields), is_address=True)
