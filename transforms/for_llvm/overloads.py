"""How the name of an overloaded intrinsic spells a type."""

from __future__ import annotations

from irlink.ir.syntax.types import (
    FLOAT_BITS,
    Array,
    FunctionType,
    Named,
    Pointer,
    Primitive,
    Struct,
    Type,
    Vector,
)

_PRIMITIVES = {name: f"f{bits}" for name, bits in FLOAT_BITS.items()} | {
    "bfloat": "bf16",
    "ppc_fp128": "ppcf128",
    "void": "isVoid",
    "metadata": "Metadata",
    "x86_mmx": "x86mmx",
    "x86_amx": "x86amx",
}


def mangled(type_: Type) -> str:
    match type_:
        case Vector(count, element, scalable):
            return f"{'nxv' if scalable else 'v'}{count}{mangled(element)}"
        case Pointer(space, pointee):
            return f"p{space}{mangled(pointee) if pointee else ''}"
        case Array(count, element):
            return f"a{count}{mangled(element)}"
        case Struct(fields):
            return f"sl_{''.join(map(mangled, fields))}s"
        case Named(name):
            return f"s_{name if name.isprintable() else ''}s"
        case FunctionType(result, parameters, variadic):
            listed = "".join(map(mangled, (result, *parameters)))
            return f"f_{listed}{'vararg' if variadic else ''}f"
        case Primitive(name):
            return _PRIMITIVES.get(name, name)
    return str(type_)
