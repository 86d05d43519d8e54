"""Reads the `Shape` of each symbol.

A module has thousands of functions but few ways to start a header, to list parameters and to end
one. Each of those three parts is parsed once, however often it occurs.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from ..ir import marks
from ..ir.attributes import Attributes, attribute_key
from ..ir.cursor import Cursor, Malformed, parse_type
from ..ir.headers import (
    LOCAL_LINKAGES,
    AliasHeader,
    Binding,
    FunctionHeader,
    Parameter,
    read_header,
    read_parameters,
    words,
)
from ..ir.layout import X86_64, DataLayout, Unsized
from ..ir.scanner import Entity
from ..ir.types import FunctionType, Named, Pointer, Type
from .summary import Shape

# Attributes that change how a value travels. The rest are hints.
_ABI_FLAGS = frozenset(
    ("zeroext", "signext", "inreg", "nest", "swiftself", "swiftasync", "swifterror", "alignstack")
)
_ABI_MEMORY = frozenset(("byval", "sret", "byref", "inalloca", "preallocated"))
_LONGEST_EXPANSION = 4096
_OWN_NAME = "\0"
_PARTS = re.compile(
    r"\s*+(\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\))"  # parameters
    r"([^{!]*+)((?:![-\w$.]++\s++!\d++\s*+)*+)(?:\{|\Z)"  # clauses, then metadata
)
_LOCAL_VARIABLE = re.compile(r"\s*+=\s*+(private|internal)\b(?![^;]*?(?:comdat|alias|ifunc))")


@lru_cache(maxsize=2**14)
def _start(text: str) -> FunctionHeader:
    return FunctionHeader.read(Cursor(f"{text}f(){' {' * text.startswith('define')}"))


@lru_cache(maxsize=2**14)
def _parameters(text: str) -> tuple[tuple[Parameter, ...], bool]:
    return read_parameters(Cursor(text))


@lru_cache(maxsize=2**14)
def _clauses(text: str) -> FunctionHeader:
    return FunctionHeader.read(Cursor(f'declare void @"\\00"() {text}'))


class Shapes:
    def __init__(
        self,
        text: str,
        masked: str,
        datalayout: str,
        types: Mapping[str, str],
        groups: Mapping[str, str],
    ) -> None:
        self._text, self._masked = text, masked
        self._type_texts, self._groups = types, groups
        self._types: dict[str, Type] = {}
        self._expansions: dict[Type, Type] = {}
        self._layout = DataLayout(datalayout or X86_64, self._resolve)
        self._functions: dict[tuple[str, str, str, bool], tuple[Shape, str | None]] = {}
        self._signatures: dict[str, str] = {}
        self._marked = "device-call" in text or "cudaq-fnid" in text or "irlink-stub" in text

    def _resolve(self, type_: Type) -> Type:
        if not isinstance(type_, Named):
            return type_
        if type_.name not in self._types:
            self._types[type_.name] = type_
            body = self._type_texts.get(type_.name, "opaque")
            if body != "opaque":
                self._types[type_.name] = self._resolve(parse_type(body))
        return self._types[type_.name]

    def _expand(self, type_: Type) -> Type:
        """The type with no names and no pointees, so that it means the same in any module."""
        if isinstance(type_, Pointer):
            return Pointer(type_.address_space)
        if type_ not in self._expansions:
            self._expansions[type_] = type_
            expansion = self._resolve(type_).map(self._expand)
            if len(str(expansion)) > _LONGEST_EXPANSION:
                expansion = Named(f"{self._size(type_)} bytes")
            self._expansions[type_] = expansion
        return self._expansions[type_]

    def _size(self, type_: Type) -> int:
        try:
            return self._layout.size(type_)
        except Unsized:
            return -1

    def _value(self, type_: Type, attributes: Attributes) -> str:
        parts = [str(self._expand(type_))]
        for spelling in attributes:
            key = attribute_key(spelling)
            if key in _ABI_FLAGS:
                parts.append(spelling)
            elif key in _ABI_MEMORY:
                pointee = parse_type(attributes.value(key) or "void")
                parts.append(f"{key}({self._size(pointee)})")
                if key == "byval":
                    parts.append(attributes.value("align") or str(self._expand(pointee)))
        return " ".join(parts)

    def _spell_parameters(self, parameters: tuple[Parameter, ...], variadic: bool) -> str:
        spelled = [self._value(each.type, each.attributes) for each in parameters]
        return f"({', '.join([*spelled, *['...'] * variadic])})"

    def _function(self, start: FunctionHeader, parameters: str, end: FunctionHeader) -> Shape:
        binding = start.binding._replace(unnamed_addr=end.binding.unnamed_addr)
        signature = words(
            start.convention, self._value(start.result, start.result_attributes), parameters
        )
        attributes = self._expand_groups(end.attributes) if self._marked else Attributes()
        return Shape(
            "function",
            start.is_definition,
            binding,
            self._layout.address_spaces["P"] if end.address_space is None else end.address_space,
            "" if binding.is_local else signature,
            marks=tuple(attributes.only((marks.DEVICE_CALL, marks.FUNCTION_ID))),
            is_stub=start.is_definition and attributes.has(marks.STUB),
        )

    def _expand_groups(self, attributes: Attributes) -> Attributes:
        found: list[str] = []
        for each in attributes:
            group = self._groups.get(f"#{int(each[1:])}", "{") if each[0] == "#" else None
            found += Cursor(group, group.index("{") + 1).attributes() if group else [each]
        return Attributes(found)

    def function(self, entity: Entity, name: str) -> tuple[Shape, str | None]:
        """A function's shape and comdat."""
        text = self._text
        if parts := _PARTS.match(self._masked, entity.name_end, entity.end):
            (_, _), (start, middle), (_, end), _ = parts.regs
            key = (
                text[entity.start : entity.name_start],
                text[start:middle],
                text[middle:end],
                "!dbg" in parts[3],
            )
            known = self._functions.get(key) or self._from_parts(key)
            if known:
                return (known[0], name) if known[1] == _OWN_NAME else known
        header = FunctionHeader.read(Cursor(text[entity.start : entity.end]))
        shape = self._function(
            header, self._spell_parameters(header.parameters, header.variadic), header
        )
        has_debug_info = header.is_definition and "!dbg" in dict(header.metadata)
        return shape._replace(has_debug_info=has_debug_info), header.comdat

    def _from_parts(self, key: tuple[str, str, str, bool]) -> tuple[Shape, str | None] | None:
        start, parameters, end, has_debug_info = key
        try:
            if parameters not in self._signatures:
                self._signatures[parameters] = self._spell_parameters(*_parameters(parameters))
            shape = self._function(_start(start), self._signatures[parameters], _clauses(end))
        except Malformed:
            # A brace in the header was taken for the body's, or the header is wrong.
            return None
        shape = shape._replace(has_debug_info=True) if has_debug_info else shape
        self._functions[key] = (shape, _clauses(end).comdat)
        return self._functions[key]

    def data(self, entity: Entity) -> tuple[Shape, str | None, AliasHeader | None]:
        """The shape and comdat of a variable, alias or ifunc, and the header of the last two."""
        if local := _LOCAL_VARIABLE.match(self._masked, entity.name_end, entity.end):
            return _LOCAL_SHAPES[local[1]], None, None
        header = read_header(self._text[entity.start : entity.end])
        assert not isinstance(header, FunctionHeader)
        type_, space = header.value_type, header.address_space or 0
        if isinstance(type_, FunctionType):
            parameters = self._spell_parameters(
                tuple(map(Parameter, type_.parameters)), type_.variadic
            )
            signature, size = words(self._expand(type_.result), parameters), -1
        else:
            size = self._size(type_)
            signature = words(header.binding.thread_local and "thread_local", f"{size} bytes")
        if isinstance(header, AliasHeader):
            return Shape(header.keyword, True, header.binding, space, signature, size), None, header
        shape = Shape(
            "variable",
            header.is_definition,
            header.binding,
            space,
            signature,
            size,
            header.align,
            header.is_constant,
        )
        return shape, header.comdat, None


_LOCAL_SHAPES = {linkage: Shape("variable", True, Binding(linkage)) for linkage in LOCAL_LINKAGES}
