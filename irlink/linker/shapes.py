"""Reads the `Shape` of each symbol.

A module has thousands of functions but few ways to start a header, to list parameters and to end
one. Each of those three parts is parsed once, however often it occurs.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from ..ir import marks
from ..ir.attributes import NO_ATTRIBUTES, Attributes, attribute_key
from ..ir.cursor import Cursor, Malformed, parse_type
from ..ir.headers import (
    LOCAL_LINKAGES,
    AliasHeader,
    Binding,
    FunctionHeader,
    Header,
    Parameter,
    read_header,
    read_parameters,
    words,
)
from ..ir.layout import X86_64, DataLayout, Unsized
from ..ir.lexer import mask
from ..ir.scanner import Entity
from ..ir.types import FunctionType, Named, Pointer, Type
from .summary import Shape

K = TypeVar("K")
V = TypeVar("V")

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
_HINTS = re.compile(
    r" (?:noundef|nonnull|nocapture|readonly|writeonly|noalias|align \d++|dereferenceable\(\d++\)"
    r"|captures\(none\)|(?<=[\w)] )%[\w.]++(?=[,)]))(?![\w.])"
)
_GROUP = re.compile(r" #\d++")
# A variable as LLVM prints a vtable, type information or a string. Its value need not be read.
_PLAIN_VARIABLE = re.compile(
    r" = ((?:[a-z_]++ )*?(?:global|constant) (?:\w++|\[\d++ x \w++\]|\{[^{}%]*+\}))"
    r'(?: (?:c"_*+"|\{[^"!]*\}|[-\w]++))?((?:, comdat)?(?:, align \d++)?)(?:, ![\w.]++ !\d++)*+'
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


@lru_cache(maxsize=2**14)
def _without_hints(text: str) -> str:
    """Far fewer headers differ once the commonest hints and the parameters' names are gone."""
    if "byval" in text:  # its alignment is no hint
        return text
    quoted, quote, rest = text.rpartition('"')
    return quoted + quote + _HINTS.sub("", rest)


class _Memo(dict[K, V]):
    """A function's results by argument. A hit never leaves C."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function

    def __missing__(self, key: K) -> V:
        value = self[key] = self._function(key)
        return value


class Shapes:
    """`groups` is None for a module with no device marks, whose groups then need no reading."""

    def __init__(
        self,
        text: str,
        masked: str,
        datalayout: str,
        types: Mapping[str, str],
        groups: Mapping[str, str] | None,
    ) -> None:
        self._text, self._masked = text, masked
        self._type_texts, self._groups = types, groups
        self._types: dict[str, Type] = {}
        self._expansions: dict[Type, Type] = {}
        self._layout = DataLayout(datalayout or X86_64, self._resolve)
        self._plain = _Memo(_without_hints)
        self._ends = _Memo(self._plain_end)
        self._functions = _Memo(self._from_parts)
        self._signatures = _Memo[str, str](lambda text: self._spell_parameters(*_parameters(text)))
        self._variables = _Memo(self._plain_variable)
        self._values = _Memo(self._spell_value)

    def close(self) -> None:
        """The memos refer back to this object, which would keep both texts until a collection."""
        self._text = self._masked = ""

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

    def _spell_value(self, value: tuple[Type, Attributes]) -> str:
        type_, attributes = value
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
        spelled = [self._values[each[:2]] for each in parameters]
        return f"({', '.join([*spelled, *['...'] * variadic])})"

    def _function(
        self, start: FunctionHeader, parameters: str, end: FunctionHeader, has_debug_info: bool
    ) -> Shape:
        binding = Binding(*start.binding[:-1], end.binding.unnamed_addr)
        result = self._values[start.result, start.result_attributes]
        attributes = self._expand_groups(end.attributes)
        return Shape(
            "function",
            start.is_definition,
            binding,
            self._layout.address_spaces["P"] if end.address_space is None else end.address_space,
            f"{start.convention} {result} {parameters}".lstrip() if parameters else "",
            marks=tuple(attributes and attributes.only((marks.DEVICE_CALL, marks.FUNCTION_ID))),
            is_stub=bool(attributes) and start.is_definition and attributes.has(marks.STUB),
            has_debug_info=has_debug_info,
        )

    def _expand_groups(self, attributes: Attributes) -> Attributes:
        found: list[str] = []
        if self._groups is None:
            return NO_ATTRIBUTES
        for each in attributes:
            if each[0] != "#":
                found.append(each)
            elif group := self._groups.get(f"#{int(each[1:])}"):
                found += Cursor(group, mask(group).find("{") + 1).attributes()
        return Attributes(found)

    def function(self, entity: Entity, name: str) -> tuple[Shape, str | None]:
        """A function's shape and comdat."""
        text = self._text
        _, start, end, name_start, name_end = entity
        if parts := _PARTS.match(self._masked, name_end, end):
            clauses_start, clauses_end = parts.span(2)
            key = (
                self._plain[text[start:name_start]],
                self._plain[text[name_end:clauses_start]],
                self._ends[text[clauses_start:clauses_end]],
                "!dbg" in parts[3],
            )
            if known := self._functions[key]:
                return (known[0], name) if known[1] == _OWN_NAME else known
        header = FunctionHeader.read(Cursor(text[start:end]))
        parameters = self._spell_parameters(header.parameters, header.variadic)
        parameters = "" if header.binding.is_local else parameters
        has_debug_info = header.is_definition and "!dbg" in dict(header.metadata)
        return self._function(header, parameters, header, has_debug_info), header.comdat

    def _plain_end(self, clauses: str) -> str:
        return _GROUP.sub("", clauses) if self._groups is None and '"' not in clauses else clauses

    def _from_parts(self, key: tuple[str, str, str, bool]) -> tuple[Shape, str | None] | None:
        start, parameters, end, has_debug_info = key
        try:
            header, clauses = _start(start), _clauses(end)
            signature = "" if header.binding.is_local else self._signatures[parameters]
            return self._function(header, signature, clauses, has_debug_info), clauses.comdat
        except Malformed:
            # A brace in the header was taken for the body's, or the header is wrong.
            return None

    def data(self, entity: Entity, name: str) -> tuple[Shape, str | None, AliasHeader | None]:
        """The shape and comdat of a variable, alias or ifunc, and the header of the last two."""
        if local := _LOCAL_VARIABLE.match(self._masked, entity.name_end, entity.end):
            return _LOCAL_SHAPES[local[1]], None, None
        if plain := _PLAIN_VARIABLE.fullmatch(self._masked, entity.name_end, entity.end):
            with suppress(Malformed):
                shape = self._variables[plain[1], plain[2]]
                return shape, name if "comdat" in plain[2] else None, None
        return self._data(read_header(self._text[entity.start : entity.end]))

    def _plain_variable(self, parts: tuple[str, str]) -> Shape:
        start, clauses = parts
        value = "" if start.startswith(("external ", "extern_weak ")) else " undef"
        return self._data(read_header(f"@v = {start}{value}{clauses}"))[0]

    def _data(self, header: Header) -> tuple[Shape, str | None, AliasHeader | None]:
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
