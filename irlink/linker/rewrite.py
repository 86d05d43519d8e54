"""Rewrites one input's text so that it can stand beside the others'.

All the work on tokens happens inside `re` and `str`, on the whole text at once. Numbers of
metadata and attribute groups get a prefix that depends only on the input's place, so in the
second of nine inputs `!7` becomes `!27`. That is one substitution with no arithmetic, and no
input's numbers move when another changes, which lets the cache keep the result.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from ..ir import lexer
from ..ir.cursor import Cursor
from .summary import Span

_NODE = re.compile(r"!(?=\d)")
_GROUP = re.compile(r"#(?=\d)")
_NUMBERED = re.compile(r"([!#]\d++)")
_GLOBAL = re.compile(r'(@(?:[-\w$.]++|"[^"]*+"))', re.ASCII)
_TYPE = re.compile(r'(%(?:[-a-zA-Z$._][-\w$.]*+|"[^"]*+"))', re.ASCII)


class _Spellings(dict[str, str]):
    """The new text for each token, worked out when the token is first seen."""

    def __init__(self, replacements: Mapping[str, str]) -> None:
        self._replacements = replacements

    def __missing__(self, token: str) -> str:
        self[token] = self._replacements.get(lexer.name_of(token.replace("\0", "")), token)
        return self[token]


def _replace(pattern: re.Pattern[str], text: str, replacements: Mapping[str, str]) -> str:
    parts = pattern.split(text)
    parts[1::2] = map(_Spellings(replacements).__getitem__, parts[1::2])
    return "".join(parts)


def dense_numbers(text: str, counts: dict[str, int]) -> dict[str, str]:
    """New numbers that go on from `counts`, for when prefixes would overflow 32 bits."""
    numbers = {}
    for token in dict.fromkeys(_NUMBERED.findall(lexer.mask(text))):
        standard = f"{token[0]}{int(token[1:])}"
        if standard not in numbers:
            numbers[standard] = f"{token[0]}{counts[token[0]]}"
            counts[token[0]] += 1
        numbers[token] = numbers[standard]
    return numbers


class Renaming(NamedTuple):
    """New text for the names and numbers of one input."""

    prefix: str
    numbers: dict[str, str]
    symbols: dict[str, str]  # by name; may give a cast
    types: dict[str, str]  # by name, as spelled

    def apply(self, text: str) -> str:
        if not any(self):
            return text
        guarded = lexer.guard(text)
        is_guarded, text = guarded is not text, guarded
        if self.prefix:
            text = _GROUP.sub("#" + self.prefix, _NODE.sub("!" + self.prefix, text))
        elif self.numbers:
            parts = _NUMBERED.split(text)
            parts[1::2] = map(self.numbers.get, parts[1::2], parts[1::2])
            text = "".join(parts)
        # Types first, since a cast that replaces a symbol has its types spelled already.
        if self.types:
            text = _replace(_TYPE, text, self.types)
        if self.symbols:
            text = _replace(_GLOBAL, text, self.symbols)
        return text.replace("\0", "") if is_guarded else text


def patch(text: str, changes: Iterable[tuple[Span, str]]) -> str:
    """`text` with each span replaced. An entity that goes takes the comments above it along."""
    pieces, position = [], 0
    for (start, end), replacement in sorted(changes):
        before = text[position:start]
        if not replacement and before:
            before = _without_last_comments(before)
        pieces += [before, replacement]
        position = end
    pieces.append(text[position:])
    return "".join(pieces)


def without_mentions(text: str, left_out: Set[str]) -> str:
    """Only metadata can still name a symbol that is left out. Such an operand becomes `null`."""
    mentions = [at for name, at in lexer.references(text) if name in left_out] if left_out else []
    masked = lexer.mask(text) if mentions else ""
    changes = []
    for offset in mentions:
        start = _back_to(masked, offset, ",:([{<")
        opening = _back_to(masked, start, "([{<") - 1
        # Inside a constant the type must stay.
        is_operand = (
            masked[start - 1] == ":" or masked[max(0, opening - 200) : opening].rstrip()[-1:] == "!"
        )
        cursor = Cursor(text, offset)
        cursor.next()
        changes.append(((start if is_operand else offset, cursor.consumed), " null"))
    return patch(text, changes)


def _back_to(masked: str, position: int, stops: str) -> int:
    """Just after the nearest earlier character in `stops` that no closed brackets hold."""
    depth = 0
    while position and (depth or masked[position - 1] not in stops):
        position -= 1
        depth += (masked[position] in lexer.CLOSERS) - (masked[position] in lexer.OPENERS)
    return position


def _without_last_comments(text: str) -> str:
    """Drop the blank lines and comment lines at the end. A comment must keep its line's end."""
    end = text.rfind("\n")
    if end < 0 or text[end:].strip():
        return text
    while (start := text.rfind("\n", 0, end)) >= 0:
        line = text[start:end].lstrip()
        # A line with a quote, or with a comment's end, may belong to what started above it.
        if line and (line[0] != ";" or '"' in line or "*/" in line):
            break
        end = start
    return text[: end + 1] if ";" in text[start + 1 : end] else text[:end]
