"""Finds where each top-level entity of a module starts and ends, in any layout.

It works on masked text, where no string or comment can mislead it. The words and the `name =`
forms that open an entity never occur inside one, so an entity ends where the next starts.
Short cuts skip most of the bytes: a body is searched only for braces, functions and comdats are
matched a run at a time, and lines of numbered metadata are taken as one block.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from irlink.support import limits

from .cursor import Malformed, too_deep
from .lexer import BYTE_ORDER_MARK, NAME, NAME_CHAR, OPENERS, chunks, name_of, unescape

_WORD_START = r"(?<![-\w$.@%!#].)"
# Each alternative starts with a literal, which lets `re` skip to candidates quickly.
_ENTITY = re.compile(
    rf"@(?P<global>{NAME})\s*+="
    rf"|%(?P<type>{NAME})\s*+=\s*+type(?!{NAME_CHAR})"
    rf"|\${_WORD_START}(?P<comdat>{NAME})\s*+="
    r"|!(?:(?P<nodes>\d++)|(?P<named>[-\w$.\\]++))\s*+="
    r"|\^(?P<summary>\d++)\s*+="
    rf"|d{_WORD_START}(?:(?P<define>efine)|(?P<declare>eclare))(?![-\w$.:])"
    rf"|a{_WORD_START}ttributes\s*+#(?P<attributes>\d++)"
    rf"|t{_WORD_START}arget\s++(?:(?P<triple>triple)|(?P<datalayout>datalayout))"
    rf"|s{_WORD_START}(?P<source_filename>ource_filename)"
    rf"|m{_WORD_START}odule\s++(?P<asm>asm)"
    rf"|u{_WORD_START}(?P<uselistorder>selistorder)",
    re.ASCII,
)
_LIKE_AN_ENTITY = r'[@$!^][-\w$."\\]++\s*+=|%[-\w$."]++\s*+=\s*+type|de[fc]|att|sou|mod|use|tar|\Z'
# A definition ends at the first brace that starts a line or that something like an entity follows.
_BODY = (
    rf"[^}}]*+\}}(?:(?<!\n\}})(?![\s\0]*+(?:{_LIKE_AN_ENTITY}))[^}}]*+\}})*+"
    r"(?<=[^}\s\0]\s\})"  # a `uselistorder` would have ended the body with a brace of its own
)
# A declaration ends with its line, if that has no sign of another entity.
_REST_OF_LINE = r'(?:[^\n=@"{]++|(?:(?<=%)|(?<=[)"] ))"_*+")*+(?<![\s\0])'
# These two match the empty string where a run ends.
# `re` crosses text ten times as fast when one character decides, as in `[^(]`, as with a class.
_FUNCTIONS = re.compile(
    r"de(?:(?P<define>fine)|clare)\s(?:![-\w$.]++ !\d++ )*+[^@!]*+@(?P<name>[^(]++)(?<![\s\0])"
    r"(?=(?P<rest>\([^\n]{0,2000}+)(?![^\n]))"
    rf"(?(define){_BODY}|{_REST_OF_LINE})(?P<end>)\n*+ *+[\s\0]*+"
    r"(?=de(?:fine|clare)\s|attributes\s|\Z)|",  # only before these is that certainly the end
    re.ASCII,
)
_COMDATS = re.compile(
    r"\$(?P<name>[a-zA-Z_][\w$.]*+) = comdat "
    r"(?P<selection>any|exactmatch|largest|nodeduplicate|samesize)(?P<end>)\n++|",
    re.ASCII,
)
_FUNCTION_NAME = re.compile(rf"@({NAME})\s*+\(", re.ASCII)
_LINES_LIKE_NODES = re.compile(r"(?:!\d{1,6}+ = [^\n]*+(?<=[)}])\n)++")
_NODE_LINES = re.compile(r"(?:!\d{1,6}+ = [^\n=@]*+(?<=[)}])\n)++")
_LONGEST_LINE, _LONGEST_RUN = 10_000, 100_000
_BRACKET = re.compile(r"[][(){}<>]")
_AS_PARENTHESES = bytes.maketrans(b"[{<]}>", b"((()))")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"([{<)]}>"))
_NAMED_KINDS = ("define", "declare", "global", "type", "comdat")
_NOT_SPACE = re.compile(r"[^\s\0]")


class Entity(NamedTuple):
    """Offsets into the module's text. `kind` is the name of a group in `_ENTITY`."""

    kind: str
    start: int
    end: int
    name_start: int  # after the sigil; for `nodes`, of a number over six digits if there is one
    name_end: int


class Run(NamedTuple):
    """Functions or comdats in a row. Making an `Entity` of each would cost as much as finding it.

    A match has the groups `name` and `end`. A comdat's has `selection`, and a function's has the
    `rest` of the line after its name. No function in a run holds a `uselistorder`.
    """

    kind: str  # "functions" or "comdats"
    start: int
    end: int
    matches: list[re.Match[str]]

    def entity(self, found: re.Match[str]) -> Entity:
        kind = "comdat" if self.kind == "comdats" else "define" if found["define"] else "declare"
        return _entity((kind, found.start(), found.end("end"), *found.span("name")))


_entity = partial(tuple.__new__, Entity)  # half the cost of calling the class


def entity_name(text: str, entity: Entity) -> str:
    """The name under which the model knows an entity."""
    spelled = text[entity.name_start - 1 : entity.name_end]
    if entity.kind == "attributes":
        return f"#{int(spelled[1:])}"
    if entity.kind == "named":
        return unescape(f'"{spelled[1:]}"')
    if entity.kind == "nodes":
        return ""
    return name_of(spelled) if entity.kind in _NAMED_KINDS else entity.kind


def _closing_brace(masked: str, opening: int) -> int:
    depth, position = 0, opening
    while (close := masked.find("}", position)) >= 0:
        depth += masked.count("{", position, close) - 1
        position = close + 1
        if depth == 0:
            return position
    raise Malformed("this '{' is never closed", opening)


def _function_end(masked: str, parameters: int, start: int) -> int:
    """The end of the first pair of braces after which a new entity, or the file's end, follows.

    Braces also stand in a header: around struct types, prefix data and inline metadata.
    """
    position = parameters
    while (opening := masked.find("{", position)) >= 0:
        if position > parameters and _ENTITY.search(masked, position, opening):
            break
        position = _closing_brace(masked, opening)
        following = _NOT_SPACE.search(masked, position)
        if following is None or _ENTITY.match(masked, following.start()):
            return position
    raise Malformed("this function has no body, or stray text follows it", start)


def _last_node_line(masked: str, start: int) -> int:
    """The start of the last line in a run of lines that each hold just one metadata node.

    Any other entity that fits within a line has an `=` or an `@`, or ends in a string. One that
    goes on to the next line ends the run, which is why the last line is left to be searched.
    """
    limit = start + _LONGEST_RUN
    at_sign = masked.find("@", start, limit)
    run = _LINES_LIKE_NODES.match(masked, start, limit if at_sign < 0 else at_sign)
    if run and masked.count("=", *run.span()) != masked.count("\n", *run.span()):
        run = _NODE_LINES.match(masked, start)  # exact, but several times slower
    return max(start, masked.rfind("\n", start, run.end() - 1) + 1) if run else start


def _next_entity(masked: str, position: int) -> re.Match[str] | None:
    """As `_ENTITY.search`, which is slow to cross a line. Most lines hold only one entity."""
    line_end = masked.find("\n", position, position + _LONGEST_LINE)
    if line_end >= 0:
        rest = masked[position:line_end]
        may_hold_one = "=" in rest or "define" in rest or "declare" in rest or "asm" in rest
        if not may_hold_one and "uselistorder" not in rest:
            below = _NOT_SPACE.search(masked, line_end)
            if found := below and _ENTITY.match(masked, below.start()):
                return found
    return _ENTITY.search(masked, position)


def check_depth(masked: str) -> None:
    """LLVM's parser recurses, and so does much else: deep brackets would overflow a stack."""
    pieces = (chunk.encode("ascii", "replace") for chunk in chunks(masked))
    brackets = b"".join([piece.translate(_AS_PARENTHESES, _NOT_BRACKETS) for piece in pieces])
    for _ in range(32):  # each round peels off the innermost pairs, and real IR soon has none
        brackets = brackets.replace(b"()", b"")
    depth = 0
    for found in _BRACKET.finditer(masked) if brackets else ():
        depth = depth + 1 if found[0] in OPENERS else max(0, depth - 1)
        if depth > limits.NESTING_DEPTH:
            raise too_deep(found.start())


def _run(masked: str, kind: str, start: int) -> Run | None:
    kind, pattern = ("comdats", _COMDATS) if kind == "comdat" else ("functions", _FUNCTIONS)
    matches = list(takewhile(attrgetter("lastindex"), pattern.finditer(masked, start)))
    return Run(kind, start, matches[-1].end("end"), matches) if matches else None


def scan_in_runs(masked: str) -> Iterator[Entity | Run]:
    """The entities of a module, in order. Adjacent numbered metadata is one entity, `nodes`."""
    check_depth(masked)
    first = _NOT_SPACE.search(masked, masked.startswith(BYTE_ORDER_MARK))
    if first is None:
        return
    found = _ENTITY.match(masked, first.start())
    if found is None:
        raise Malformed("expected a top-level entity", first.start())
    while found is not None:
        kind, start, position = found.lastgroup or "", found.start(), found.end()
        if kind in ("define", "declare", "comdat") and (run := _run(masked, kind, start)):
            yield run
            found = _ENTITY.search(masked, run.end)
            continue
        name_span = found.span(kind)
        if kind in ("define", "declare"):
            name = _FUNCTION_NAME.search(masked, position)
            if name is None:
                raise Malformed("this function has no name", start)
            name_span, position = name.span(1), name.end()
            if kind == "define":
                position = _function_end(masked, position, start)
        if kind == "nodes":
            while found is not None and found.lastgroup == "nodes":
                if len(found["nodes"]) > name_span[1] - name_span[0]:
                    name_span = found.span("nodes")
                position = _last_node_line(masked, found.start()) + 1
                found = _ENTITY.search(masked, position)
        else:
            found = _next_entity(masked, position)
        tail = masked[position : found.start() if found else len(masked)]
        yield _entity((kind, start, position + len(tail.rstrip(" \t\r\n\0")), *name_span))


def scan(masked: str) -> Iterator[Entity]:
    """As `scan_in_runs`, one entity at a time."""
    for found in scan_in_runs(masked):
        if isinstance(found, Run):
            yield from map(found.entity, found.matches)
        else:
            yield found
