"""The editable model of a module, down to each operand. What is not edited keeps its bytes."""

from __future__ import annotations

# A plain link imports this package and needs none of these: load nothing until asked.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .block import Block
    from .builder import Builder
    from .constant import Constant
    from .data_layout import DataLayout, Unsized
    from .entities import Alias, Function, Global, Variable
    from .instruction import Instruction
    from .module import Module
    from .syntax.types import (
        PTR,
        VOID,
        Array,
        FunctionType,
        Integer,
        Named,
        Pointer,
        Primitive,
        Struct,
        TargetType,
        Type,
        Vector,
    )
    from .value import Argument, Value

__all__ = [
    "PTR",
    "VOID",
    "Alias",
    "Argument",
    "Array",
    "Block",
    "Builder",
    "Constant",
    "DataLayout",
    "Function",
    "FunctionType",
    "Global",
    "Instruction",
    "Integer",
    "Module",
    "Named",
    "Pointer",
    "Primitive",
    "Struct",
    "TargetType",
    "Type",
    "Unsized",
    "Value",
    "Variable",
    "Vector",
]

_HOMES = {
    "Alias": "entities",
    "Argument": "value",
    "Block": "block",
    "Builder": "builder",
    "Constant": "constant",
    "DataLayout": "data_layout",
    "Function": "entities",
    "Global": "entities",
    "Instruction": "instruction",
    "Module": "module",
    "Unsized": "data_layout",
    "Value": "value",
    "Variable": "entities",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'irlink.ir' has no attribute '{name}'")
    from importlib import import_module

    return getattr(import_module(f"irlink.ir.{_HOMES.get(name, 'syntax.types')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
