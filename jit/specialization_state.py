"""Lets code that is compiled later share a loaded module's `static` variables and functions."""

from __future__ import annotations

from irlink.ir import lexer
from irlink.ir.entities import Function, Symbol, Variable
from irlink.ir.headers import AliasHeader, Binding
from irlink.ir.module import Module
from irlink.ir.types import Pointer


def exposed_name(tag: str, name: str) -> str:
    return f"irlink.{tag}.local.{name.replace(lexer.UNNAMED, '#')}"


def taken_addresses(text: str) -> set[str]:
    """The globals that `text` names other than to call or define a function."""
    found = set()
    for name, offset in lexer.references(text):
        reference = lexer.TOKEN.match(text, offset)
        following = reference and lexer.TOKEN.match(text, reference.end())
        if not following or following[1] != "(":
            found.add(name)
    return found


def can_be_copied(symbol: Symbol, taken: set[str]) -> bool:
    """Whether no program could tell a copy of the symbol from the symbol."""
    is_anonymous = symbol.binding.unnamed_addr == "unnamed_addr"
    if isinstance(symbol, Variable):
        return symbol.header.is_constant and is_anonymous
    return isinstance(symbol, Function) and (is_anonymous or symbol.name not in taken)


def expose_locals(module: Module, tag: str) -> None:
    """Export an alias of each local symbol that can't be copied. Do this before optimising."""
    local = [
        symbol
        for symbol in module.symbols.values()
        if ("internal" in symbol.text or "private" in symbol.text) and symbol.binding.is_local
    ]
    taken = taken_addresses(str(module)) if any(isinstance(s, Function) for s in local) else set()
    aliases = []
    for symbol in local:
        header = symbol.header
        is_ifunc = isinstance(header, AliasHeader) and header.keyword == "ifunc"
        if not (is_ifunc or can_be_copied(symbol, taken)):
            pointer = Pointer(header.address_space or 0)
            binding = Binding(thread_local=symbol.binding.thread_local)
            name = exposed_name(tag, symbol.name)
            aliases.append(
                AliasHeader(name, header.value_type, symbol.reference, pointer, binding=binding)
            )
    if aliases:
        module.add("\n".join(map(str, aliases)))
