"""Symbol names as people read them."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

_AFTER_PARAMETERS = re.compile(r"\)(?: const| volatile| &&?)*$")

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


def spellings(name: str) -> tuple[str, ...]:
    """The raw name, and a C++ name with and without its parameters."""
    readable = demangle(name)
    return (name, readable, _without_parameters(readable)) if readable else (name,)
