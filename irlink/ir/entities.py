"""The top-level entities of a module. Each keeps its text, and parses it only when asked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.calls import CALL_OPCODES
from irlink.ir.syntax.cursor import Cursor, Malformed, elements
from irlink.ir.syntax.headers import AliasHeader, Binding, FunctionHeader, VariableHeader
from irlink.ir.syntax.lexer import join_apart, quote, referenced_names, spell
from irlink.ir.syntax.types import Type
from irlink.support.diagnostics import Location

from .body import Block, Instruction, parse_body

if TYPE_CHECKING:
    from .module import Module

HeaderT = TypeVar("HeaderT", FunctionHeader, VariableHeader, AliasHeader)
T = TypeVar("T")


class Item:
    """An entity and the space and comments before it. Assign to `text` to replace it."""

    def __init__(self, module: Module, name: str, text: str, leading: str, offset: int) -> None:
        self.module = module
        self.name = name
        self.leading = leading
        self.offset = offset  # in the module's source; -1 for an entity that was added
        self._text = text

    @property
    def text(self) -> str:
        return self._text

    @text.setter
    def text(self, text: str) -> None:
        self._text = text
        self._forget()

    def _forget(self) -> None:
        """Drop whatever was parsed from the old text."""

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def locate(self, offset: int) -> Location | None:
        """The place of an offset into this entity's text as it was first read."""
        return self.module.locate(self, offset)

    @property
    def location(self) -> Location | None:
        return self.locate(0)

    def _read(self, read: Callable[[Cursor], T], skip: int = 0) -> T:
        cursor = Cursor(self._text)
        for _ in range(skip):
            cursor.next()
        try:
            return read(cursor)
        except Malformed as fault:
            raise fault.at(self.locate(fault.offset)) from None


class Global(Item, Generic[HeaderT]):
    """A function, variable, alias or ifunc."""

    _header: HeaderT | None = None

    def _forget(self) -> None:
        self._header = None

    def _read_header(self, cursor: Cursor) -> HeaderT:
        raise NotImplementedError

    @property
    def header(self) -> HeaderT:
        if self._header is None:
            self._header = self._read(self._read_header)
        return self._header

    def update(self, **changes: Any) -> None:
        """Change fields of the header, other than the name. With no change the text stays."""
        header = self.header._replace(**changes)
        if header != self.header:
            self._rewrite(header)

    def _rewrite(self, header: HeaderT) -> None:
        self.text = str(header)

    @property
    def reference(self) -> str:
        """How other code names this global, such as `@f`."""
        return spell("@", self.name)

    @property
    def binding(self) -> Binding:
        return self.header.binding

    @property
    def linkage(self) -> str:
        return self.binding.linkage

    @property
    def is_definition(self) -> bool:
        return self.header.is_definition

    @property
    def references(self) -> set[str]:
        """The names of the globals that its text mentions, its own included."""
        return referenced_names(self.text)


class Variable(Global[VariableHeader]):
    def _read_header(self, cursor: Cursor) -> VariableHeader:
        return VariableHeader.read(cursor)


class Alias(Global[AliasHeader]):
    """An alias or an ifunc; `header.keyword` says which."""

    def _read_header(self, cursor: Cursor) -> AliasHeader:
        return AliasHeader.read(cursor)


class Function(Global[FunctionHeader]):
    _blocks: list[Block] | None = None
    _head: str | None = None  # the header's text with the opening brace, once it is known
    _tail = ""

    def _forget(self) -> None:
        self._header = self._blocks = self._head = None

    def _read_header(self, cursor: Cursor) -> FunctionHeader:
        header = FunctionHeader.read(cursor)
        self._body_start = cursor.start + 1
        return header

    @property
    def text(self) -> str:
        if self._blocks is not None:
            body = (
                join_apart((p for b in self._blocks for p in b.pieces()), self._text) + self._tail
            )
        elif self._head is not None:
            body = self._text[self._body_start :]
        else:
            return self._text
        return (self._head or self._text[: self._body_start]) + body

    @text.setter
    def text(self, text: str) -> None:
        self._text = text
        self._forget()

    def _rewrite(self, header: FunctionHeader) -> None:
        if header.is_definition:
            self._header, self._head = header, f"{header} {{"
        else:
            self.text = str(header)

    @property
    def is_definition(self) -> bool:
        return self._text.startswith("define")

    @property
    def attributes(self) -> Attributes:
        """The function's attributes, with its groups expanded."""
        return self.module.expand(self.header.attributes)

    def add_attributes(self, *spellings: str) -> None:
        """Add attributes, or change their values. A group that others may share is not edited."""
        present = self.attributes
        if not all(spelling in present for spelling in spellings):
            self.set_attributes(present.adding(*spellings))

    def remove_attributes(self, *keys: str) -> None:
        if any(map(self.attributes.has, keys)):
            self.set_attributes(self.attributes.without(*keys))

    def set_attributes(self, attributes: Attributes) -> None:
        self.update(attributes=self.module.group(attributes))

    @property
    def blocks(self) -> list[Block]:
        """The body, parsed now if need be. Edit the list in place. Empty for a declaration."""
        if self._blocks is None:
            if not self.header.is_definition:
                return []
            self._blocks, self._tail = self._read(
                lambda _: parse_body(self, self._text, self._body_start - 1)
            )
        return self._blocks

    def instructions(self, *opcodes: str) -> list[Instruction]:
        """All the instructions, or those with one of these opcodes."""
        if opcodes and self._blocks is None and not any(op in self._text for op in opcodes):
            return []
        every = (instruction for block in self.blocks for instruction in block.instructions)
        return [each for each in every if not opcodes or each.opcode in opcodes]

    def calls(self, *callees: str) -> Iterator[Instruction]:
        """Each `call`, `invoke` and `callbr`, or just the direct ones of these globals."""
        if not callees:
            yield from self.instructions(*CALL_OPCODES)
        elif self.is_definition and not self.references.isdisjoint(callees):
            for each in self.instructions(*CALL_OPCODES):
                mentioned = not referenced_names(each.text).isdisjoint(callees)
                if mentioned and each.call.callee_name in callees:
                    yield each


class TypeDefinition(Item):
    @property
    def body(self) -> Type | None:
        """None for an opaque type."""
        return self._read(lambda c: None if c.token == "opaque" else c.type(), skip=3)


class Comdat(Item):
    @property
    def selection(self) -> str:
        return self._read(Cursor.next, skip=3)


class AttributeGroup(Item):
    """`name` is the reference, such as `#0`."""

    _attributes: Attributes | None = None

    def _forget(self) -> None:
        self._attributes = None

    @property
    def attributes(self) -> Attributes:
        if self._attributes is None:
            self._attributes = self._read(Cursor.attributes, skip=4)
        return self._attributes


class NamedMetadata(Item):
    @property
    def operands(self) -> list[str]:
        return self._read(lambda cursor: elements(cursor.value()), skip=2)

    @operands.setter
    def operands(self, operands: list[str]) -> None:
        self.text = f"{self._read(Cursor.next)} = !{{{', '.join(operands)}}}"


class MetadataBlock(Item):
    """A run of numbered nodes, left unsplit. `Module.metadata` reads and edits them."""


class Directive(Item):
    """`name` is `triple`, `datalayout`, `source_filename`, `asm`, `uselistorder` or `summary`."""

    @property
    def value(self) -> str:
        return self._read(Cursor.string, skip=2 if self.name in ("asm", "source_filename") else 3)


def directive_text(name: str, value: str) -> str:
    lead = {"asm": "module asm", "source_filename": "source_filename ="}.get(name)
    return f"{lead or f'target {name} ='} {quote(value)}"


Symbol = Function | Variable | Alias
