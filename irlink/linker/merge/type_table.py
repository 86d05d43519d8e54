"""Merges named struct types by name, so that `%Qubit` stays `%Qubit`.

Two inputs share a type when it has the same name and body in both, and so have the types that it
mentions. An opaque type that is only pointed at takes the body that another input gives it. Any
other clash renames the later one.
"""

from __future__ import annotations

from itertools import chain

from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.types import Named, Pointer, Type
from irlink.linker.index.summary import TypeEntry
from irlink.linker.inputs.input_module import InputModule

_OPAQUE = "opaque"


def _held_by_value(type_: Type) -> set[str]:
    found = {type_.name} if isinstance(type_, Named) else set()

    def visit(inner: Type) -> Type:
        found.update(_held_by_value(inner))
        return inner

    if not isinstance(type_, Pointer):
        type_.map(visit)
    return found


def _holds_by_value(unit: InputModule, name: str) -> bool:
    """A body would change what such a use means, and could even make a struct contain itself."""
    fields = (parse_type(entry.body) for entry in unit.summary.types if name in entry.mentions)
    declared = (
        unit.header(symbol).value_type
        for symbol in unit.summary.symbols
        if not symbol.is_definition
        and (symbol.shape.kind == "variable" or "%" in symbol.shape.signature)
    )
    return any(name in _held_by_value(type_) for type_ in chain(fields, declared))


class TypeTable:
    def __init__(self, units: list[InputModule]) -> None:
        self._entries: dict[str, TypeEntry] = {}
        self._renames_of: dict[str, dict[str, str]] = {}
        self._hiders: dict[str, list[InputModule]] = {}  # the units in which a type is opaque
        self._has_numbered_types = False
        # For each unit, the new names of its types.
        self.renames = [self._add(unit, number) for number, unit in enumerate(units)]

    def _clashes(self, own: TypeEntry, unit: InputModule) -> bool:
        held = self._entries.get(own.name)
        if own.name[0] == lexer.UNNAMED:  # numbers must follow on, so only one input keeps them
            return self._has_numbered_types
        if held is None:
            return False
        if self._mentions_renamed(held):
            return own.body != _OPAQUE
        if held.body == own.body:
            return False
        if _OPAQUE in (own.body, held.body):
            body = held.body if own.body == _OPAQUE else own.body
            is_struct = "".join(lexer.tokenize(body)[:2]).startswith(("{", "<{"))
            hiders = [unit] if own.body == _OPAQUE else self._hiders[own.name]
            return not is_struct or any(_holds_by_value(each, own.name) for each in hiders)
        return own.mentions != held.mentions or _tokens(own.body) != _tokens(held.body)

    def _mentions_renamed(self, held: TypeEntry) -> bool:
        renames = self._renames_of[held.name]
        return bool(renames) and not renames.keys().isdisjoint(held.mentions)

    def _add(self, unit: InputModule, number: int) -> dict[str, str]:
        types = {entry.name: entry for entry in unit.summary.types}
        clashing = [name for name, entry in types.items() if self._clashes(entry, unit)]
        users: dict[str, list[str]] = {}
        for entry in types.values() if clashing else ():
            held = self._entries.get(entry.name)
            for name in entry.mentions if held and held.body != _OPAQUE else ():
                users.setdefault(name, []).append(entry.name)
        renames: dict[str, str] = {}
        while clashing:
            if (name := clashing.pop()) not in renames:
                fresh = f"{name.replace(lexer.UNNAMED, 'anon.')}.m{number}"
                while fresh in self._entries or fresh in types:
                    fresh += "_"
                renames[name] = fresh
                clashing += users.get(name, ())
        for name, entry in types.items():
            final = renames.get(name, name)
            held = self._entries.get(final)
            if entry.body == _OPAQUE:
                self._hiders.setdefault(final, []).append(unit)
            if held is None or held.body == _OPAQUE:
                self._entries[final], self._renames_of[final] = entry, renames
                self._has_numbered_types |= final[0] == lexer.UNNAMED
        return dict(sorted(renames.items()))

    def definitions(self) -> list[str]:
        """The lines that define the types."""
        lines = []
        for name, entry in self._entries.items():
            body, renames = entry.body, self._renames_of[name]
            if used := {n: lexer.spell("%", renames[n]) for n in entry.mentions if n in renames}:
                body = lexer.replace_references(body, used, "%")
            lines.append(f"{lexer.spell('%', name)} = type {body}")
        return lines


def _tokens(body: str) -> list[str]:
    return [lexer.name_of(token) if token[0] == "%" else token for token in lexer.tokenize(body)]
