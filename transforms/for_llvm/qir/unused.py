"""What the program needs, and the removal of what it does not and QIR tools refuse."""

from __future__ import annotations

from collections.abc import Iterable

from irlink.analysis.graphs import closure
from irlink.ir import qir
from irlink.ir.entities import Function, Symbol
from irlink.ir.items import MetadataBlock
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.instructions import PADS
from irlink.support.demangle import describe
from irlink.support.diagnostics import emit, remark


def drop_idle_personalities(module: Module) -> None:
    for function in module.definitions:
        has_one = "personality" in function.text and function.header.personality
        if has_one and not function.instructions("resume", *PADS):
            function.update(personality="")


def reached(module: Module, roots: Iterable[str]) -> list[Symbol]:
    def symbols(names: Iterable[str]) -> list[Symbol]:
        return [module.symbols[name] for name in sorted(names) if name in module.symbols]

    return closure(symbols(roots), lambda symbol: symbols(symbol.references))


def needed(module: Module, roots: Iterable[str]) -> list[Symbol]:
    """All that the roots lead to, with `main`, `llvm.used`, the constructors and the like."""
    names = [*roots, "main", *(v.name for v in module.variables if v.name.startswith("llvm."))]
    for block in module.items_of(MetadataBlock):
        names += lexer.referenced_names(block.text) if "@" in block.text else ()
    return reached(module, names)


def is_foreign(symbol: Symbol) -> bool:
    """Whether it is defined neither here nor by a QIR runtime. A device call is the runtime's."""
    if symbol.is_definition or symbol.name.startswith("llvm.") or qir.is_qir_name(symbol.name):
        return False
    return not (isinstance(symbol, Function) and symbol.attributes.has('"cudaq-fnid"'))


def drop_with_users(module: Module, symbols: Iterable[Symbol]) -> None:
    """None of them may be needed."""
    doomed = list(closure(symbols, lambda symbol: _users(module, symbol)))
    for symbol in doomed:
        if symbol.is_definition and not symbol.binding.is_local:
            message = (
                f"{describe(symbol.name)} is left out: QIR tools refuse it, and it is not used"
            )
            emit(remark(message, symbol.location))
    module.remove(*doomed)


def _users(module: Module, symbol: Symbol) -> list[Symbol]:
    users = (user for user in module.users(symbol.name) if user is not symbol)
    return [user for user in users if isinstance(user, Symbol)]


def drop_declarations(module: Module) -> None:
    """Some tools refuse a declaration that they don't know, even if nothing uses it."""
    unknown = (
        symbol
        for symbol in module.symbols.values()
        if not symbol.is_definition and not qir.meanings(symbol.name)
    )
    module.remove(*(s for s in unknown if all(user is s for user in module.users(s.name))))
