"""Symbol names as people read them."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

_AFTER_PARAMETERS = re.compile(r"\)(?: const| volatile| &&?)*$")
_DECORATION = re.compile(r"\[abi:[^]]*\]|::h[0-9a-f]{16}$")  # an ABI tag, or rustc's hash
_OPERATOR = re.compile(r"\boperator\b")

# The demangler recurses, and a very long name could overflow its stack.
_LONGEST_NAME = 4096


@cache
def _demangler() -> Callable[[bytes], bytes | None]:
    import ctypes

    try:
        cxa_demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return lambda name: None
    cxa_demangle.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def call(name: bytes) -> bytes | None:
        address = cxa_demangle(name, None, None, None)
        if not address:
            return None
        text = ctypes.string_at(address)
        free(ctypes.c_void_p(address))
        return text

    return call


def demangle(name: str) -> str | None:
    """The C++ spelling of an Itanium-mangled name, or None for any other name."""
    if not (name.startswith("_Z") and name.isascii()) or len(name) > _LONGEST_NAME:
        return None
    text = _demangler()(name.encode())
    return text.decode() if text else None


def describe(name: str) -> str:
    """A symbol as diagnostics quote it: `'f'`, or `'f(int)' (_Z1fi)`."""
    readable = demangle(name)
    return f"'{readable}' ({name})" if readable else f"'{name}'"


def _without_parameters(readable: str) -> str:
    """Only the last brackets hold parameters: `f()::count` and `(anonymous namespace)::f()`."""
    if end := _AFTER_PARAMETERS.search(readable):
        depth = 0
        for position in range(end.start(), -1, -1):
            depth += (readable[position] == ")") - (readable[position] == "(")
            if not depth:
                return readable[:position]
    return readable


def _outside_brackets(text: str) -> list[int]:
    offsets, depth = [], 0
    for offset, char in enumerate(text):
        depth += (char in "(<{") - (char in ")>}")
        if not depth:
            offsets.append(offset)
    return offsets


def _as_in_source(name: str) -> tuple[str, ...]:
    """`int f[abi:v2]<3>` is `f<3>` and `f` to its author. Only a template's name has a result."""
    name = _DECORATION.sub("", name)
    if not name.endswith(">") or _OPERATOR.search(name):
        return (name,)
    outside = _outside_brackets(name)
    start = max((at + 1 for at in outside if name[at] == " "), default=0)
    end = outside[-2] + 1 if len(outside) > 1 else 0
    return (name[start:], name[start:end]) if start < end else (name,)


def spellings(name: str) -> tuple[str, ...]:
    """The raw name, then a C++ or Rust name with ever less: the last is just what was declared."""
    readable = demangle(name)
    if not readable:
        return (name,)
    bare = _without_parameters(readable)
    return tuple(dict.fromkeys((name, readable, bare, *_as_in_source(bare))))
