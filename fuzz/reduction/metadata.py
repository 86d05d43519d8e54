"""Drops debug info and other metadata, and the entities that only serve others."""

from __future__ import annotations

import re
from collections.abc import Sequence

from irlink.ir import Function, Module, Variable
from irlink.ir.items import (
    AttributeGroup,
    Comdat,
    Item,
    MetadataBlock,
    NamedMetadata,
    TypeDefinition,
)
from irlink.ir.metadata import Node, node_references
from irlink.ir.syntax import lexer

from .instructions import drop_attachments

# LLVM refuses many nodes without these, and one refused part spoils a whole run of them.
_REQUIRED_FIELDS = ("scope:", "unit:", "file:", "var:", "expr:")
_WITH_LOCATIONS = ("!dbg", "!llvm.loop", "!DIAssignID", "!heapallocsite")
_GROUP = re.compile(r"#(\d+)")
_LINE_ENDS = re.compile(r"\s*\n")


def debug_info(module: Module) -> list[Item]:
    """One part for all of it."""
    return [item for item in module.items if item.name == "llvm.dbg.cu"][:1]


def drop_debug_info(module: Module, units: Sequence[Item]) -> None:
    for function in module.definitions:
        for instruction in function.instructions():
            if instruction.is_debug:
                instruction.remove()
            else:
                kinds = (kind for kind, _ in instruction.metadata)
                drop_attachments(
                    function, [(instruction, k) for k in kinds if k in _WITH_LOCATIONS]
                )
    symbols: list[Function | Variable] = [*module.functions, *module.variables]
    for symbol in symbols:
        symbol.update(metadata=tuple(pair for pair in symbol.header.metadata if pair[0] != "!dbg"))
    module.remove(*units)
    _rewrite_nodes(module, {})


def _reachable_nodes(module: Module, edited: dict[str, str]) -> dict[str, str]:
    """The text of each node in use. Those nearest to the code come first."""
    code = (item.text for item in module.items if not isinstance(item, MetadataBlock))
    queue = node_references("\n".join(text for text in code if "!" in text))
    found: dict[str, str] = {}
    for reference in queue:
        if reference not in found:
            found[reference] = edited.get(reference) or module.metadata.text(reference)
            queue += node_references(found[reference])
    return found


def _rewrite_nodes(module: Module, edited: dict[str, str]) -> None:
    nodes = _reachable_nodes(module, edited)
    module.remove(*module.items_of(MetadataBlock))
    if nodes:
        in_order = sorted(nodes, key=lambda reference: int(reference[1:]))
        module.add("\n".join(f"{reference} = {nodes[reference]}" for reference in in_order))


def unused_nodes(module: Module) -> list[Module]:
    """One part for all of them, since they name each other."""
    return [module] if len(_reachable_nodes(module, {})) < len(list(module.metadata)) else []


def drop_unused_nodes(module: Module, _: Sequence[Module]) -> None:
    _rewrite_nodes(module, {})


def _references(module: Module, in_tuples: bool, required: bool = False) -> list[tuple[str, int]]:
    """The farthest from the code come first, so that the shortest path to a node is what stays."""
    nodes = _reachable_nodes(module, {})
    return [
        (reference, place)
        for reference, text in reversed(nodes.items())
        if text.startswith(("!{", "distinct !{")) == in_tuples and node_references(text)
        for place, operand in enumerate(Node.parse(text).operands)
        if node_references(operand) and operand.startswith(_REQUIRED_FIELDS) == required
    ]


def tuple_members(module: Module) -> list[tuple[str, int]]:
    return _references(module, in_tuples=True)


def node_fields(module: Module) -> list[tuple[str, int]]:
    return _references(module, in_tuples=False)


def often_required_fields(module: Module) -> list[tuple[str, int]]:
    return _references(module, in_tuples=False, required=True)


def drop_node_operands(module: Module, places: Sequence[tuple[str, int]]) -> None:
    dropped, edited = set(places), {}
    for reference in {reference for reference, _ in places}:
        node, operands = module.metadata[reference], []
        for place, operand in enumerate(node.operands):
            if (reference, place) not in dropped:
                operands.append(operand)
            elif node.kind:
                operands.append(f"{operand.partition(':')[0]}: null")
        edited[reference] = str(node._replace(operands=tuple(operands)))
    _rewrite_nodes(module, edited)


def named_operands(module: Module) -> list[tuple[NamedMetadata, str]]:
    return [(item, node) for item in module.items_of(NamedMetadata) for node in item.operands]


def drop_named_operands(module: Module, places: Sequence[tuple[NamedMetadata, str]]) -> None:
    dropped = set(places)
    for item in {item for item, _ in places}:
        item.operands = [node for node in item.operands if (item, node) not in dropped]
    _rewrite_nodes(module, {})


def unused_helpers(module: Module) -> list[Item]:
    """The types, attribute groups and comdats that nothing needs."""
    helpers = (TypeDefinition, AttributeGroup, Comdat)
    code = "\n".join(item.text for item in module.items if not isinstance(item, helpers))
    types = lexer.referenced_names(code, "%") & module.types.keys()
    pending = list(types)
    while pending:
        members = lexer.referenced_names(module.types[pending.pop()].text, "%") - types
        types |= members
        pending += members
    groups = {f"#{int(number)}" for number in _GROUP.findall(lexer.mask(code))}
    symbols = (s for s in module.symbols.values() if isinstance(s, (Function, Variable)))
    comdats = {symbol.header.comdat for symbol in symbols if "comdat" in symbol.text}
    return [
        *(item for item in module.items_of(TypeDefinition) if item.name not in types),
        *(item for item in module.items_of(AttributeGroup) if item.name not in groups),
        *(item for item in module.items_of(Comdat) if item.name not in comdats),
    ]


def comments(module: Module) -> list[Module]:
    return [module] if _without_comments(str(module)) != str(module) else []


def drop_comments(module: Module, _: Sequence[Module]) -> None:
    module.replace_text(_without_comments(str(module)))


def _without_comments(text: str) -> str:
    """Blank lines go too."""
    pieces = lexer.split_code(text)
    pieces[1::2] = (hidden if hidden.startswith('"') else " " for hidden in pieces[1::2])
    return lexer.substitute(_LINE_ENDS, lambda _: "\n", "".join(pieces)).strip() + "\n"
