"""A module: an index over its own text, which printing gives back byte for byte."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes
from irlink.ir.syntax.cursor import Malformed
from irlink.ir.syntax.scanner import Entity, entity_name, scan
from irlink.ir.syntax.types import Type
from irlink.support.diagnostics import Error, Location, error
from irlink.support.options import OWN_LLVM

from .constant import Constant, block_addresses
from .contents import SYMBOLS, Contents
from .counterparts import Counterparts
from .entities import Alias, Function, Symbol, Variable
from .items import (
    AttributeGroup,
    Comdat,
    Directive,
    Item,
    MetadataBlock,
    NamedMetadata,
    TypeDefinition,
    directive_text,
)
from .metadata import Metadata
from .references import References
from .syntax.headers import FunctionHeader
from .syntax.spans import patched
from .syntax.types import opaque, with_typed_pointers
from .value import Value

# Where a symbol of a linked module came from: given its name and an offset into its text.
Origins = Callable[[Item, int], Location | None]

_ITEM_CLASSES: dict[str, type[Item]] = {
    "define": Function,
    "declare": Function,
    "type": TypeDefinition,
    "comdat": Comdat,
    "attributes": AttributeGroup,
    "named": NamedMetadata,
    "nodes": MetadataBlock,
}
_ALIAS = re.compile(r"=(?:\s*+(?!global|constant|alias|ifunc)[\w()]++)*+\s*+(?:alias|ifunc)")


def is_alias(masked: str, entity: Entity) -> bool:
    """Whether an entity of the kind `global` is an alias or an ifunc, and not a variable."""
    return _ALIAS.match(masked, masked.index("=", entity.name_end)) is not None


class Module(Contents):
    """LLVM IR as a list of entities. What is not edited keeps its bytes."""

    def __init__(self, text: str = "", name: str = "<string>", origins: Origins | None = None):
        self.name = name
        self.source = text
        self.origins = origins
        self.revision = 0  # goes up at each edit, so that an analysis can tell when it is stale
        self.written_for: int | None = None  # the older LLVM that is to read it, if any
        self._items: list[Item] | None = None
        self._by_kind = {}
        self._trailing = ""

    def __str__(self) -> str:
        if self._items is None:
            return self.source
        pieces = ((item.leading, item.text, item.offset) for item in self._items)
        return lexer.join_apart(pieces, self.source) + self._trailing

    def __bytes__(self) -> bytes:
        return lexer.encode(str(self))

    def __repr__(self) -> str:
        return f"<Module {self.name!r}>"

    def __reduce__(self) -> tuple[type[Module], tuple[str, str]]:
        return Module, (str(self), self.name)

    def copy(self) -> Module:
        """An independent module with the same text."""
        return Module(str(self), self.name, self.origins)

    def replace_text(self, text: str) -> None:
        """Become another module, as when LLVM has printed it. Old entities are disowned.

        Lines no longer match the input's, so a place is then that of the like instruction there,
        or else of the symbol around it.
        """
        name, before = self.name, Module(self.source, self.name, self.origins)
        after, counterparts = Module(text), Counterparts(before)

        def origin(item: Item, offset: int) -> Location | None:
            function = after.function(item.name) if offset and isinstance(item, Function) else None
            if function and (like := counterparts.of(function, offset, item.name)):
                return like.location
            symbol = before.symbols.get(item.name)
            return symbol.location if symbol else Location(name)

        self._disown(self._items or ())
        revision = self.revision
        self.__dict__.clear()
        Module.__init__(self, text, name, origin)
        self.revision = revision + 1

    def verify(self) -> None:
        """Have LLVM check the module, in a worker process. Raises `irlink.Error` if it objects."""
        from irlink.llvm import judge

        judge.verify(self)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write bitcode if the name ends in `.bc` or `.o`, and else text; whole or not at all."""
        from irlink.llvm import judge
        from irlink.support import output

        is_bitcode = os.fspath(path).endswith((".bc", ".o"))
        if is_bitcode:
            self.check_bitcode_is_readable()
        output.write(path, [judge.to_bitcode(self) if is_bitcode else bytes(self)])

    def check_bitcode_is_readable(self) -> None:
        if version := self.written_for:
            message = f"this module is for tools on LLVM {version}, which can't read our bitcode"
            hints = (
                f"write text, to a '.ll' file; llvm-as-{version} or pyqir makes bitcode of that",
                f"or give --for-llvm {OWN_LLVM}, if the next tool reads LLVM {OWN_LLVM}'s bitcode",
            )
            raise Error(error(message, None, *hints))

    def locate(self, item: Item, offset: int) -> Location | None:
        """The place of an offset into an entity: in the original input, if this was linked."""
        if self.origins and (location := self.origins(item, offset)):
            return location
        if item.offset < 0:
            return Location(self.name)
        return Location.at(self.name, self.source, item.offset + offset)

    # Reading

    @property
    def items(self) -> list[Item]:
        if self._items is None:
            try:
                items, self._trailing = self._split(self.source, original=True)
            except Malformed as fault:
                raise fault.at(Location.at(self.name, self.source, fault.offset)) from None
            self._items = items
        return self._items

    def _split(self, text: str, original: bool) -> tuple[list[Item], str]:
        masked = lexer.mask(text)
        items, position = [], 0
        for entity in scan(masked):
            kind = _ITEM_CLASSES.get(entity.kind, Directive)
            if entity.kind == "global":
                kind = Alias if is_alias(masked, entity) else Variable
            spelled, leading = text[entity.start : entity.end], text[position : entity.start]
            offset = entity.start if original else -1
            items.append(kind(self, entity_name(text, entity), spelled, leading, offset))
            position = entity.end
        return items, text[position:]

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata(self)

    def constant(self, type_: Type, spelling: str) -> Value:
        """The global or the constant that is spelled so."""
        symbol = self.symbols.get(lexer.name_of(spelling)) if spelling[0] == "@" else None
        return symbol or Constant(type_, spelling, self)

    # Editing

    def note_edit(self, item: Item, changes_uses: bool) -> None:
        """Every edit is reported here, so that nothing that was worked out goes stale."""
        self.revision += 1
        if "_references" in self.__dict__:
            self._references.note_edit(item)
        if isinstance(item, (TypeDefinition, Directive)):
            self.__dict__.pop("layout", None)
        if changes_uses and self.has_use_list_orders:
            self._drop_use_list_orders()

    @cached_property
    def has_use_list_orders(self) -> bool:
        return "uselistorder" in self.source

    def _drop_use_list_orders(self) -> None:
        """They count each value's uses, so LLVM refuses them once those have changed."""
        self.has_use_list_orders = False
        self.remove(*self.directives("uselistorder"))
        for function in self.definitions:
            for directive in function.instructions("uselistorder"):
                directive.remove()

    def group(self, attributes: Attributes) -> Attributes:
        """A reference to a group that holds just these function attributes, made if need be."""
        if not attributes:
            return NO_ATTRIBUTES
        # Within a group, LLVM spells this one attribute differently.
        wanted = [re.sub(r"^alignstack\W+(\d+)\W*", r"alignstack=\1", each) for each in attributes]
        known, spelled = self._groups_by_contents, " ".join(wanted)
        group = self.attribute_groups.get(known.get(spelled, ""))
        if group is None or str(group.attributes) != spelled:
            known[spelled] = next(n for n in self._group_names if n not in self.attribute_groups)
            self.add(f"attributes {known[spelled]} = {{ {spelled} }}")
        return Attributes((known[spelled],))

    @cached_property
    def _groups_by_contents(self) -> dict[str, str]:
        return {str(group.attributes): name for name, group in self.attribute_groups.items()}

    @cached_property
    def _group_names(self) -> Iterator[str]:
        first = max((int(name[1:]) for name in self.attribute_groups), default=-1) + 1
        return (f"#{number}" for number in itertools.count(first))

    def add(self, text: str, after: Item | None = None) -> Item:
        """Add the entities in `text`, and return the last. Each goes where LLVM accepts it."""
        added, _ = self._split(text, original=False)
        if not added:
            raise Error(f"there is nothing to add in {text!r}")
        if "blockaddress" in text:
            self._may_address_blocks = True
        for item in added:
            if isinstance(item, SYMBOLS) and item.name in self.symbols:
                raise Error(error(f"'{item.name}' is already in the module", Location(self.name)))
            is_like_last = self.items and type(self.items[-1]) is type(item)
            item.leading = "\n" if is_like_last and not isinstance(item, Function) else "\n\n"
            if after is not None:
                self._insert(self.items.index(after) + 1, item)
                after = item
            elif isinstance(item, (Directive, TypeDefinition)):
                # A target comes before all else, and a type before any use that needs its size.
                earlier = (Directive, type(item))
                index = (i for i, each in enumerate(self.items) if not isinstance(each, earlier))
                self._insert(next(index, len(self.items)) * (item.name not in _TARGETS), item)
            else:
                self.append(item)
            if isinstance(item, MetadataBlock):
                self.__dict__.pop("metadata", None)
        return added[-1]

    def append(self, item: Item) -> None:
        self._insert(len(self.items), item)

    def _insert(self, index: int, item: Item) -> None:
        items = self.items
        if index == 0 and items:
            item.leading, items[0].leading = items[0].leading, item.leading
        elif not items:
            item.leading, self._trailing = self._trailing and self._trailing + "\n", "\n"
        items.insert(index, item)
        self._by_kind = {k: of for k, of in self._by_kind.items() if not isinstance(item, k)}
        self.note_edit(item, changes_uses="@" in item.text)
        if isinstance(item, SYMBOLS):
            self.symbols[item.name] = item
        elif isinstance(item, TypeDefinition):
            self.types[item.name] = item
        elif isinstance(item, AttributeGroup):
            self.attribute_groups[item.name] = item

    def set_directive(self, name: str, value: str) -> None:
        """Set `triple`, `datalayout` or `source_filename`."""
        for old in self.directives(name):
            self.remove(old)
        self.add(directive_text(name, value))

    def add_function(self, text: str, after: Item | None = None) -> Function:
        function = self.add(text, after)
        assert isinstance(function, Function)
        return function

    def declare(self, text: str) -> Symbol:
        """The symbol that `text` declares, which is added, in the module's dialect, if need be.

        A local symbol of that name and another type is renamed. Any other clash is an error.
        """
        try:
            found, _ = self._split(text, original=False)
        except Malformed:
            found = []
        if not found or not isinstance(wanted := found[0], (Function, Variable)):
            hint = "write it as in IR: 'declare void @f(ptr, i64)', or '@g = external global i32'"
            raise Error(error(f"this declares no function or variable: {text}", None, hint))
        header = wanted.header
        if self.typed_pointers and not isinstance(header, FunctionHeader):
            header = header._replace(value_type=with_typed_pointers(header.value_type))
        elif (
            self.typed_pointers and isinstance(header, FunctionHeader) and not header.is_definition
        ):
            header = header.with_typed_pointers()
        present = self.symbols.get(header.name)
        if present is not None:
            if opaque(present.header.value_type) == opaque(header.value_type):
                return present
            if not present.binding.is_local:
                message = (
                    f"'{header.name}' can't be declared as '{header.value_type}': "
                    f"the module has it as '{present.header.value_type}'"
                )
                raise Error(error(message, present.location))
            self.rename({header.name: self.fresh_name(header.name)})
        self.add(text if header == wanted.header else str(header))
        return self.symbols[header.name]

    def add_variable(self, name: str, initializer: Value, is_constant: bool = False) -> Variable:
        """A new internal variable. A name that is taken gets a suffix."""
        if not isinstance(initializer, Value):
            raise TypeError(f"an initializer is a Constant or a global, and not {initializer!r}")
        keyword = "constant" if is_constant else "global"
        reference = lexer.spell("@", self.fresh_name(name))
        type_ = self.in_dialect(initializer.type)
        variable = self.add(f"{reference} = internal {keyword} {type_} {initializer}")
        assert isinstance(variable, Variable)
        return variable

    def remove(self, *doomed: Item | str) -> None:
        if not doomed:
            return
        gone = {self.symbols[self.name_of(d)] if isinstance(d, str) else d for d in doomed}
        self.items[:] = [item for item in self.items if item not in gone]
        self._by_kind.clear()
        for table in ("symbols", "types", "attribute_groups"):
            self.__dict__.pop(table, None)
        self._disown(gone)
        for item in gone:
            self.note_edit(item, changes_uses=True)

    @staticmethod
    def _disown(items: Iterable[Item]) -> None:
        for item in items:
            item.is_removed = True
            if isinstance(item, Function):
                item.disown()

    def fresh_name(self, wanted: str) -> str:
        """`wanted`, with a number added if a global already has that name."""
        name, number = wanted, 0
        while name in self.symbols:
            number += 1
            name = f"{wanted}.{number}"
        return name

    @cached_property
    def _references(self) -> References:
        return References(self.items)

    def users(self, *names: str | Symbol) -> list[Item]:
        """The entities whose text uses any of these globals."""
        return self._references.users(map(self.name_of, names))

    def rename(self, names: Mapping[str, str]) -> None:
        """Rename globals, with all their uses. A bare `comdat` stays with the comdat it meant."""
        names = {self.name_of(old): new for old, new in names.items()}
        for old, new in names.items():
            if not new:
                raise Error(f"'{old}' can't be given an empty name")
            if new in self.symbols and new not in names and old in self.symbols:
                raise Error(error(f"'{new}' is already in the module", self.symbols[new].location))
        replacements = {old: lexer.spell("@", new) for old, new in names.items()}
        renamed = [self.symbols[name] for name in names if name in self.symbols]
        comdats = [symbol.header.comdat for symbol in renamed]
        for item in dict.fromkeys([*renamed, *self.users(*names)]):
            item.replace_references(replacements, in_own_name=True)
        for symbol, comdat in zip(renamed, comdats, strict=True):
            symbol._name = names[symbol.name]
            if comdat is not None:
                symbol.update(comdat=comdat)
        self.__dict__.pop("symbols", None)

    def addressed_labels(self, function: Function) -> set[str]:
        """The labels of those of its blocks whose address is taken, by `blockaddress`."""
        if not self._may_address_blocks:
            return set()
        texts = (user.text for user in self.users(function.name) if "blockaddress" in user.text)
        found = (address for text in texts for address in block_addresses(text))
        return {label for name, label, _, _ in found if name == function.name}

    @cached_property
    def _may_address_blocks(self) -> bool:
        return any("blockaddress" in item.text for item in self.items)

    def rename_block_address(self, function: Function, old: str, new: str) -> None:
        def renamed(text: str) -> str:
            found = block_addresses(text) if "blockaddress" in text else []
            spans = (at[2:] for at in found if at[:2] == (function.name, old))
            return patched(text, [(*span, new) for span in spans])

        if old in self.addressed_labels(function):
            for user in self.users(function.name):
                for part in user.instructions() if isinstance(user, Function) else [user]:
                    part.text = renamed(part.text)


_TARGETS = ("triple", "datalayout", "source_filename")
