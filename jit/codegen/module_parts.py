"""Divides a module's functions among several modules, which workers then compile side by side.

Their objects are joined into one again (joining.py), so a part may take a symbol of another to be
near, and the loader and the debuggers see one object with the symbols of the whole module.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from irlink.ir import assembly
from irlink.ir.aliases import chain_ends
from irlink.ir.constant import block_addresses
from irlink.ir.entities import Alias, Function, Global, Variable
from irlink.ir.fast_edits import possible_references
from irlink.ir.items import Item
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Binding, Header, VariableHeader
from irlink.ir.target import Triple

# Such functions stay with the variables and with each other, in their order. Assembly may share
# labels and macros, and the order within a named section shows.
_SIGNS_OF_STAYING = ("asm", "blockaddress")
_HEADER_SIGNS_OF_STAYING = ("section", "available_externally")
# C++'s <iostream> writes this. Any other directive may bear on all the code of its object.
_HARMLESS_ASSEMBLY = re.compile(r"\s*(\.globl\s+\w+\s*)?")
_SYMBOL_VERSION = ".symver"
_LOCAL_LINKAGE = re.compile(rf"(?:define|@{lexer.NAME}\s*=)\s*(internal|private)\b", re.ASCII)
_SHARED_LOCAL = "dso_local hidden"


class Division(NamedTuple):
    texts: list[str]
    # The local symbols that the parts share, each with its name in an object of the whole module.
    shared_locals: dict[str, str]


def _inline_assembly_rebinds(module: Module) -> bool:
    """As `.set abs, twice` and `.weak f` do, for every function of their object."""
    texts = (function.text for function in module.definitions if "asm" in function.text)
    pieces = {piece for text in texts for _, piece in assembly.inline_pieces(text)}
    if not pieces:
        return False
    names = assembly.names_in(pieces, Triple.parse(module.triple or ""))
    return any(not name.startswith(".L") for name in (*names.own, *names.exports, *names.weak))


def _is_divisible(module: Module) -> bool:
    lines = (directive.value for directive in module.directives("asm"))
    return (
        all(map(_HARMLESS_ASSEMBLY.fullmatch, lines))
        and not _inline_assembly_rebinds(module)
        and _SYMBOL_VERSION not in module.source
        and not module.has_use_list_orders
        and all(len(alias.references) == 2 for alias in module.aliases)  # itself and its target
    )


def _must_stay(function: Function) -> bool:
    text = function.text
    header = text.partition("{\n")[0]
    return any(sign in text for sign in _SIGNS_OF_STAYING) or any(
        sign in header for sign in _HEADER_SIGNS_OF_STAYING
    )


def _homes(module: Module, count: int) -> dict[str, int]:
    """The part that has each symbol's own text. The first has all that is not dealt out."""
    users = (item.text for item in module.items if "blockaddress" in item.text)
    addressed = {address[0] for text in users for address in block_addresses(text)}
    homes, sizes = dict.fromkeys(module.symbols, 0), [0] * count
    movable = []
    for function in module.definitions:
        if function.name in addressed or _must_stay(function):
            sizes[0] += len(function.text)
        else:
            movable.append(function)
    for function in sorted(movable, key=lambda function: -len(function.text)):
        homes[function.name] = lightest = sizes.index(min(sizes))
        sizes[lightest] += len(function.text)
    targets = {alias.name: min(alias.references - {alias.name}) for alias in module.aliases}
    return homes | {alias: homes.get(end, 0) for alias, end in chain_ends(targets).items()}


def _names_in_every_part(module: Module) -> set[str]:
    """Each part has all the metadata. So it describes every variable, and must say where it is."""
    names = {variable.name for variable in module.variables if "!dbg" in variable.text}
    for item in module.items:
        if not isinstance(item, Global):
            names |= possible_references(item.text)
    return names


def _declaration(symbol: Function | Variable | Alias, is_local: bool) -> str:
    if not isinstance(symbol, Alias) and not symbol.is_definition:
        return symbol.text
    header: Header = symbol.header.declaration()
    if isinstance(symbol, Variable) and isinstance(header, VariableHeader):
        places = tuple(pair for pair in symbol.header.metadata if pair[0] == "!dbg")
        header = header._replace(metadata=places)
    if is_local:
        near = Binding(dso_local=True, visibility="hidden")
        header = header._replace(binding=near._replace(unnamed_addr=header.binding.unnamed_addr))
    return str(header)


def _new_names(module: Module, linkages: dict[str, str]) -> dict[str, str]:
    """A number is no name, and a private `memcpy` must not catch the code generator's calls."""
    return {
        name: module.fresh_name(f"irlink.private.{number}")
        for number, (name, linkage) in enumerate(linkages.items())
        if name.startswith(lexer.UNNAMED) or (linkage == "private" and "." not in name)
    }


def _joined(texts: Iterable[str], new_names: dict[str, str]) -> str:
    text = "\n".join(texts)
    spelled = {old: lexer.spell("@", new) for old, new in new_names.items()}
    return lexer.replace_references(text, spelled) if spelled else text


def divide(module: Module, count: int) -> Division | None:
    """None if it must stay whole. It has no thread-local definitions or ifuncs left."""
    if not _is_divisible(module):
        return None
    symbols, homes = module.symbols, _homes(module, count)
    everywhere = _names_in_every_part(module)
    used = {part: set(everywhere) for part in sorted({0, *homes.values()})}
    if len(used) == 1:
        return None
    for name, symbol in symbols.items():
        used[homes[name]] |= possible_references(symbol.text)
    shared = [name for name in symbols if any(name in used[p] for p in used if p != homes[name])]
    found = {name: _LOCAL_LINKAGE.match(symbols[name].text) for name in shared}
    local = {name: linkage for name, linkage in found.items() if linkage}
    declarations = {name: _declaration(symbols[name], name in local) for name in shared}
    new_names = _new_names(
        module, {name: local[name][1] if name in local else "" for name in shared}
    )

    def text_in(part: int, item: Item) -> str:
        if not isinstance(item, Global):
            return item.text
        if homes[item.name] != part:
            return declarations[item.name] if item.name in used[part] else ""
        if linkage := local.get(item.name):
            rest = item.text[linkage.end() :].lstrip().removeprefix("dso_local")
            return f"{item.text[: linkage.start(1)]}{_SHARED_LOCAL} {rest}"
        return item.text

    texts = [_joined((text_in(part, item) for item in module.items), new_names) for part in used]
    shared_locals = dict.fromkeys(new_names.values(), "")
    for name in local.keys() - new_names.keys():
        label = name.removeprefix("\1")  # which only tells LLVM to add no prefix
        shared_locals[label] = "" if local[name][1] == "private" else label
    return Division(texts, shared_locals)
