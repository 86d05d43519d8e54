"""The types of a module's structs and symbols, as the output will spell them."""

from __future__ import annotations

from collections.abc import Sequence

from irlink.ir.entities import Function, Symbol
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes, attribute_key
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.types import (
    FunctionType,
    Integer,
    Named,
    Pointer,
    Struct,
    Type,
    Vector,
    opaque,
    with_typed_pointers,
)

from .known import KnownTypes

BYTE = Integer(8)
# Each names the type that its parameter points at.
POINTEE_ATTRIBUTES = ("byval", "byref", "sret", "inalloca", "preallocated", "elementtype")
_STRUCTORS = ("llvm.global_ctors", "llvm.global_dtors")


def pointing_at(pointee: Type, pointer: Type) -> Type:
    """A pointer, or a vector of them, with another pointee."""
    if isinstance(pointer, Vector):
        return pointer.map(lambda lane: pointing_at(pointee, lane))
    assert isinstance(pointer, Pointer)
    return Pointer(pointer.address_space, pointee)


def _names_in(type_: Type | None) -> set[str]:
    return lexer.referenced_names(str(type_), "%")


class Scope:
    def __init__(self, module: Module, known: KnownTypes) -> None:
        """`module` has `i8*` for each `ptr`. Its structs get back the fields that are known."""
        self.module = module
        self._known = known
        self.has_shorthands = any(
            not isinstance(definition.body, Struct | None) for definition in module.types.values()
        )
        self._value_types: dict[str, Type] = {}
        self._known_signatures: list[FunctionType] = []
        self._resolved: dict[str, Type] = {}
        for name, definition in list(module.types.items()):
            if (body := known.structs.get(name)) and (own := definition.body):
                restored = self._restored(self.plain(own), body)
                if restored != self.plain(own):
                    definition.text = f"{Named(name)} = type {restored}"
        for name, symbol in list(module.symbols.items()):
            self._value_types[name] = self._decide(symbol)

    def plain(self, type_: Type) -> Type:
        """With no name for anything but a struct."""
        return self.module.spelled_out(type_).map(self.plain) if self.has_shorthands else type_

    def resolve(self, type_: Type) -> Type:
        if not isinstance(type_, Named):
            return type_
        if type_.name not in self._resolved:
            self._resolved[type_.name] = self.plain(self.module.resolve(type_))
        return self._resolved[type_.name]

    def member(self, type_: Type, index: int) -> Type:
        return self.module.layout.member(self.resolve(type_), (index,))

    def value_type(self, name: str) -> Type:
        return self._value_types[name]

    def address_type(self, name: str) -> Type:
        return pointing_at(self._value_types[name], self.module.symbols[name].type)

    def with_attributes(
        self, signature: FunctionType, attributes: Sequence[Attributes]
    ) -> FunctionType:
        """The signature that the attributes of its parameters call for."""
        pairs = zip(signature.parameters, attributes, strict=False)
        parameters = tuple(self.parameter_type(*pair) for pair in pairs)
        return FunctionType(signature.result, parameters, signature.variadic)

    def parameter_type(self, type_: Type, attributes: Attributes) -> Type:
        for spelling in attributes:
            key = attribute_key(spelling)
            if key in POINTEE_ATTRIBUTES and (pointee := attributes.value(key)):
                return pointing_at(self.plain(parse_type(pointee)), type_)
            if key == "swifterror":
                return pointing_at(Pointer(0, BYTE), type_)
        return type_

    def named_pointers(self) -> set[str]:
        """The pointers to structs, such as `%Qubit*`, that known signatures have."""
        passed = (t for known in self._known_signatures for t in (known.result, *known.parameters))
        return {str(t) for t in passed if isinstance(t, Pointer) and isinstance(t.pointee, Named)}

    def _decide(self, symbol: Symbol) -> Type:
        type_ = self.plain(symbol.header.value_type)
        if symbol.name in _STRUCTORS:
            return type_.map(self._structor)
        if known := self._known.symbol(symbol.name, type_):
            type_ = self._restored(type_, known)
            if isinstance(type_, FunctionType):
                self._known_signatures.append(type_)
        if isinstance(symbol, Function):
            assert isinstance(type_, FunctionType)
            return self.with_attributes(type_, [p.attributes for p in symbol.header.parameters])
        return type_

    def _structor(self, entry: Type) -> Type:
        entry = self.resolve(entry)
        assert isinstance(entry, Struct)
        priority, function, *key = entry.fields
        return Struct((priority, pointing_at(parse_type("void ()"), function), *key))

    def _restored(self, own: Type, known: Type) -> Type:
        """`known`, if it is still this type but for what its pointers point at."""
        known = with_typed_pointers(known)
        if opaque(own) != opaque(known):
            return own
        missing: dict[str, Type | None] = {}
        waiting = sorted(_names_in(known))
        for name in waiting:  # the list grows as it is read
            if name not in self.module.types and name not in missing:
                if name not in self._known.structs:
                    return own
                missing[name] = body = self._known.structs[name]
                waiting += sorted(_names_in(body))
        for name, body in missing.items():  # LLVM drops the structs that are only pointed at
            spelled = with_typed_pointers(body) if body else "opaque"
            self.module.add(f"{Named(name)} = type {spelled}")
        return known
