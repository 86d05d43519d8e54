"""Reads the `Shape` of each symbol.

A module has thousands of functions but few ways to start a header, to list parameters and to end
one. Each of those three parts is parsed once, however often it occurs, and a header that names no
type has one shape in all modules.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TypeVar

from irlink.ir import marks
from irlink.ir.data_layout import X86_64, DataLayout, Unsized
from irlink.ir.syntax.abi_attributes import FLAGS, IN_MEMORY
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes, attribute_key
from irlink.ir.syntax.cursor import Cursor, Malformed, parse_type, too_deep
from irlink.ir.syntax.headers import (
    LOCAL_LINKAGES,
    AliasHeader,
    Binding,
    FunctionHeader,
    Header,
    Parameter,
    VariableHeader,
    read_header,
    read_parameters,
    words,
)
from irlink.ir.syntax.lexer import mask, name_of, references
from irlink.ir.syntax.scanner import Entity, Run
from irlink.ir.syntax.types import FunctionType, Named, Pointer, Type

from .summary import SymbolInfo

K = TypeVar("K")
V = TypeVar("V")
_Parts = tuple[str, str, str, bool]  # the start, the parameters, the clauses, and any `!dbg`
Row = tuple[str, SymbolInfo, str | None, int, int]  # the fields of a `Symbol`
_Known = tuple[SymbolInfo, str | None] | None  # with the comdat

_LONGEST_EXPANSION = 4096
_MOST_REMEMBERED = 2**14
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
    r" = ((?:[a-z_]++ )*?(?:global|constant)) (\w++|\[\d++ x \w++\]|\{[^{}%]*+\})"
    r'(?: (?:c"_*+"|\{[^"!]*\}|[-\w]++))?((?:, comdat)?(?:, align \d++)?)(?:, ![\w.]++ !\d++)*+'
)
_LOCAL_VARIABLE = re.compile(r"\s*+=\s*+(private|internal)\b")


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
def _variable(start: str, clauses: str) -> VariableHeader:
    value = "" if start.startswith(("external ", "extern_weak ")) else " undef"
    return VariableHeader.read(Cursor(f"@v = {start} i8{value}{clauses}"))


_type = lru_cache(maxsize=2**14)(parse_type)


@lru_cache(maxsize=2**14)
def _without_hints(text: str) -> str:
    """Far fewer headers differ once the commonest hints and the parameters' names are gone."""
    if "byval" in text:  # its alignment is no hint
        return text
    quoted, quote, rest = text.rpartition('"')
    return quoted + quote + _HINTS.sub("", rest)


@lru_cache(maxsize=2**14)
def _parts(before: str, after: str, has_marks: bool) -> _Parts | None:
    """Cut up the text on either side of a function's name, and drop what no shape depends on."""
    found = _PARTS.match(mask(after))
    if found is None or before.startswith("define") != found[0].endswith("{"):
        return None
    parameters, clauses = after[: found.start(2)], after[slice(*found.span(2))]
    if not has_marks and '"' not in clauses:
        clauses = _GROUP.sub("", clauses)
    return _without_hints(before), _without_hints(parameters), clauses, "!dbg" in found[3]


def _placed(fault: Malformed | RecursionError, start: int) -> Malformed:
    """A fault in the entity at `start`, with its offset in the module."""
    if isinstance(fault, RecursionError):  # through a chain of named types
        return too_deep(start)
    return type(fault)(fault.message, start + fault.offset)


@lru_cache(maxsize=4)
def _shared_by_modules(datalayout: str) -> dict[_Parts, _Known]:
    return {}


class _Memo(dict[K, V]):
    """A function's results by argument. A hit never leaves C."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function

    def __missing__(self, key: K) -> V:
        value = self[key] = self._function(key)
        return value


class SymbolReader:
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
        # The globals that each alias and ifunc read so far points at.
        self.indirect: dict[str, tuple[str, ...]] = {}
        self._types: dict[str, Type] = {}
        self._expansions: dict[Type, Type] = {}
        self._datalayout = datalayout or X86_64
        self._shared = _shared_by_modules(datalayout)
        self._functions = _Memo(self._shared_or_own)
        self._signatures = _Memo[str, str](lambda text: self._spell_parameters(*_parameters(text)))
        self._variables = _Memo(self._plain_variable)
        self._values = _Memo(self._spell_value)

    @cached_property
    def _layout(self) -> DataLayout:
        return DataLayout(self._datalayout, self._resolve)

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
                self._types[type_.name] = self._resolve(_type(body))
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
            if key in FLAGS:
                parts.append(spelling)
            elif key in IN_MEMORY:
                pointee = _type(attributes.value(key) or "void")
                parts.append(f"{key}({self._size(pointee)})")
                if key == "byval":
                    parts.append(attributes.value("align") or str(self._expand(pointee)))
        return " ".join(parts)

    def _spell_parameters(self, parameters: tuple[Parameter, ...], variadic: bool) -> str:
        spelled = [self._values[each[:2]] for each in parameters]
        return f"({', '.join([*spelled, *['...'] * variadic])})"

    def _function(
        self, start: FunctionHeader, parameters: str, end: FunctionHeader, has_debug_info: bool
    ) -> SymbolInfo:
        binding = Binding(*start.binding[:-1], end.binding.unnamed_addr)
        result = self._values[start.result, start.result_attributes]
        attributes = self._expand_groups(end.attributes)
        return SymbolInfo(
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

    def of_run(self, run: Run) -> Iterator[Row]:
        text, has_marks, shapes = self._text, self._groups is not None, self._functions
        for found in run.matches:
            start, (name_start, name_end), end = found.start(), found.span("name"), found.end("end")
            after = text[name_end : found.end("rest")]
            if "!" in after and (node := found["rest"].find(" !dbg ")) >= 0:
                # Its number would make every header differ. One in a body is never read.
                after = after[:node] + " !dbg !0 {"
            try:
                parts = _parts(text[start:name_start], after, has_marks)
                known = parts and shapes[parts]
            except RecursionError as fault:
                raise _placed(fault, start) from None
            name = text[name_start:name_end]
            if known and name[0] > "9":  # neither quoted nor a number
                shape, comdat = known
                yield name, shape, name if comdat == _OWN_NAME else comdat, start, end
            else:
                yield self.of(run.entity(found), known)

    def of(self, entity: Entity, known: _Known = None) -> Row:
        """Any symbol, in any layout."""
        kind, start, end, name_start, name_end = entity
        name = name_of(self._text[name_start - 1 : name_end])
        try:
            read = self._data if kind == "global" else self._function_in_full
            shape, comdat = known or read(entity, name)
        except (Malformed, RecursionError) as fault:
            raise _placed(fault, start) from None
        return name, shape, name if comdat == _OWN_NAME else comdat, start, end

    def _function_in_full(self, entity: Entity, name: str) -> tuple[SymbolInfo, str | None]:
        if entity.kind == "declare":  # one with a `"key"="value"` is in no run
            before = self._text[entity.start : entity.name_start]
            parts = _parts(before, self._text[entity.name_end : entity.end], True)
            if known := parts and self._functions[parts]:
                return known
        header = FunctionHeader.read(Cursor(self._text[entity.start : entity.end]))
        parameters = self._spell_parameters(header.parameters, header.variadic)
        parameters = "" if header.binding.is_local else parameters
        has_debug_info = header.is_definition and "!dbg" in dict(header.metadata)
        return self._function(header, parameters, header, has_debug_info), header.comdat

    def _shared_or_own(self, parts: _Parts) -> _Known:
        if self._groups is not None or "%" in parts[0] or "%" in parts[1]:
            return self._from_parts(parts)
        if (known := self._shared.get(parts)) is None:
            if len(self._shared) > _MOST_REMEMBERED:
                self._shared.clear()
            known = self._shared[parts] = self._from_parts(parts)
        return known

    def _from_parts(self, parts: _Parts) -> _Known:
        start, parameters, end, has_debug_info = parts
        try:
            header, clauses = _start(start), _clauses(end)
            signature = "" if header.binding.is_local else self._signatures[parameters]
            return self._function(header, signature, clauses, has_debug_info), clauses.comdat
        except Malformed:
            # A brace in the header was taken for the body's, or the header is wrong.
            return None

    def _data(self, entity: Entity, name: str) -> tuple[SymbolInfo, str | None]:
        """The shape and comdat of a variable, an alias or an ifunc."""
        if local := _LOCAL_VARIABLE.match(self._masked, entity.name_end, entity.end):
            rest = self._masked[local.end() : entity.end]
            if "comdat" not in rest and "alias" not in rest and "ifunc" not in rest:
                return _LOCAL_SHAPES[local[1]], None
        if plain := _PLAIN_VARIABLE.fullmatch(self._masked, entity.name_end, entity.end):
            with suppress(Malformed):
                return self._variables[plain.groups()], name if "comdat" in plain[3] else None
        header = read_header(self._text[entity.start : entity.end])
        if isinstance(header, AliasHeader):
            self.indirect[name] = tuple(used for used, _ in references(header.target))
        return self._from_header(header), header.comdat

    def _plain_variable(self, parts: tuple[str, ...]) -> SymbolInfo:
        start, type_, clauses = parts
        return self._from_header(_variable(start, clauses)._replace(value_type=_type(type_)))

    def _from_header(self, header: Header) -> SymbolInfo:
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
            return SymbolInfo(header.keyword, True, header.binding, space, signature, size)
        return SymbolInfo(
            "variable",
            header.is_definition,
            header.binding,
            space,
            signature,
            size,
            header.align,
            header.is_constant,
        )


_LOCAL_SHAPES = {
    linkage: SymbolInfo("variable", True, Binding(linkage)) for linkage in LOCAL_LINKAGES
}
