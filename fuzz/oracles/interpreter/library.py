"""The functions of the C library that a pass may lower an instruction or an intrinsic to."""

from __future__ import annotations

from irlink.ir import FunctionType, Integer, Pointer, Primitive

from . import floats, memory
from .run import Run
from .values import Action, Datum

# Each gives an exact result, as this operation does with so many operands.
_MATHS = {
    **{name: (name, 1) for name in ("floor", "ceil", "trunc", "round", "roundeven", "rint")},
    **{name: (name, 1) for name in ("nearbyint", "sqrt", "fabs")},
    "copysign": ("copysign", 2),
    "fmin": ("minnum", 2),
    "fmax": ("maxnum", 2),
    "fmod": ("frem", 2),
    "fma": ("fma", 3),
}
_PRECISIONS = {"": (Primitive("double"), 64), "f": (Primitive("float"), 32)}
_POINTER, _SIZE = Pointer(0), Integer(64)
_SOURCES = {"memcpy": _POINTER, "memmove": _POINTER, "memset": Integer(32)}


def _on_blocks(name: str) -> Action:
    act = memory.block_operation(name)

    def call(run: Run, target: Datum, source: Datum, size: Datum) -> Datum:
        act(run, target, source & 0xFF if type(source) is int else source, size, False)
        return target

    return call


def library_function(name: str, signature: FunctionType) -> Action | None:
    if name in _SOURCES:
        fits = signature == FunctionType(_POINTER, (_POINTER, _SOURCES[name], _SIZE), False)
        return _on_blocks(name) if fits else None
    for suffix, (type_, bits) in _PRECISIONS.items():
        if name.endswith(suffix) and (known := _MATHS.get(name.removesuffix(suffix))):
            operation, count = known
            if signature == FunctionType(type_, (type_,) * count, False):
                return floats.operation(operation, floats.FORMATS[bits])
    return None
