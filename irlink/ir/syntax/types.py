"""LLVM's types as values. `str(type)` spells one in the dialect that it was read in."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from .lexer import quote, spell


class _Value:
    """Equality, hashing and `repr` by fields.

    A frozen dataclass would do, but importing and building them is a tenth of a relink's time.
    """

    __match_args__: ClassVar[tuple[str, ...]] = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}{tuple(self.__dict__.values())}"


class Type(_Value):
    def map(self, change: Callable[[Type], Type]) -> Type:
        """This type with `change` applied to each type directly inside it."""
        return self


class Primitive(Type):
    """`void`, the floating-point types, `label`, `metadata`, `token` and the like."""

    __match_args__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name


class Integer(Type):
    __match_args__ = ("bits",)

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def __str__(self) -> str:
        return f"i{self.bits}"


class Pointer(Type):
    """`ptr`, or a typed pointer when there is a `pointee`."""

    __match_args__ = ("address_space", "pointee")

    def __init__(self, address_space: int = 0, pointee: Type | None = None) -> None:
        self.address_space = address_space
        self.pointee = pointee

    def map(self, change: Callable[[Type], Type]) -> Type:
        return Pointer(self.address_space, self.pointee and change(self.pointee))

    def __str__(self) -> str:
        space = f" addrspace({self.address_space})" if self.address_space else ""
        return f"{self.pointee}{space}*" if self.pointee else f"ptr{space}"


class Array(Type):
    __match_args__ = ("count", "element")

    def __init__(self, count: int, element: Type) -> None:
        self.count = count
        self.element = element

    def map(self, change: Callable[[Type], Type]) -> Type:
        return Array(self.count, change(self.element))

    def __str__(self) -> str:
        return f"[{self.count} x {self.element}]"


class Vector(Type):
    __match_args__ = ("count", "element", "scalable")

    def __init__(self, count: int, element: Type, scalable: bool = False) -> None:
        self.count = count
        self.element = element
        self.scalable = scalable

    def map(self, change: Callable[[Type], Type]) -> Type:
        return Vector(self.count, change(self.element), self.scalable)

    def __str__(self) -> str:
        return f"<{'vscale x ' if self.scalable else ''}{self.count} x {self.element}>"


class Struct(Type):
    __match_args__ = ("fields", "packed")

    def __init__(self, fields: tuple[Type, ...], packed: bool = False) -> None:
        self.fields = fields
        self.packed = packed

    def map(self, change: Callable[[Type], Type]) -> Type:
        return Struct(tuple(map(change, self.fields)), self.packed)

    def __str__(self) -> str:
        body = f"{{ {', '.join(map(str, self.fields))} }}" if self.fields else "{}"
        return f"<{body}>" if self.packed else body


class Named(Type):
    """A reference such as `%Qubit`. `Module.resolve` gives what it stands for."""

    __match_args__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return spell("%", self.name)


class FunctionType(Type):
    __match_args__ = ("result", "parameters", "variadic")

    def __init__(self, result: Type, parameters: tuple[Type, ...], variadic: bool = False) -> None:
        self.result = result
        self.parameters = parameters
        self.variadic = variadic

    def map(self, change: Callable[[Type], Type]) -> Type:
        return FunctionType(change(self.result), tuple(map(change, self.parameters)), self.variadic)

    def __str__(self) -> str:
        parameters = [*map(str, self.parameters), *["..."] * self.variadic]
        return f"{self.result} ({', '.join(parameters)})"


class TargetType(Type):
    __match_args__ = ("name", "arguments")

    def __init__(self, name: str, arguments: tuple[Type | int, ...]) -> None:
        self.name = name
        self.arguments = arguments

    def map(self, change: Callable[[Type], Type]) -> Type:
        changed = tuple(a if isinstance(a, int) else change(a) for a in self.arguments)
        return TargetType(self.name, changed)

    def __str__(self) -> str:
        return f"target({', '.join([quote(self.name), *map(str, self.arguments)])})"


FLOAT_BITS = {
    "half": 16,
    "bfloat": 16,
    "float": 32,
    "double": 64,
    "x86_fp80": 80,
    "fp128": 128,
    "ppc_fp128": 128,
}
PRIMITIVES = {
    name: Primitive(name)
    for name in (*FLOAT_BITS, "void", "label", "metadata", "token", "x86_amx", "x86_mmx")
}
VOID = PRIMITIVES["void"]
PTR = Pointer()


def opaque(type_: Type) -> Type:
    """`type_` with each typed pointer in it spelled `ptr`."""
    return Pointer(type_.address_space) if isinstance(type_, Pointer) else type_.map(opaque)


def with_typed_pointers(type_: Type) -> Type:
    """`type_` with each `ptr` in it spelled `i8*`."""
    if isinstance(type_, Pointer) and type_.pointee is None:
        return Pointer(type_.address_space, Integer(8))
    return type_.map(with_typed_pointers)
