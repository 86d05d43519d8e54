"""Edits and searches of many entities at once. Parsing each would cost as much as compiling it."""

from __future__ import annotations

import re

from .lexer import NAME, mask, name_of

_WHOLE_WORD = r"(?<![-\w$.@%!#]{0})(?![-\w$.:])"
_COMDAT = re.compile(
    rf"comdat{_WHOLE_WORD.format('comdat')}(?:\s*+\(\s*+\${NAME}\s*+\))?", re.ASCII
)
_NEARNESS = re.compile(r"(?<![-\w$.@%!#])(?:dso_local|hidden|protected)(?![-\w$.:])", re.ASCII)
_NOT_CALLED = re.compile(rf"@{NAME}(?!\s*+\()", re.ASCII)


def named_as_values(text: str) -> set[str]:
    """The globals that a module names anywhere but before a list of arguments or parameters."""
    return {name_of(text[slice(*found.span())]) for found in _NOT_CALLED.finditer(mask(text))}


def without_comdats(text: str) -> str:
    """A module in which no symbol is in a comdat. The comdats themselves stay, unused."""
    masked = mask(text)
    pieces, position = [], 0
    for found in _COMDAT.finditer(masked):
        before = found.start() - 1
        while masked[before].isspace():
            before -= 1
        if masked[before] != "=":
            pieces.append(text[position : before if masked[before] == "," else found.start()])
            position = found.end()
    return "".join(pieces) + text[position:]


def without_nearness(entity: str) -> str:
    """A global's text without `dso_local`, or a visibility that implies it."""
    for found in reversed(list(_NEARNESS.finditer(mask(entity)))):
        entity = entity[: found.start()] + entity[found.end() :]
    return entity
