"""What a module holds, looked up by kind and by name, and what its types mean."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeVar

from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.dialect import uses_typed_pointers
from irlink.ir.syntax.types import Named, Pointer, Type
from irlink.support.diagnostics import Error, error

from .constant import Constant, as_type, number_as
from .data_layout import DataLayout
from .entities import Alias, Function, Symbol, Variable
from .items import (
    AttributeGroup,
    Directive,
    Item,
    NamedMetadata,
    TypeDefinition,
)
from .syntax.types import Struct, opaque, with_typed_pointers
from .value import Local, Value

ItemT = TypeVar("ItemT", bound=Item)
SYMBOLS = (Function, Variable, Alias)


class Contents:
    """The half of `Module` that only asks. Its edits keep these tables up to date, or drop them."""

    _by_kind: dict[type[Item], list[Any]]

    @property
    def items(self) -> list[Item]:
        raise NotImplementedError

    def items_of(self, kind: type[ItemT]) -> list[ItemT]:
        if kind not in self._by_kind:
            self._by_kind[kind] = [item for item in self.items if isinstance(item, kind)]
        return self._by_kind[kind].copy()

    @cached_property
    def symbols(self) -> dict[str, Symbol]:
        """Functions, variables, aliases and ifuncs by name. `@0` is under `lexer.UNNAMED + "0"`."""
        return {item.name: item for item in self.items if isinstance(item, SYMBOLS)}

    @cached_property
    def types(self) -> dict[str, TypeDefinition]:
        return {item.name: item for item in self.items_of(TypeDefinition)}

    @cached_property
    def attribute_groups(self) -> dict[str, AttributeGroup]:
        return {item.name: item for item in self.items_of(AttributeGroup)}

    @property
    def functions(self) -> list[Function]:
        return self.items_of(Function)

    @property
    def definitions(self) -> list[Function]:
        """The functions that have a body."""
        return [function for function in self.functions if function.is_definition]

    @property
    def variables(self) -> list[Variable]:
        return self.items_of(Variable)

    @property
    def aliases(self) -> list[Alias]:
        """Aliases and ifuncs."""
        return self.items_of(Alias)

    def name_of(self, symbol: str | Symbol) -> str:
        """Where the model takes a global's name, it takes the global too."""
        if not isinstance(symbol, str):
            return symbol.name
        if symbol[:1] == "@" and symbol not in self.symbols and symbol[1:] in self.symbols:
            raise Error(f"a global's name has no '@': write '{symbol[1:]}'")
        return symbol

    def function(self, name: str | None) -> Function | None:
        symbol = None if name is None else self.symbols.get(self.name_of(name))
        return symbol if isinstance(symbol, Function) else None

    def named_metadata(self, name: str) -> list[str]:
        """The operands of `!name`, which may be defined in several parts."""
        parts = (item for item in self.items_of(NamedMetadata) if item.name == name)
        return [operand for part in parts for operand in part.operands]

    def directives(self, name: str) -> list[Directive]:
        return [item for item in self.items_of(Directive) if item.name == name]

    def _setting(self, name: str) -> str:
        found = self.directives(name)
        return found[-1].value if found else ""

    @property
    def triple(self) -> str:
        return self._setting("triple")

    @property
    def datalayout(self) -> str:
        return self._setting("datalayout")

    @cached_property
    def layout(self) -> DataLayout:
        """Sizes, alignments, members and offsets."""
        return DataLayout(self.datalayout, self.resolve)

    @cached_property
    def typed_pointers(self) -> bool:
        """Whether the text spells pointers as `i8*` and never as `ptr`."""
        return uses_typed_pointers(lexer.mask(str(self)))

    def pointer_to(self, pointee: Type | str, address_space: int = 0) -> Pointer:
        """A pointer type in this module's dialect."""
        return Pointer(address_space, as_type(pointee) if self.typed_pointers else None)

    def in_dialect(self, type_: Type | str) -> Type:
        """The type, with `i8*` for each `ptr` if this module has typed pointers."""
        return with_typed_pointers(as_type(type_)) if self.typed_pointers else as_type(type_)

    def spelled_out(self, type_: Type) -> Type:
        """A name for anything but a struct, as in `%size = type i64`, is only a shorthand."""
        if not isinstance(type_, Named):
            return type_
        resolved = self.resolve(type_)
        return type_ if isinstance(resolved, Struct) else resolved

    def is_same_type(self, first: Type, second: Type) -> bool:
        def plain(type_: Type) -> Type:
            type_ = self.spelled_out(type_).map(plain)
            return type_ if self.typed_pointers else opaque(type_)

        return first == second or plain(first) == plain(second)

    def check_same_type(self, wanted: Type, value: Value, user: Local | Item) -> None:
        if not isinstance(value, Value):
            hint = "a value is an instruction, an argument, a block, a global or a Constant"
            if isinstance(value, str):
                hint = "module.symbols has the globals by name; add_variable can hold a string"
            raise Error(error(f"{value!r} is not a value", user.location, hint))
        if not self.is_same_type(wanted, value.type):
            message = f"'{value}' has the type '{value.type}', where '{wanted}' is needed"
            raise Error(error(message, user.location))

    def number(self, number: float, type_: Type, user: Local | Item) -> Constant:
        return number_as(number, self.spelled_out(type_), user)

    def resolve(self, type_: Type) -> Type:
        """What a named type stands for. An opaque type, like any other, comes back as it is."""
        for _ in range(len(self.types)):
            definition = self.types.get(type_.name) if isinstance(type_, Named) else None
            body = definition.body if definition else None
            if body is None:
                break
            type_ = body
        return type_

    def expand(self, attributes: Attributes) -> Attributes:
        """`attributes` with each `#N` replaced by what is in that group."""

        def spellings() -> Iterator[str]:
            for spelling in attributes:
                if spelling[0] != "#":
                    yield spelling
                elif group := self.attribute_groups.get(f"#{int(spelling[1:])}"):
                    yield from group.attributes

        return Attributes(spellings())
