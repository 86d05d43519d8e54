"""Finds the function that a caller names, or says why there is none."""

from __future__ import annotations

from irlink.ir.syntax.headers import AliasHeader, FunctionHeader
from irlink.jit.codegen.compiler import Resolved
from irlink.linker.resolution.resolve import Entry
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, Note, error


class NoSuchSymbol(Error, KeyError):
    """A program is looked into like a dictionary."""


def definition(resolved: Resolved, name: str) -> Entry:
    resolution = resolved.link.resolution
    winner = resolution.winners[name] if name in resolved.stubs else resolution.definition(name)
    if winner and name not in resolved.link.planner.plans[winner.unit].unneeded:
        return winner
    from .missing import NearNames

    notes: list[Note | str] = list(NearNames(resolved.original).notes(name))
    if resolved.original.resolution.definition(name):
        notes = ["an input defines it, but the link or a pass has dropped it or made it local"]
    elif name == "main":
        is_qir = any(each.startswith("__quantum__rt__") for each in resolution.winners)
        notes.append("--entry NAME runs another function")
        if is_qir:
            notes.append("this is QIR: --shots N runs it on a simulator")
    raise NoSuchSymbol(error(f"the program does not define {describe(name)}", None, *notes))


def function_header(resolved: Resolved, name: str) -> FunctionHeader:
    unit, symbol, _ = winner = definition(resolved, name)
    header = unit.header(symbol)
    if isinstance(header, AliasHeader):
        declared = header.declaration()
        # What an alias points at knows how its values travel. An ifunc's resolver does not.
        target = unit.header(unit.symbols[unit.base_object(name)])
        is_same = isinstance(target, FunctionHeader) and target.value_type == header.value_type
        header = target._replace(name=name) if is_same else declared
    if not isinstance(header, FunctionHeader):
        raise Error(error(f"{describe(name)} is a variable, not a function", winner.location))
    return header
