"""Finds the direct calls that are not spelled as their callee's header is.

Nearly every call repeats the header word for word, but for hints and values, and so surely agrees
with it. Only the rest are worth parsing: parsing all bodies costs five times a whole link.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from irlink.ir.syntax.calls import CALL_OPCODES, FAST_MATH_FLAGS
from irlink.ir.syntax.lexer import NAME, mask, name_of

from .summary import Symbol

_LIST = r"\((?:[^()\n]++|\((?:[^()\n]++|\([^()\n]*+\))*+\))*+\)"
_BEFORE_NAME = r"(?:[^@()\n]++|\([^@()\n]*+\))*+"
# A pattern for each opcode, since one that starts with a plain word is searched for far faster.
_CALLS = [
    re.compile(
        rf"{opcode}(?<![-\w$.@%!#]{opcode})(?![-\w$.:])"
        rf"(?:[^@%\n]*+%{NAME}(?P<indirect>\()|({_BEFORE_NAME})(@{NAME})({_LIST}))?",
        re.ASCII,
    )
    for opcode in CALL_OPCODES
]
_HEADER = re.compile(rf"de(?:fine|clare)({_BEFORE_NAME})@{NAME}({_LIST})", re.ASCII)
_HINTS = (
    "noundef|nonnull|nocapture|readonly|readnone|writeonly|noalias|returned|writable"
    r"|dead_on_unwind|dead_on_return|align \d++"
)
_BINDINGS = "dso_local|hidden|protected|internal|private|linkonce_odr|weak_odr|available_externally"
# The group is kept: a string, or an alignment that is no hint.
_IDLE = re.compile(
    r'("[^"]*+"|byval.*)'
    rf"| (?:{_HINTS}|{_BINDINGS}|{'|'.join(FAST_MATH_FLAGS)})(?=[ ,)])"
    r"| (?:dereferenceable|dereferenceable_or_null|captures|range)\([^()]*+\)",
)
# After a type or an attribute, as no named type can be.
_VALUE = re.compile(rf'("[^"]*+")|(?<=[\w)*"]) (?:[%@]{NAME}|-?\d++|null|true|false)(?=[,)])')
_VECTOR = re.compile(r"<\s*+\d")


class OddCall(NamedTuple):
    caller: Symbol
    text: str | None  # up to the end of its arguments; None if only a parser can find that


@lru_cache(maxsize=2**16)
def _essence(before: str, listed: str) -> str:
    """What is left of a call or a header without its name, its values and its hints."""
    without_values = "".join(filter(None, _VALUE.split(f"{before}{listed}")))
    return "".join(filter(None, _IDLE.split(without_values)))


def odd_calls(text: str, symbols: list[Symbol]) -> Iterator[OddCall]:
    """One of each spelling. Any call with a vector counts, as its caller says how that travels."""
    masked = mask(text)
    expected = {}
    for symbol in symbols:
        if header := _HEADER.match(masked, symbol.start, symbol.end):
            essence = _essence(text[slice(*header.span(1))], text[slice(*header.span(2))])
            expected[symbol.name] = None if _VECTOR.search(essence) else essence
    seen = set()
    for pattern in _CALLS:
        for found in pattern.finditer(masked):
            if found["indirect"]:
                continue
            spelled = None
            if found[3]:
                start, (name_start, name_end) = found.start(2), found.span(3)
                name = name_of(text[name_start:name_end])
                essence = _essence(text[start:name_start], text[name_end : found.end()])
                if expected.get(name) == essence or (name, essence) in seen:
                    continue
                seen.add((name, essence))
                spelled = text[found.start() : found.end()]
            caller = symbols[bisect_right(symbols, found.start(), key=attrgetter("start")) - 1]
            yield OddCall(caller, spelled)
