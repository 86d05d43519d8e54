"""Edits and searches of many entities at once. Parsing each would cost as much as compiling it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from irlink.ir.syntax.calls import CALL_OPCODES, Call
from irlink.ir.syntax.lexer import NAME, mask, name_of
from irlink.ir.syntax.spans import patched

from .syntax.statements import INSTRUCTION_START

_USUAL_INSTRUCTION_LENGTH = 256

_WHOLE_WORD = r"(?<![-\w$.@%!#]{0})(?![-\w$.:])"
_COMDAT = re.compile(
    rf"comdat{_WHOLE_WORD.format('comdat')}(?:\s*+\(\s*+\${NAME}\s*+\))?", re.ASCII
)
_NEARNESS = re.compile(r"(?<![-\w$.@%!#])(?:dso_local|hidden|protected)(?![-\w$.:])", re.ASCII)
_NOT_CALLED = re.compile(rf"@{NAME}(?!\s*+\()", re.ASCII)
_AFTER_AT_SIGN = re.compile(rf"@(?=({NAME}))", re.ASCII)
_CALL_KEYWORD = re.compile(
    "|".join(word + _WHOLE_WORD.format(word) for word in sorted(CALL_OPCODES)), re.ASCII
)
# The arguments follow a callee at once, but a space parts a named type from its parameters.
_CALLEE = re.compile(rf"[^@%\n]*+([@%]{NAME})\(", re.ASCII)


def named_as_values(text: str) -> set[str]:
    """The globals that a module names anywhere but before a list of arguments or parameters."""
    return {name_of(text[slice(*found.span())]) for found in _NOT_CALLED.finditer(mask(text))}


def possible_references(text: str) -> set[str]:
    """The globals that a text names, and whatever looks like one in a string or a comment."""
    return {name_of(f"@{name}") for name in set(_AFTER_AT_SIGN.findall(text))}


def attribute_signs(keys: Iterable[str]) -> re.Pattern[str]:
    """Finds in masked text where one of these attributes or groups, such as `#0`, may be given."""
    spellings = "|".join(key.replace("#", "#0*") for key in keys)
    return re.compile(rf"\)[^(),%]*?(?:{spellings})\b")


def plain_calls(function: str) -> list[tuple[str | None, str]] | None:
    """Each callee, or None for an indirect call, with the masked text up to the next call.

    None if a call is not written as LLVM prints the usual ones, so that the body must be parsed.
    """
    masked = mask(function)
    starts = [found.end() for found in _CALL_KEYWORD.finditer(masked)]
    calls: list[tuple[str | None, str]] = []
    for start, end in pairwise([*starts, len(masked)]):
        if not (found := _CALLEE.match(masked, start, end)):
            return None
        callee = function[slice(*found.span(1))]
        calls.append((name_of(callee) if callee[0] == "@" else None, masked[found.end() : end]))
    return calls


def without_comdats(text: str) -> str:
    """A module in which no symbol is in a comdat. The comdats themselves stay, unused."""
    masked = mask(text)
    removals = []
    for found in _COMDAT.finditer(masked):
        before = found.start() - 1
        while masked[before].isspace():
            before -= 1
        if masked[before] != "=":
            start = before if masked[before] == "," else found.start()
            removals.append((start, found.end(), ""))
    return patched(text, removals)


def without_nearness(entity: str) -> str:
    """A global's text without `dso_local`, or a visibility that implies it."""
    return patched(entity, ((*found.span(), "") for found in _NEARNESS.finditer(mask(entity))))


def _starts_before(masked: str, position: int) -> Iterator[re.Match[str]]:
    """The starts of instructions, debug records and labels, from `position` backwards."""
    reach = _USUAL_INSTRUCTION_LENGTH
    while True:
        edge = max(0, position - reach)
        # What starts near the edge may be the tail of something longer, such as `%x = tail call`.
        starts = list(INSTRUCTION_START.finditer(masked, edge, position))[bool(edge) :]
        for found in reversed(starts):
            between = masked[found.start() : position]
            if not found["label"] or between.count("(") >= between.count(")"):  # not `line:`
                position = found.start()
                yield found
        if not edge:
            return
        reach *= 4


def _inserted(function: str, insertions: Iterable[tuple[int, str]]) -> str:
    return patched(function, ((at, at, f"{text}\n  ") for at, text in insertions if text))


def insert_before_each(function: str, opcode: str, choose: Callable[[Call | None], str]) -> str:
    """A function's text with an instruction before each that has this opcode and no result.

    `choose` is given the `call` that is there now, if any, and returns the instruction or "".
    """
    masked = mask(function)

    def call_before(end: int) -> Call | None:
        for found in _starts_before(masked, end):
            if not found["record"]:
                is_call = found["opcode"] == "call"
                return Call.parse(function[found.start() : end]) if is_call else None
            end = found.start()
        return None

    words = (INSTRUCTION_START.match(masked, word.start()) for word in re.finditer(opcode, masked))
    offsets = (found.start() for found in words if found and found["opcode"] == opcode)
    return _inserted(function, ((at, choose(call_before(at))) for at in offsets))


def insert_before_calls(function: str, callee: str, choose: Callable[[Call], str]) -> str:
    """A function's text with `choose(call)` before each direct call or invoke of a global."""
    masked = mask(function)
    calls = {}
    for mention in re.finditer(re.escape(callee), function):
        found = next(_starts_before(masked, mention.start()), None)
        if found and found["opcode"] in CALL_OPCODES:
            following = (
                s for s in INSTRUCTION_START.finditer(masked, found.end()) if not s["label"]
            )
            end = next((each.start() for each in following), len(function))
            calls[found.start()] = Call.parse(function[found.start() : end])
    return _inserted(
        function, ((at, choose(c)) for at, c in calls.items() if c.callee_name == callee)
    )
