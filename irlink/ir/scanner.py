"""Finds where each top-level entity of a module starts and ends, in any layout.

It works on masked text, where no string or comment can mislead it. The words and the `name =`
forms that open an entity never occur inside one, so an entity ends where the next starts.
Short cuts skip most of the bytes: a body is searched only for braces, and lines of numbered
metadata are taken as one block.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from .. import limits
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
# A definition, to the first brace that starts a line or that something like an entity follows.
# It matches only if a function does follow, since then that brace is certainly the end.
_DEFINITION = re.compile(
    rf"define\s[^@]*+@({NAME})\s*+\("
    r"(?:[^}]*+\}(?<!\n\})(?![\s\0]*+(?:[@$!^dasmu]|ta|%[-\w$.\"]++\s*+=\s*+type)))*+[^}]*+\}()"
    r"[\s\0]*+(?=de(?:fine|clare)\s)",
    re.ASCII,
)
COMDAT_LINE = re.compile(
    r"\$([a-zA-Z_][\w$.]*+) = comdat (any|exactmatch|largest|nodeduplicate|samesize)(?=\n)",
    re.ASCII,
)
_COMDAT_LINES = re.compile(rf"(?:\n*+{COMDAT_LINE.pattern})++", re.ASCII)
_FUNCTION_NAME = re.compile(rf"@({NAME})\s*+\(", re.ASCII)
_LINES_LIKE_NODES = re.compile(r"(?:!\d{1,6}+ = [^\n]*+(?<=[)}])\n)++")
_NODE_LINES = re.compile(r"(?:!\d{1,6}+ = [^\n=@]*+(?<=[)}])\n)++")
_LONGEST_RUN = 100_000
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


def scan(masked: str, comdat_runs: bool = False) -> Iterator[Entity]:
    """The entities of a module, in order. Adjacent numbered metadata is one entity, `nodes`.

    If asked, so are adjacent lines that match `COMDAT_LINE`, as `comdats`.
    """
    check_depth(masked)
    first = _NOT_SPACE.search(masked, masked.startswith(BYTE_ORDER_MARK))
    if first is None:
        return
    found = _ENTITY.match(masked, first.start())
    if found is None:
        raise Malformed("expected a top-level entity", first.start())
    while found is not None:
        kind, start, position = found.lastgroup or "", found.start(), found.end()
        if kind == "define" and (definition := _DEFINITION.match(masked, start)):
            while definition:
                (start, position), (name_start, name_end), (end, _) = definition.regs
                yield _entity((kind, start, end, name_start, name_end))
                definition = _DEFINITION.match(masked, position)
            found = _ENTITY.match(masked, position)
            continue
        name_span = found.span(kind)
        if kind in ("define", "declare"):
            name = _FUNCTION_NAME.search(masked, position)
            if name is None:
                raise Malformed("this function has no name", start)
            name_span, position = name.span(1), name.end()
            if kind == "define":
                position = _function_end(masked, position, start)
        elif kind == "comdat" and comdat_runs and (run := _COMDAT_LINES.match(masked, start)):
            kind, position = "comdats", run.end()
        if kind == "nodes":
            while found is not None and found.lastgroup == "nodes":
                if len(found["nodes"]) > name_span[1] - name_span[0]:
                    name_span = found.span("nodes")
                position = _last_node_line(masked, found.start()) + 1
                found = _ENTITY.search(masked, position)
        else:
            found = _ENTITY.search(masked, position)
        tail = masked[position : found.start() if found else len(masked)]
        yield _entity((kind, start, position + len(tail.rstrip(" \t\r\n\0")), *name_span))
