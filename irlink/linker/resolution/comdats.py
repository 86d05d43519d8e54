"""Chooses which input's copy of each comdat stays, by LLVM's selection kinds."""

from __future__ import annotations

from typing import NamedTuple

from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import VariableHeader
from irlink.linker.index.summary import Symbol
from irlink.linker.inputs.input_module import InputModule
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Location, Note, error

_SELECTIONS = ("any", "exactmatch", "largest", "nodeduplicate", "samesize")


class Choice(NamedTuple):
    unit: InputModule
    selection: str


class _Conflict(Exception):
    pass


def _leader(unit: InputModule, name: str) -> Symbol:
    """The variable whose size or contents decide."""
    symbol = unit.symbols.get(unit.base_object(name))
    if symbol is None or symbol.shape.kind != "variable":
        raise _Conflict("its selection kind depends on data, but it is not named after a variable")
    return symbol


def _contents(unit: InputModule, symbol: Symbol) -> object:
    header = unit.header(symbol)
    assert isinstance(header, VariableHeader)
    tokens = lexer.tokenize(f"{header.value_type} {header.initializer}")
    return [lexer.unescape(token) if token[-1] == '"' else token for token in tokens]


def _choose(name: str, held: Choice, rival: Choice) -> Choice:
    selections = {held.selection, rival.selection}
    if len(selections) > 1 and selections != {"any", "largest"}:
        raise _Conflict(f"it is '{rival.selection}' here but '{held.selection}' there")
    if rival.unit.is_override and rival.selection != "nodeduplicate":
        return rival
    if selections <= {"any"} or "nodeduplicate" in selections:
        return held
    held_leader, rival_leader = _leader(held.unit, name), _leader(rival.unit, name)
    held_size, rival_size = held_leader.shape.size, rival_leader.shape.size
    if "largest" in selections:
        return Choice((rival if rival_size > held_size else held).unit, "largest")
    if "samesize" in selections and held_size != rival_size:
        raise _Conflict(
            f"it must have one size, but has {rival_size} bytes here and {held_size} there"
        )
    if "exactmatch" in selections and (
        _contents(held.unit, held_leader) != _contents(rival.unit, rival_leader)
    ):
        raise _Conflict("it must match exactly, but its contents differ")
    return held


def _place(unit: InputModule, name: str) -> Location:
    return unit.locate_offset(unit.comdat_offsets[name])


def declaration(name: str, selection: str) -> str:
    return f"{lexer.spell('$', name)} = comdat {selection}"


def choose_comdats(units: list[InputModule], findings: list[Diagnostic]) -> dict[str, Choice]:
    chosen: dict[str, Choice] = {}
    for unit in units:
        # LLVM never sees a comdat that has no member in an earlier input.
        used = {symbol.comdat for symbol in unit.summary.symbols}
        choices = {selection: Choice(unit, selection) for selection in _SELECTIONS}
        for name, selection in unit.summary.comdats.items():
            held = chosen.get(name)
            if held is None:
                if name in used:
                    chosen[name] = choices[selection]
            elif selection != "any" or held.selection != "any" or unit.is_override:
                try:
                    choice = _choose(name, held, choices[selection])
                    chosen[name] = choice if name in used else held
                except _Conflict as conflict:
                    other = Note("the other is here", _place(held.unit, name))
                    message = f"cannot link the comdat {describe(name)}: {conflict}"
                    findings.append(error(message, _place(unit, name), other))
    return chosen
