"""What a vector holds. `{ ptr, i64 }` does not say, but the loads and stores through it do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy

from irlink.analysis import Node, callee_name, calls_any, direct_callee, pointer_flow
from irlink.analysis.graphs import closure
from irlink.ir import Argument, Constant, Instruction, Value, Variable
from irlink.ir.syntax.types import PRIMITIVES, Array, Integer, Type

_BOOL, _BYTE = Integer(1), Integer(8)
SCALARS: dict[Type, numpy.dtype[Any]] = {
    _BOOL: numpy.dtype(bool),
    **{Integer(bits): numpy.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    PRIMITIVES["float"]: numpy.dtype("float32"),
    PRIMITIVES["double"]: numpy.dtype("float64"),
}
_COPIERS = ("llvm.memcpy", "llvm.memmove", "__nvqpp_vectorCopyCtor")


def _origins(value: Value, path: tuple[int, ...], user: Value) -> frozenset[Node]:
    assert isinstance(user, Instruction | Argument)
    return pointer_flow(user.function).origins(value, path)


def _innermost(type_: Type) -> Type:
    return _innermost(type_.element) if isinstance(type_, Array) else type_


def _stored_type(value: Value) -> Type:
    """A bool is kept in a byte."""
    if isinstance(value, Instruction) and value.opcode == "zext" and value.type == _BYTE:
        return value.operands[0].type
    is_bit = isinstance(value, Constant) and value.type == _BYTE and str(value) in ("0", "1")
    return _BOOL if is_bit else value.type


class Elements:
    """Follows a pointer through copies of its memory, and in and out of its module's functions."""

    def __init__(self, vectors: list[Value], path: tuple[int, ...]) -> None:
        self._stored: set[Type] = set()
        self._loaded: set[Type] = set()
        local = [vector for vector in vectors if isinstance(vector, Instruction | Argument)]
        origins = [origin for vector in local for origin in _origins(vector, path, vector)]
        self.are_allocated = len(local) == len(vectors) and all(
            isinstance(value, Instruction) and value.is_call and callee_name(value) == "malloc"
            for value, _ in origins
        )
        closure(origins, self._sharing_a_type)

    @property
    def type(self) -> Type | None:
        """None unless every access that was found agrees."""
        types = self._stored | self._loaded
        if types == {_BOOL, _BYTE}:
            return _BYTE if _BYTE in self._stored else _BOOL
        return next(iter(types)) if len(types) == 1 and types <= SCALARS.keys() else None

    def _sharing_a_type(self, origin: Node) -> Iterator[Node]:
        source = origin.value
        if isinstance(source, Variable):
            self._loaded.add(_innermost(source.header.value_type))
        if not isinstance(source, Instruction | Argument):
            return
        if isinstance(source, Instruction) and calls_any(source, *_COPIERS):
            yield from _origins(source.arguments[0], (), source)
        elif isinstance(source, Instruction) and source.is_call:
            callee = direct_callee(source)
            for end in callee.instructions("ret") if callee and callee.is_definition else ():
                yield from _origins(end.operands[0], origin.path, end)
        for address, path in pointer_flow(source.function).derived(*origin):
            for user in address.users:
                yield from self._note_use(address, path, user)

    def _note_use(self, address: Value, path: tuple[int, ...], user: Instruction) -> Iterator[Node]:
        if user.opcode == "load":
            self._loaded.add(_innermost(user.type))
        elif user.opcode == "store" and user.pointer is address:
            self._stored.add(_innermost(_stored_type(user.value)))
        elif calls_any(user, *_COPIERS[:2]):
            for side in user.arguments[:2]:
                yield from _origins(side, (), user)
        elif user.is_call and (callee := direct_callee(user)) and callee.is_definition:
            pairs = zip(callee.arguments, user.arguments, strict=False)
            yield from (Node(parameter, path) for parameter, given in pairs if given is address)
