"""Cuts a function's body into labels and instructions, without reading their operands."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .cursor import Malformed
from .instructions import OPCODES
from .lexer import NAME, NAME_CHAR, mask

_SPACE = " \t\r\n\0"
_END = r"(?![-\w$.:])"
_EXPRESSION_FLAGS = r"(?:\s++(?:inbounds|nuw|nsw|nusw|exact|inrange)\b)*+"
# An opcode before `(` opens a constant expression instead.
INSTRUCTION_START = re.compile(
    r'(?:(?<![-\w$.@%!#])|(?=[%#"]))(?:'  # a sigil or quote needs no space, as in `!3%x = `
    rf"(?:(?P<result>%{NAME})\s*+=\s*+)?(?P<operation>(?:must|no)?tail\s++|)"
    rf"(?P<opcode>{'|'.join(sorted(OPCODES))}){_END}(?!{_EXPRESSION_FLAGS}\s*+\()"
    rf"(?:(?<=atomicrmw)(?:\s++volatile)?\s++{NAME_CHAR}++)?"
    r"|(?P<record>#dbg_\w++)"
    rf"|(?P<label>{NAME}):)",
    re.ASCII,
)
# All up to the next start. Stepping over whole words is three times as fast as a search.
_START = re.sub(r"\?P<\w+>", "?:", INSTRUCTION_START.pattern)
# The commonest words, which need not be held against every opcode.
_NO_START = r"(?:i?\d++|ptr|align|label|noundef|nonnull|inbounds)(?![-\w$.:@%!#])"
_NO_START += r"|[%!@][-\w$.]++(?![@%!#]|\s*+=)"
_UP_TO_START = re.compile(
    rf"""(?:[^-\w$.@%!#"]++|{_NO_START}|(?!{_START})(?:[-\w$.@%!#][-\w$.@!]*+|"[^"]*+"?))*+""",
    re.ASCII,
)


def _starts(masked: str, position: int, end: int) -> Iterator[re.Match[str]]:
    while (skipped := _UP_TO_START.match(masked, position, end)) and (
        found := INSTRUCTION_START.match(masked, skipped.end(), end)
    ):
        yield found
        position = found.end()


def statements(text: str, start: int, end: int) -> Iterator[tuple[re.Match[str], int]]:
    """The start of each label and instruction in `text[start:end]`, and where it ends."""
    masked = mask(text)
    starts, last = [], start
    for found in _starts(masked, start, end):
        here = found.start()
        # `line:` in inline metadata and `argmem:` in an attribute look like labels, and the class
        # in `nofpclass(sub)` like an opcode.
        is_sure = not found["label"] and found["opcode"] != "sub"
        if is_sure or masked.count("(", last, here) <= masked.count(")", last, here):
            starts.append(found)
            last = here
    if not starts or masked[start : starts[0].start()].strip(_SPACE):
        raise Malformed("expected an instruction", start)
    limits = [found.start() for found in starts[1:]]
    for found, limit in zip(starts, [*limits, end], strict=True):
        if found["label"]:
            yield found, found.end()
        else:
            yield found, found.start() + len(masked[found.start() : limit].rstrip(_SPACE))
