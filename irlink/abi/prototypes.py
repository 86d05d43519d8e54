"""Reads a C++ function's parameters, and the signatures of callables among them, from its name.

The Itanium name is demangled first, which spells out its substitutions and template parameters.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

from irlink.ir.syntax.types import PRIMITIVES, PTR, VOID, Integer, Type
from irlink.support.demangle import demangle

_QUALIFIERS = re.compile(r"(?: ?(?:const|volatile|restrict|noexcept))+$")
_METHOD_QUALIFIERS = re.compile(r"(?<=\))(?: const| volatile| &&| &)+$")
_DECLARATOR = re.compile(r"[*&][*& ]*(?:(?:const|volatile|restrict)[*& ]*)*")
_STD_FUNCTION = re.compile(r"std::function<(.*?) ?>(?: const)?(?:&&|&)?")
_SIGNED = {
    **{"signed char": 8, "char": 8, "short": 16, "int": 32, "wchar_t": 32},
    **{"long": 64, "long long": 64, "__int128": 128},
}
_UNSIGNED = {
    **{f"unsigned {name}": bits for name, bits in _SIGNED.items()},
    **{"bool": 1, "char8_t": 8, "char16_t": 16, "char32_t": 32},
}
_FLOATS = {"float": "float", "double": "double", "_Float16": "half", "__float128": "fp128"}


class Unprovable(Exception):
    """No adapter can be shown to be right. The argument says why."""


class Scalar(NamedTuple):
    """A C++ type that travels as one IR value."""

    type: Type
    extension: str = ""
    is_reference: bool = False


class Callable(NamedTuple):
    is_std_function: bool  # or else a plain function pointer
    result: Scalar
    parameters: tuple[Scalar, ...]


def _top_level(text: str) -> list[int]:
    """The offsets of the characters outside all brackets, the outermost brackets included."""
    offsets, depth = [], 0
    for offset, char in enumerate(text):
        depth -= char in ")>]}"
        if depth == 0:
            offsets.append(offset)
        depth += char in "(<[{"
    return offsets if depth == 0 else []


def split_call(text: str) -> tuple[str, list[str]]:
    """`head(a, b)` as its head and what is listed."""
    depth = 0
    for start in reversed(range(len(text) if text.endswith(")") else 0)):
        depth += (text[start] == ")") - (text[start] == "(")
        if depth == 0:
            listed = text[start + 1 : -1]
            outside = _top_level(listed)
            if listed and not outside:
                break
            cuts = [-1, *(at for at in outside if listed[at] == ","), len(listed)]
            items = [listed[a + 1 : b].strip() for a, b in pairwise(cuts)]
            return text[:start].strip(), items if listed else []
    raise Unprovable(f"the parameters of '{text}' can't be read")


def _declarator(text: str) -> str:
    """The `*` or `&` that applies last, as in `int*`, `void (*)(int)` and `int (&) [3]`."""
    text = _QUALIFIERS.sub("", text)
    if text.endswith((")", "]")):
        outside = _top_level(text)
        start = next((at for at in outside if text[at] == "("), len(text))
        inner = text[start + 1 :].partition(")")[0]
        text = _QUALIFIERS.sub("", inner) if _DECLARATOR.fullmatch(inner) else ""
    return text[-1] if text.endswith(("*", "&")) and not text.endswith("::*") else ""


def scalar(text: str, long_double: str) -> Scalar | None:
    """None for a class, an enumeration or a pointer to member, whose layout no name tells."""
    if declarator := _declarator(text):
        return Scalar(PTR, is_reference=declarator == "&")
    name = _QUALIFIERS.sub("", text)
    if bits := _SIGNED.get(name) or _UNSIGNED.get(name):
        extension = "signext" if name in _SIGNED else "zeroext"
        return Scalar(Integer(bits), extension if bits < 32 else "")
    spelled = {**_FLOATS, "long double": long_double, "void": "void"}.get(name)
    return Scalar(PRIMITIVES[spelled]) if spelled else None


def parameters(name: str) -> tuple[list[str], bool]:
    """The parameters of a function as C++ spells them, and whether a `this` may come first."""
    readable = demangle(name)
    if readable is None:
        raise Unprovable("the name is not a mangled C++ name, so it gives no signature")
    head, listed = split_call(_METHOD_QUALIFIERS.sub("", readable))
    if head.endswith(")") and not head.endswith("operator()"):
        raise Unprovable(f"the parameters of '{readable}' can't be read")
    return listed, name.startswith(("_ZN", "_ZZ", "_ZT"))


def mentions_callable(name: str) -> bool:
    return any(sign in (demangle(name) or "") for sign in ("::function<", "(*)(", "(&)("))


def read_callable(text: str, long_double: str) -> Callable:
    """The signature of a `std::function`, of a reference to one, or of a function pointer."""
    wrapped = _STD_FUNCTION.fullmatch(text)
    if wrapped and _top_level(wrapped[1]):
        result, listed = split_call(wrapped[1])
    elif text.startswith(("std::__1::function<", "std::__ndk1::function<")):
        raise Unprovable("it is libc++'s std::function, and only libstdc++'s layout is known")
    else:
        bare = _QUALIFIERS.sub("", text)
        head, listed = split_call(bare) if bare.endswith(")") else ("", [])
        if not head.endswith(("(*)", "(&)", "(&&)")):
            raise Unprovable(f"'{text}' is neither a std::function nor a function pointer")
        wrapped, result = None, head[: head.rindex("(")].strip()
    scalars: list[Scalar] = []
    for each in (result, *listed):
        known = scalar(each, long_double)
        if each == "...":
            raise Unprovable(f"'{text}' is variadic")
        if known is None or (known.type == VOID and scalars):
            verb = "takes" if scalars else "returns"
            raise Unprovable(
                f"the callable {verb} '{each}' by value, and a name does not tell how that "
                "travels; use a reference, a pointer or a scalar"
            )
        scalars.append(known)
    return Callable(bool(wrapped), scalars[0], tuple(scalars[1:]))
