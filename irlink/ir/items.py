"""What any top-level entity is, and those that are no globals. Each is parsed only when asked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar

from irlink.support.diagnostics import Error, Location, error

from .syntax import lexer
from .syntax.attributes import Attributes
from .syntax.cursor import Cursor, Malformed, elements
from .syntax.types import Type

if TYPE_CHECKING:
    from .module import Module

T = TypeVar("T")


class Item:
    """An entity and the space and comments before it. Assign to `text` to replace it."""

    def __init__(self, module: Module, name: str, text: str, leading: str, offset: int) -> None:
        self.module = module
        self._name = name
        self.leading = leading
        self.offset = offset  # in the module's source; -1 for an entity that was added
        self.is_removed = False
        self.revision = 0  # goes up at each edit
        self._text = text

    def _rename(self, name: str) -> None:
        if self.module.symbols.get(self._name) is not self:
            raise AttributeError(f"only a global that is in its module can be renamed: {self!r}")
        self.module.rename({self._name: name})

    if TYPE_CHECKING:
        name: str
    else:
        name = property(attrgetter("_name"), _rename)  # every walk reads it, so in C

    @property
    def text(self) -> str:
        return self._text

    @text.setter
    def text(self, text: str) -> None:
        self.note_edit(changes_uses=True)
        self._text = text
        self._forget()

    def note_edit(self, changes_uses: bool = False) -> None:
        if self.is_removed:
            raise Error(error(f"{self!r} is no longer in the module", self.location))
        self.revision += 1
        self.module.note_edit(self, changes_uses)

    def _forget(self) -> None:
        """Drop whatever was parsed from the old text."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def locate(self, offset: int) -> Location | None:
        """The place of an offset into this entity's text as it was first read."""
        return self.module.locate(self, offset)

    @property
    def location(self) -> Location | None:
        return self.locate(0)

    def replace_references(self, replacements: Mapping[str, str], in_own_name: bool) -> None:
        """Put `replacements[name]` wherever it names that global."""
        self.text = lexer.replace_references(self.text, replacements)

    def _read(self, read: Callable[[Cursor], T], skip: int = 0) -> T:
        cursor = Cursor(self._text)
        for _ in range(skip):
            cursor.next()
        try:
            return read(cursor)
        except Malformed as fault:
            raise fault.at(self.locate(fault.offset)) from None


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

    def replace_references(self, replacements: Mapping[str, str], in_own_name: bool) -> None:
        super().replace_references(replacements, in_own_name)
        self.module.__dict__.pop("metadata", None)  # the nodes' spans have moved


class Directive(Item):
    """`name` is `triple`, `datalayout`, `source_filename`, `asm`, `uselistorder` or `summary`."""

    @property
    def value(self) -> str:
        return self._read(Cursor.string, skip=2 if self.name in ("asm", "source_filename") else 3)


def directive_text(name: str, value: str) -> str:
    lead = {"asm": "module asm", "source_filename": "source_filename ="}.get(name)
    return f"{lead or f'target {name} ='} {lexer.quote(value)}"
