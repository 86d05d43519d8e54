"""Appending arrays, such as `llvm.global_ctors`: which elements stay, and whether they can join."""

from __future__ import annotations

from collections.abc import Iterator

from irlink.ir.syntax.cursor import CONSTANT_WORDS, Cursor, elements, typed_value
from irlink.ir.syntax.headers import VariableHeader
from irlink.ir.syntax.lexer import encode, referenced_names, unescape
from irlink.ir.syntax.types import Array, Pointer, Type
from irlink.linker.inputs.input_module import InputModule
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Note, error

from .resolve import Entry, Rank, Resolution, is_shared

USED_LISTS = ("llvm.used", "llvm.compiler.used")
STRUCTORS = ("llvm.global_ctors", "llvm.global_dtors")


def array_header(entry: Entry) -> VariableHeader:
    header = entry.unit.header(entry.symbol)
    assert isinstance(header, VariableHeader)
    return header


def element_type(header: VariableHeader) -> Type:
    return header.value_type.element if isinstance(header.value_type, Array) else header.value_type


def parts(resolution: Resolution, name: str) -> list[Entry]:
    return [entry for entry in resolution.entries[name] if entry.symbol.linkage == "appending"]


def all_elements(header: VariableHeader) -> list[str]:
    value, type_ = header.initializer, header.value_type
    if value in CONSTANT_WORDS and isinstance(type_, Array):
        return [f"{type_.element} {value}"] * type_.count
    if value.startswith('c"'):
        return [f"i8 {byte - 256 * (byte > 127)}" for byte in encode(unescape(value))]
    return elements(value)


def _runs(resolution: Resolution, unit: InputModule, key: str) -> bool:
    """A constructor goes with the global that it initialises, if that yields to an earlier one."""
    symbol = unit.symbols[key]
    if not symbol.is_definition or resolution.lost_comdat(unit, symbol):
        return False
    if not is_shared(symbol):
        return True
    entries = resolution.entries[key]
    position = next(i for i, entry in enumerate(entries) if entry.unit is unit)
    return resolution.wins(unit, symbol) or all(
        earlier.rank < entries[position].rank for earlier in entries[:position]
    )


def _is_discarded(resolution: Resolution, unit: InputModule, element: str) -> bool:
    """Whether it names a member of a comdat that lost, for which no other copy stands."""
    return any(
        resolution.lost_comdat(unit, symbol)
        and not (is_shared(symbol) and resolution.winners[symbol.name].defines)
        for symbol in map(unit.symbols.__getitem__, referenced_names(element))
    )


def _key(fields: list[str]) -> str | None:
    return min(referenced_names(fields[2]), default=None) if len(fields) == 3 else None


def structor_keys(entry: Entry) -> list[str]:
    """The globals that the constructors or destructors of one input's part go with."""
    structors = (elements(typed_value(element)[1]) for element in all_elements(array_header(entry)))
    return list(filter(None, map(_key, structors)))


def kept_elements(resolution: Resolution, entry: Entry) -> list[str]:
    """The elements of one input's part, each with its type."""
    found = all_elements(array_header(entry))
    if entry.symbol.name in USED_LISTS:
        return [element for element in found if not _is_discarded(resolution, entry.unit, element)]
    if entry.symbol.name not in STRUCTORS:
        return found
    kept = []
    for element in found:
        type_, value = typed_value(element)
        fields = elements(value)
        key = _key(fields)
        if key is None or _runs(resolution, entry.unit, key):
            if key is not None and not resolution.wins(entry.unit, entry.unit.symbols[key]):
                # Code generation would drop it, once the key is a declaration in its module.
                element = f"{type_} {{ {fields[0]}, {fields[1]}, {Cursor(fields[2]).type()} null }}"
            kept.append(element)
    return kept


def _structure(unit: InputModule, type_: Type, depth: int = 0) -> Type:
    if isinstance(type_, Pointer):
        return Pointer(type_.address_space)
    resolved = unit.module.resolve(type_) if "%" in str(type_) and depth < 20 else type_
    return resolved.map(lambda inner: _structure(unit, inner, depth + 1))


def _traits(entry: Entry) -> dict[str, object]:
    header = array_header(entry)
    return {
        "constness": header.is_constant,
        "alignment": header.align,
        "visibility": header.binding.visibility,
        "unnamed_addr": header.binding.unnamed_addr == "unnamed_addr",
        "section": header.section or "",
        "address space": header.address_space or 0,
        "element type": _structure(entry.unit, element_type(header)),
    }


def conflicts(resolution: Resolution) -> Iterator[Diagnostic]:
    for name in resolution.appending:
        first, *others = parts(resolution, name)
        expected = _traits(first) if others else {}
        reasons = [
            (entry, "here it is not an appending array")
            for entry in resolution.entries[name]
            if entry.rank > Rank.DECLARATION and entry.symbol.linkage != "appending"
        ]
        for entry in others:
            differing = [what for what, value in _traits(entry).items() if value != expected[what]]
            reasons += [(entry, f"the parts differ in {' and '.join(differing)}")] * bool(differing)
        for entry, reason in reasons:
            message = f"cannot join the appending array {describe(name)}: {reason}"
            yield error(message, entry.location, Note("the first part is here", first.location))
