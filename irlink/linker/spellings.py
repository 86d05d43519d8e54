"""The ways in which a user may write a symbol's name, as for `--why` and `--device`."""

from __future__ import annotations

import re

from ..demangle import demangle

_AFTER_PARAMETERS = re.compile(r"\)(?: const| volatile| &&?)*$")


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
