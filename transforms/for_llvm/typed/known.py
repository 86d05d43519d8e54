"""The types that pointers had in the inputs, before a link or LLVM made them opaque."""

from __future__ import annotations

from collections.abc import Iterable

from irlink.ir.entities import Function, Variable
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.types import Struct, Type


class KnownTypes:
    """What modules with typed pointers say of their symbols and structs, by name."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.symbols: dict[str, Type] = {}
        self.structs: dict[str, Type | None] = {}  # None for an opaque one
        for module in modules:
            if "*" in module.source:
                self._learn(module)

    def _learn(self, module: Module) -> None:
        def plain(type_: Type) -> Type:
            return module.spelled_out(type_).map(plain)

        for name, definition in module.types.items():
            body = definition.body
            is_struct = body is None or isinstance(body, Struct)
            if is_struct and self.structs.get(name) is None and not name.startswith(lexer.UNNAMED):
                self.structs[name] = body and plain(body)
        for name, symbol in module.symbols.items():
            if isinstance(symbol, (Function, Variable)) and not name.startswith("llvm."):
                type_ = plain(symbol.header.value_type)
                if "*" in str(type_) and (symbol.is_definition or name not in self.symbols):
                    self.symbols[name] = type_
