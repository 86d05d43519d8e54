"""Which functions call which, and what a symbol leads to."""

from __future__ import annotations

from collections.abc import Iterable

from irlink.ir.entities import Function, Symbol
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module


def reached_from(module: Module, names: Iterable[str]) -> set[str]:
    """These globals and all that they lead to, by calls, tables or aliases."""
    seen = set(names)
    pending = list(seen)
    while pending:
        fresh = module.symbols[pending.pop()].references - seen
        seen |= fresh
        pending += fresh
    return seen


def definition_called(call: Instruction) -> Function | None:
    symbols = call.function.module.symbols
    symbol: Symbol | None = symbols.get(call.call.callee_name or "")
    return symbol if isinstance(symbol, Function) and symbol.is_definition else None


def callees(function: Function) -> list[Function]:
    return list(filter(None, map(definition_called, function.calls())))
