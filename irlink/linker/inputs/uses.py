"""Finds where a unit mentions and calls given symbols, parsing only the bodies that may."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator

from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.calls import CALL_OPCODES, Call
from irlink.linker.index.summary import Symbol
from irlink.support.diagnostics import Location

from .input_module import InputModule

# With more names than this, the unit's whole graph of references is quicker than a search.
_MOST_NAMES_SEARCHED = 200


def users(unit: InputModule, names: Collection[str]) -> dict[str, list[Symbol]]:
    """For each of the names that is used, the symbols whose text uses it, in order."""
    symbols = unit.summary.symbols
    if len(names) > _MOST_NAMES_SEARCHED:
        graph = unit.references
    else:
        starts = [symbol.start for symbol in symbols]
        # A quoted name may be spelled in many ways. A hit in a string is weeded out below.
        pattern = re.compile(f'@(?="|{"|".join(map(re.escape, sorted(names)))})')
        hits = {bisect_right(starts, found.start()) - 1 for found in pattern.finditer(unit.text)}
        graph = {
            symbols[i].name: sorted(lexer.referenced_names(unit.text_of(symbols[i])))
            for i in sorted(hits - {-1})
        }
    found: dict[str, list[Symbol]] = {}
    for user, used in graph.items():
        for name in used:
            if name in names and name != user:
                found.setdefault(name, []).append(unit.symbols[user])
    return found


def locate_mention(unit: InputModule, user: Symbol, name: str) -> Location:
    mentions = lexer.references(unit.text_of(user))
    return unit.locate(user.name, next(at for each, at in mentions if each == name))


class Body:
    """One function of a unit, parsed apart from the rest."""

    def __init__(self, unit: InputModule, symbol: Symbol) -> None:
        self.unit, self.symbol = unit, symbol
        self.function = Module(unit.text_of(symbol), unit.name).functions[0]

    def calls(self, names: Collection[str]) -> Iterator[tuple[str, Instruction, Call]]:
        """Each direct call or invoke of one of these globals.

        A thunk's call that forwards its own `...` is left out, as it passes whatever it was given.
        """
        for instruction in self.function.instructions(*CALL_OPCODES):
            if any(name in names for name in lexer.referenced_names(instruction.text)):
                call = instruction.call
                name = call.callee_name
                if name is not None and name in names and not call.forwards_varargs:
                    yield name, instruction, call


def has_body(symbol: Symbol) -> bool:
    return symbol.shape.kind == "function" and symbol.shape.is_definition


def called(unit: InputModule, names: Collection[str]) -> set[str]:
    """Those of the names that some function of the unit calls directly."""
    holders = {user for each in users(unit, names).values() for user in each if has_body(user)}
    return {name for holder in holders for name, _, _ in Body(unit, holder).calls(names)}
