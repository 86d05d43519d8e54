"""Sizes, alignments and offsets of types under a data layout string."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator

from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.types import (
    FLOAT_BITS,
    VOID,
    Array,
    Integer,
    Pointer,
    Primitive,
    Struct,
    Type,
    Vector,
)
from irlink.support.diagnostics import Error

# The indices that lead to a scalar inside an aggregate. A scalar's own path is empty.
Path = tuple[int, ...]

MOST_FIELDS = 48  # a memref descriptor of rank r has 3 + 2r

# LLVM's defaults, as ABI alignments in bits by kind and width.
_DEFAULT_ALIGNMENTS = {
    "i": {1: 8, 8: 8, 16: 16, 32: 32, 64: 32},
    "f": {16: 16, 32: 32, 64: 64, 128: 128},
    "v": {64: 64, 128: 128},
}
X86_64 = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"


class Unsized(Exception):
    """The type is opaque, scalable, a function or otherwise has no fixed size."""


def align_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def _natural_alignment(bits: int) -> int:
    return 1 << max(0, (bits + 7) // 8 - 1).bit_length()


class DataLayout:
    """All results are in bytes, unless a name says bits."""

    def __init__(self, text: str, resolve: Callable[[Type], Type] = lambda type_: type_) -> None:
        # Each method goes through this, and so takes a type's spelling too.
        self.resolve: Callable[[Type | str], Type] = functools.cache(
            lambda type_: resolve(parse_type(type_) if isinstance(type_, str) else type_)
        )
        self.big_endian = False
        self.address_spaces = {"A": 0, "G": 0, "P": 0}  # of allocas, globals and programs
        self._pointers = {0: (64, 64)}
        self._alignments = {kind: dict(table) for kind, table in _DEFAULT_ALIGNMENTS.items()}
        self._aggregate_alignment = 1
        self._measured: dict[Type | str, tuple[int, int]] = {}
        self._offsets: dict[tuple[Type, Path], int] = {}
        self._fields: dict[Type, dict[Path, Type] | None] = {}
        for field in filter(None, text.split("-")):
            self._read(field)

    def _read(self, field: str) -> None:
        kind, (first, *rest) = field[0], field[1:].split(":")
        first = first.lstrip("ue").partition("(")[0] or "0"
        if kind in "eE":
            self.big_endian = kind == "E"
        elif not all(part.isdigit() for part in (first, *rest)):
            return
        elif kind in self.address_spaces:
            self.address_spaces[kind] = int(first)
        elif kind == "p" and len(rest) >= 2:
            self._pointers[int(first)] = (int(rest[0]), int(rest[1]))
        elif kind in self._alignments and rest:
            self._alignments[kind][int(first)] = int(rest[0])
        elif kind == "a" and rest:
            self._aggregate_alignment = max(1, int(rest[0]) // 8)

    def pointer_bits(self, address_space: int = 0) -> int:
        return self._pointers.get(address_space, self._pointers[0])[0]

    def bits(self, type_: Type | str) -> int:
        """The width of a scalar or a vector."""
        match self.resolve(type_):
            case Integer(bits):
                return bits
            case Pointer(address_space):
                return self.pointer_bits(address_space)
            case Primitive(name) if name in FLOAT_BITS:
                return FLOAT_BITS[name]
            case Primitive("x86_mmx"):
                return 64
            case Vector(count, element, False):
                return count * self.bits(element)
        raise Unsized(str(type_))

    def size(self, type_: Type | str) -> int:
        """The distance between two elements of an array of this type."""
        return self._measure(type_)[0]

    def alignment(self, type_: Type | str) -> int:
        return self._measure(type_)[1]

    def offsets(self, struct: Struct) -> list[int]:
        """Where each field starts, and then where the last one ends."""
        offsets, end = [], 0
        for field in struct.fields:
            size, alignment = self._measure(field)
            offsets.append(end if struct.packed else align_up(end, alignment))
            end = offsets[-1] + size
        return [*offsets, end]

    def store_size(self, type_: Type | str) -> int:
        """The bytes that a load or a store touches: 10 for an `x86_fp80`, whose size is 16."""
        is_aggregate = isinstance(self.resolve(type_), (Array, Struct))
        return self.size(type_) if is_aggregate else (self.bits(type_) + 7) // 8

    def member(self, type_: Type, path: Iterable[int]) -> Type:
        """The type that these indices lead to inside a struct, an array or a vector."""
        for index in path:
            match self.resolve(type_):
                case Struct(fields) if 0 <= index < len(fields):
                    type_ = fields[index]
                case Array(_, element) | Vector(_, element):
                    type_ = element
                case _:
                    raise Error(f"the type '{type_}' has no member {index}")
        return type_

    def offset(self, type_: Type, path: Iterable[int]) -> int:
        """Where the member that these indices lead to starts."""
        key = (type_, tuple(path))
        if key not in self._offsets:
            self._offsets[key] = sum(self._steps(*key))
        return self._offsets[key]

    def _steps(self, type_: Type, path: Path) -> Iterator[int]:
        for index in path:
            outer, type_ = self.resolve(type_), self.member(type_, (index,))
            if isinstance(outer, Struct):
                yield self.offsets(outer)[index]
            elif isinstance(outer, Vector) and self.bits(type_) != 8 * self.size(type_):
                raise Unsized(str(outer))  # its lanes are packed, and need not start at a byte
            else:
                yield index * self.size(type_)

    def fields(self, type_: Type) -> dict[Path, Type] | None:
        """The scalars and vectors in a type, or None if there are too many to follow."""
        if type_ not in self._fields:
            self._fields[type_] = self._flatten(type_)
        return self._fields[type_]

    def _flatten(self, type_: Type) -> dict[Path, Type] | None:
        found: dict[Path, Type] = {}
        pending: list[tuple[Path, Type]] = [((), type_)]
        for path, member in pending:
            match member := self.resolve(member):
                case Struct(members):
                    pending += [((*path, index), field) for index, field in enumerate(members)]
                case Array(count, element) if count <= MOST_FIELDS:
                    pending += [((*path, index), element) for index in range(count)]
                case Array():
                    return None
                case _ if member != VOID:
                    found[path] = member
            if len(found) > MOST_FIELDS or len(pending) > 4 * MOST_FIELDS:
                return None
        return found

    def _measure(self, type_: Type | str) -> tuple[int, int]:
        if type_ not in self._measured:
            try:
                self._measured[type_] = self._work_out(self.resolve(type_))
            except RecursionError:
                raise Unsized(str(type_)) from None
        return self._measured[type_]

    def _work_out(self, type_: Type) -> tuple[int, int]:
        if isinstance(type_, Array):
            size, alignment = self._measure(type_.element)
            return type_.count * size, alignment
        if isinstance(type_, Struct):
            own = 1 if type_.packed else max(map(self.alignment, type_.fields), default=1)
            alignment = 1 if type_.packed else max(own, self._aggregate_alignment)
            return align_up(align_up(self.offsets(type_)[-1], own), alignment), alignment
        bits = self.bits(type_)
        if isinstance(type_, Pointer):
            alignment = self._pointers.get(type_.address_space, self._pointers[0])[1] // 8
        elif isinstance(type_, Integer):
            table = self._alignments["i"]
            alignment = table[min((w for w in table if w >= bits), default=max(table))] // 8
        else:
            table = self._alignments["v" if isinstance(type_, Vector) else "f"]
            alignment = table[bits] // 8 if bits in table else _natural_alignment(bits)
        alignment = max(1, alignment)
        return align_up((bits + 7) // 8, alignment), alignment
