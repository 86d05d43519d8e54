"""The signatures and names of intrinsics in LLVM 14, where most of them take `i8*`."""

from __future__ import annotations

import re
from collections.abc import Callable

from irlink.ir.syntax.types import VOID, FunctionType, Integer, Pointer, Struct, Type, Vector

from ..overloads import mangled
from .scope import BYTE, pointing_at

_POINTER_SUFFIX = re.compile(r"(?<=\.)(?:(?:nx)?v\d++)?p\d++(?=\.|\Z)")
_RESULT, _LAST = None, -1


def _data(signature: FunctionType) -> Type:
    """What the intrinsic loads or stores."""
    result = signature.result
    if isinstance(result, Struct):
        return result.fields[0]
    return signature.parameters[0] if result == VOID else result


def _element(signature: FunctionType) -> Type:
    data = _data(signature)
    return data.element if isinstance(data, Vector) else data


def _always(pointee: Type) -> Callable[[FunctionType], Type]:
    return lambda _: pointee


_SLOT, _I32, _I64 = _always(Pointer(0, BYTE)), _always(Integer(32)), _always(Integer(64))
# The exceptions, from LLVM 14's `Intrinsics*.td`: names, a pointer's place, and what it points at.
_POINTEES: list[tuple[str, int | None, Callable[[FunctionType], Type]]] = [
    (r"(masked|vp)\.load", 0, _data),
    (r"(masked|vp)\.store", 1, _data),
    (r"(masked|vp)\.gather|masked\.expandload|matrix\.column\.major\.load", 0, _element),
    (r"(masked|vp)\.scatter|masked\.compressstore|matrix\.column\.major\.store", 1, _element),
    (r"gcroot|objc\.((copy|destroy|init|load|move|store)Weak\w*|storeStrong)", 0, _SLOT),
    (r"gcread|gcwrite|stackprotector|objc\.(copy|move)Weak", _LAST, _SLOT),
    (r"swift\.async\.context\.addr", _RESULT, _SLOT),
    (r"invariant\.start", _RESULT, _always(Struct(()))),
    (r"invariant\.end", 0, _always(Struct(()))),
    (r"aarch64\.neon\.(ld(1x\d|\dr?)|st(1x)?\d)|arm\.neon\.vld1x\d", _LAST, _data),
    (r"aarch64\.sve\.(ld|st)(ff|nf|nt)?\d(r[oq])?(?=\.nx)", _LAST, _element),
    (r"amdgcn\.ds\.(f(add|max|min)|ordered)|nvvm\.(atomic|ld[gu]\.global)", 0, _data),
    (r"nvvm\.((cp\.async\.)?mbarrier(?!\.pending))", 0, _I64),
    (r"nvvm\.texsurf\.handle(?!\.internal)", _LAST, _I64),
    (r"wasm\.memory\.atomic\.(notify|wait32)", 0, _I32),
    (r"wasm\.memory\.atomic\.wait64", 0, _I64),
]
_RULES = [(re.compile(rf"llvm\.(?:{names})(?:\.|\Z)"), at, of) for names, at, of in _POINTEES]


def typed_signature(name: str, signature: FunctionType) -> FunctionType:
    result, parameters = signature.result, list(signature.parameters)
    for pattern, place, pointee in _RULES:
        if not pattern.match(name):
            continue
        if place is None:
            result = pointing_at(pointee(signature), result)
        else:
            parameters[place] = pointing_at(pointee(signature), parameters[place])
    return FunctionType(result, tuple(parameters), signature.variadic)


def typed_name(name: str, signature: FunctionType) -> str:
    """`llvm.memset.p0.i64` becomes `llvm.memset.p0i8.i64`."""
    types = (signature.result, *signature.parameters)
    pointers = [t for t in types if isinstance(t.element if isinstance(t, Vector) else t, Pointer)]

    def suffix(found: re.Match[str]) -> str:
        alike = (t for t in pointers if mangled(t).startswith(found[0]))
        if (pointer := next(alike, None)) is None:
            return found[0] + "i8"
        pointers.remove(pointer)
        return mangled(pointer)

    return _POINTER_SUFFIX.sub(suffix, name)
