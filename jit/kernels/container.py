"""The container of a kernel executable: IREE's `LLVMIRExecutableDef` FlatBuffer.

    file_identifier "LLVM";
    table LLVMIRExecutableDef { entry_points:[string]; bitcode_module:[byte]; }

Python's `flatbuffers` has no verifier and follows any offset, so reading is done here, with the
checks of FlatBuffers' own verifier: bounds, alignment and terminated strings.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from irlink.ir.syntax import lexer
from irlink.support.diagnostics import Error, Location, error

IDENTIFIER = b"LLVM"
_SMALLEST = 16
_ENTRY_POINTS, _MODULE = range(2)


class Container(NamedTuple):
    entry_points: Sequence[str]
    module: bytes  # text or bitcode


def is_executable(data: bytes) -> bool:
    """By content. The root's offset is small, so it has a zero byte, which text does not."""
    return data[4:8] == IDENTIFIER and b"\0" in data[:4]


def encode(container: Container) -> bytes:
    import flatbuffers

    builder = flatbuffers.Builder(len(container.module) + 1024)
    module = builder.CreateByteVector(container.module)
    names = [builder.CreateString(lexer.encode(name)) for name in container.entry_points]
    builder.StartVector(4, len(names), 4)
    for name in reversed(names):
        builder.PrependUOffsetTRelative(name)
    entry_points = builder.EndVector()
    builder.StartObject(2)
    builder.PrependUOffsetTRelativeSlot(_ENTRY_POINTS, entry_points, 0)
    builder.PrependUOffsetTRelativeSlot(_MODULE, module, 0)
    builder.Finish(builder.EndObject(), IDENTIFIER)
    return bytes(builder.Output())


class _Reader:
    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = data, name

    def refuse(self, message: str, *notes: str) -> Error:
        return Error(error(message, Location(self.name), *notes))

    def damaged(self, problem: str) -> Error:
        return self.refuse(f"this kernel executable is damaged: {problem}")

    def check_bounds(self, what: str, start: int, size: int) -> None:
        if start < 0 or start + size > len(self.data):
            span = f"bytes {start} to {start + size} of {len(self.data)}"
            raise self.damaged(f"the offset of {what} is out of bounds ({span})")

    def number(self, what: str, code: str, at: int) -> int:
        size = struct.calcsize(code)
        self.check_bounds(what, at, size)
        if at % size:
            raise self.damaged(f"the offset of {what} is misaligned")
        return int(struct.unpack_from("<" + code, self.data, at)[0])

    def follow(self, what: str, at: int) -> int:
        if not (distance := self.number(what, "I", at)):
            raise self.damaged(f"the offset of {what} points at itself")
        return at + distance

    def fields(self) -> dict[int, int]:
        """Where each field that is present lies. Fields of a later schema are passed over."""
        table = self.follow("the root table", 0)
        vtable = table - self.number("the root table", "i", table)
        vtable_size, table_size = (self.number("the vtable", "H", vtable + at) for at in (0, 2))
        self.check_bounds("the vtable", vtable, vtable_size)
        self.check_bounds("the root table", table, table_size)
        if vtable_size < 4 or vtable_size % 2:
            raise self.damaged(f"its vtable can't be {vtable_size} bytes long")
        found = {}
        for field in (_ENTRY_POINTS, _MODULE)[: vtable_size // 2 - 2]:
            if offset := self.number("the vtable", "H", vtable + 4 + 2 * field):
                if not 4 <= offset <= table_size - 4:
                    raise self.damaged(f"the offset of field {field} is out of bounds of its table")
                found[field] = table + offset
        return found

    def vector(self, what: str, at: int | None, element_size: int = 1) -> range:
        """Where each element of a vector lies."""
        if at is None:
            return range(0)
        header = self.follow(what, at)
        size = self.number(what, "I", header) * element_size
        self.check_bounds(what, header + 4, size)
        return range(header + 4, header + 4 + size, element_size)

    def string(self, what: str, at: int) -> range:
        span = self.vector(what, at)
        self.check_bounds(what, span.start, len(span) + 1)
        if self.data[span.stop]:
            raise self.damaged(f"{what} does not end in a zero byte")
        return span


def decode(data: bytes, name: str) -> Container:
    """Verify a container, and make the first four of IREE's refusals in IREE's order."""
    reader = _Reader(data, name)
    if len(data) < _SMALLEST:
        size = f"it has {len(data)} bytes, and the smallest has {_SMALLEST}"
        raise reader.refuse(f"this is too short to be a kernel executable: {size}")
    if data[4:8] != IDENTIFIER:
        message = "this is not a kernel executable: its file identifier is not 'LLVM'"
        raise reader.refuse(message, "'irlink pack' makes one from IR")
    fields = reader.fields()
    table = reader.vector("the entry points", fields.get(_ENTRY_POINTS), 4)
    spans = [reader.string(f"the name of entry point {i}", at) for i, at in enumerate(table)]
    module = reader.vector("the module", fields.get(_MODULE))
    # Strings may be shared, so a small file could spell out gigabytes of names.
    if sum(map(len, set(spans))) > len(data):
        raise reader.damaged("the names of its entry points overlap")
    names = {span: lexer.decode(data[span.start : span.stop]) for span in set(spans)}
    for ordinal, span in enumerate(spans):
        if not span:
            raise reader.refuse(f"entry point {ordinal} has no name")
    if not module:
        raise reader.refuse("this kernel executable's module is missing or empty")
    return Container([names[span] for span in spans], data[module.start : module.stop])
