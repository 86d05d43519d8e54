"""Numbered metadata: finding nodes in their unsplit blocks, reading them and adding more."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from irlink.ir.syntax.cursor import Cursor, elements
from irlink.ir.syntax.lexer import mask

from .items import MetadataBlock

if TYPE_CHECKING:
    from .module import Module

_DEFINITION = re.compile(r"!(\d++)\s*+=\s*+")
_REFERENCE = re.compile(r"!\d+")


def node_references(text: str) -> list[str]:
    """Each `!N` in `text`, outside strings and comments."""
    return _REFERENCE.findall(mask(text))


def node_spans(block: str) -> Iterator[tuple[int, int, int]]:
    """The number of each node in a block, and the offsets of what follows its `=`."""
    masked = mask(block)
    found = list(_DEFINITION.finditer(masked))
    for node, limit in zip(found, [*(f.start() for f in found[1:]), len(block)], strict=True):
        start = node.end()
        yield int(node[1]), start, start + len(masked[start:limit].rstrip(" \t\r\n\0"))


class Node(NamedTuple):
    """`!{a, b}` has the kind "" and `!DILocation(line: 1)` the kind "DILocation"."""

    kind: str
    operands: tuple[str, ...]
    distinct: bool = False

    @classmethod
    def parse(cls, text: str) -> Node:
        cursor = Cursor(text)
        distinct = cursor.accept("distinct")
        return cls(cursor.token[1:], tuple(elements(text[cursor.start :])), distinct)

    def field(self, name: str) -> str | None:
        prefix = name + ":"
        return next((o[len(prefix) :].strip() for o in self.operands if o.startswith(prefix)), None)

    def with_field(self, name: str, value: str | None) -> Node:
        """Set a field, or drop it if `value` is None."""
        others = tuple(o for o in self.operands if not o.startswith(name + ":"))
        return self._replace(operands=others if value is None else (*others, f"{name}: {value}"))

    def __str__(self) -> str:
        operands = ", ".join(self.operands)
        body = f"!{self.kind}({operands})" if self.kind else f"!{{{operands}}}"
        return f"distinct {body}" if self.distinct else body


class Metadata:
    """A module's numbered nodes, by reference: `module.metadata["!3"]`."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._spans: dict[int, tuple[MetadataBlock, int, int]] = {}
        for block in module.items_of(MetadataBlock):
            self._index(block)
        self._next = max(self._spans, default=-1) + 1

    def _index(self, block: MetadataBlock) -> None:
        for number, start, end in node_spans(block.text):
            self._spans[number] = (block, start, end)

    def __iter__(self) -> Iterator[str]:
        return (f"!{number}" for number in list(self._spans))

    def text(self, reference: str) -> str:
        """A node's text. An inline node stands for itself."""
        if not reference[1:].isdigit():
            return reference
        block, start, end = self._spans[int(reference[1:])]
        return block.text[start:end]

    def __getitem__(self, reference: str) -> Node:
        return Node.parse(self.text(reference))

    def __setitem__(self, reference: str, node: Node | str) -> None:
        """Define a reserved node, or replace one. Replacing takes time in the size of its block."""
        number = int(reference[1:])
        if number in self._spans:
            block, start, end = self._spans[number]
            block.text = f"{block.text[:start]}{node}{block.text[end:]}"
        else:
            block = MetadataBlock(self._module, "", f"{reference} = {node}", "\n", -1)
            self._module.append(block)
        self._index(block)

    def reserve(self) -> str:
        """An unused reference, to be defined later: nodes may refer to each other."""
        self._next += 1
        return f"!{self._next - 1}"

    def add(self, node: Node | str) -> str:
        reference = self.reserve()
        self[reference] = node
        return reference
