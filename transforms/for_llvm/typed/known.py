"""The types that pointers had in the inputs, before a link or LLVM made them opaque."""

from __future__ import annotations

from collections.abc import Iterable

from irlink.ir import qir
from irlink.ir.entities import Function, Variable
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.types import FunctionType, Named, Pointer, Struct, Type

_QIR_STRUCTS = {qir.QUBIT: "Qubit", qir.RESULT: "Result", qir.ARRAY: "Array", qir.CONTROLS: "Array"}


def _in_role(type_: Type, role: qir.Role) -> Type:
    return Pointer(0, Named(_QIR_STRUCTS[role])) if role in _QIR_STRUCTS else type_


class KnownTypes:
    """What modules with typed pointers say of their symbols and structs, by name."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self._symbols: dict[str, Type] = {}
        # None for an opaque one.
        self.structs: dict[str, Type | None] = dict.fromkeys(_QIR_STRUCTS.values())
        for module in modules:
            if "*" in module.source:
                self._learn(module)

    def symbol(self, name: str, type_: Type) -> Type | None:
        """The type that an input gave it or, for a function of QIR, the one that QIR 1 does."""
        if name in self._symbols or not isinstance(type_, FunctionType):
            return self._symbols.get(name)
        if not (qir.is_qir_name(name) and (row := qir.meaning(name, type_))):
            return None
        parameters = tuple(map(_in_role, type_.parameters, row.parameters))
        return FunctionType(_in_role(type_.result, row.result), parameters, type_.variadic)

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
                if "*" in str(type_) and (symbol.is_definition or name not in self._symbols):
                    self._symbols[name] = type_
