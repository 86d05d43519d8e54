"""Gives copied code debug info of its own, since no two functions may share a subprogram.

The nodes to copy are those that lead to the subprogram through scopes: lexical blocks, locations,
variables, labels, and tuples such as loop properties. Types, files, the compile unit and the
subprograms of inlined code stay shared, as in LLVM's own `CloneFunction`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import TYPE_CHECKING

from irlink.ir.syntax import lexer

from .metadata import Metadata, node_references

if TYPE_CHECKING:
    from .entities import Function

_REFERENCE = re.compile(r"!\d+")
_LOCAL_KINDS = frozenset(
    """DILocation DILexicalBlock DILexicalBlockFile DILocalVariable DILabel DIImportedEntity
    DIArgList""".split()  # noqa: SIM905
)


def _standard(reference: str) -> str:
    return f"!{int(reference[1:])}"


def _local_nodes(metadata: Metadata, subprogram: str, roots: list[str]) -> list[str]:
    users: defaultdict[str, list[str]] = defaultdict(list)
    local, seen, pending = [subprogram], set(), [_standard(root) for root in roots]
    while pending:
        reference = pending.pop()
        if reference in seen:
            continue
        seen.add(reference)
        kind = metadata[reference].kind
        if kind == "DIAssignID":  # it has no scope, yet belongs to one function
            local.append(reference)
        elif reference == subprogram or not kind or kind in _LOCAL_KINDS:
            for operand in map(_standard, node_references(metadata.text(reference))):
                users[operand].append(reference)
                pending.append(operand)
    found = set(local)
    while local:
        fresh = set(users[local.pop()]) - found
        found |= fresh
        local += fresh
    return sorted(found, key=lambda reference: int(reference[1:]))


def clone_debug_info(function: Function) -> None:
    """Point `function`, whose `!dbg` and code came from another, at copies of its local nodes.

    Its blocks and instructions stay valid. A function with no `!dbg` is left alone.
    """
    attachments = function.header.metadata
    subprogram = dict(attachments).get("!dbg")
    if subprogram is None or not _REFERENCE.fullmatch(subprogram):
        return
    metadata = function.module.metadata
    local = _local_nodes(metadata, _standard(subprogram), node_references(function.text))
    copies = {reference: metadata.reserve() for reference in local}

    def redirected(text: str) -> str:
        return lexer.substitute(_REFERENCE, lambda m: copies.get(_standard(m[0]), m[0]), text)

    for reference, copy in copies.items():
        metadata[copy] = redirected(metadata.text(reference))
    function.update(metadata=tuple((kind, redirected(node)) for kind, node in attachments))
    for instruction in function.instructions():
        if "!" in instruction.text:
            instruction.text = redirected(instruction.text)
