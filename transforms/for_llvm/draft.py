"""A module's text while it is being rewritten for an older LLVM.

Remedies search the masked text, where no string or comment can mislead them, and queue edits.
`commit` applies the edits to the text and to its mask, and logs them, so that a place found after
many rounds can still be traced to the input. Most constructs are absent from most modules, so a
vocabulary that is gathered once spares nearly every search.
"""

from __future__ import annotations

import itertools
import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from irlink.ir.entities import Function
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Cursor, Malformed
from irlink.ir.syntax.dialect import uses_opaque_pointers
from irlink.ir.syntax.scanner import Entity, entity_name, scan
from irlink.ir.syntax.spans import kept_apart, spliced
from irlink.ir.target import Triple

OPAQUE_POINTERS = 15  # the first LLVM to read them
_PUNCTUATION = re.compile(r"[(){}\[\]<>,]")
_WORD_CHARACTER = re.compile(r"[-\w$.@%!#]")
_SPACE = " \t\r\n"


class Span(NamedTuple):
    start: int
    end: int


class Inexpressible(Exception):
    """This use of a construct has no older spelling, though others have. It may say why."""


def _stems(masked: str) -> set[bytes]:
    """The words of a text, less digits and underscores. Without those, most lines are repeats."""
    lines = set(lexer.encode(masked).translate(None, b"0123456789_").split(b"\n"))
    return set(re.findall(rb"[A-Za-z]+", b"\n".join(lines)))


class Draft:
    def __init__(self, text: str, masked: str, version: int) -> None:
        self.text, self.masked, self.version = text, masked, version
        may_be_typed = "*" in masked or version < OPAQUE_POINTERS
        self.typed_pointers = may_be_typed and not uses_opaque_pointers(masked)
        # Where each construct that has no remedy stood in the first text, its name, any reason,
        # and the first LLVM to have it, if that is not the version of the remedy's row.
        self.refusals: list[tuple[int, str, str, int]] = []
        self._vocabulary = _stems(masked)
        self._values: dict[str, set[str]] = {}
        self._edits: list[tuple[int, int, str]] = []
        self._log: list[list[tuple[int, int, int]]] = []

    def __getitem__(self, span: Span) -> str:
        return self.text[span.start : span.end]

    # Searching

    def may_hold(self, word: str) -> bool:
        return _stems(word) <= self._vocabulary

    def search(self, pattern: str) -> Iterator[re.Match[str]]:
        """Matches in the masked text. Only a pattern that starts with a literal is quick."""
        return re.finditer(pattern, self.masked, re.ASCII)

    def find(self, word: str, then: str = "") -> Iterator[re.Match[str]]:
        """Each keyword `word` that the pattern `then` follows. Names and labels don't count."""
        if not self.may_hold(word):
            return iter(())
        literal = re.escape(word)
        start = rf"(?<![-\w$.@%!#\\]{literal})" if word[0].isalpha() else ""
        end = "" if word.endswith(":") else r"(?![-\w$.:\\])"
        return self.search(literal + start + end + then)

    def strings(self, contents: str) -> Iterator[Span]:
        """Each string token that holds just `contents`."""
        token, masked = f'"{contents}"', f'"{"_" * len(contents)}"'
        start = self.text.find(token)
        while start >= 0:
            if self.masked.startswith(masked, start):
                yield Span(start, start + len(token))
            start = self.text.find(token, start + 1)

    def string_values(self, key: str, wanted: Callable[[str], bool]) -> list[Span]:
        """What stands between the last quotes of each `"key"="value"` with a wanted value."""
        if key in self._values and not any(map(wanted, self._values[key])):
            return []
        value = re.compile(r'\s*=\s*"(_*)"')
        found = (value.match(self.masked, span.end) for span in self.strings(key))
        spans = [Span(*each.span(1)) for each in found if each]
        self._values[key] = {self[span] for span in spans}
        chosen = [span for span in spans if wanted(self[span])]
        if chosen:  # they are about to change
            del self._values[key]
        return chosen

    def cursor(self, offset: int) -> Cursor:
        return Cursor(self.text, offset)

    def previous(self, offset: int) -> Span:
        """The word, name or punctuation mark before `offset`."""
        end = offset
        while end and self.masked[end - 1] in _SPACE:
            end -= 1
        start = end
        while start and _WORD_CHARACTER.match(self.masked, start - 1):
            start -= 1
        return Span(max(0, min(start, end - 1)), end)

    def operand(self, start: int) -> tuple[Span, int]:
        """What stands before the next comma or closing bracket at this depth, and that mark."""
        depth = 0
        for found in _PUNCTUATION.finditer(self.masked, start):
            mark = found[0]
            if mark in lexer.OPENERS:
                depth += 1
            elif not depth:
                piece = self.masked[start : found.start()]
                end = start + len(piece.rstrip())
                return Span(min(end, found.start() - len(piece.lstrip())), end), found.start()
            elif mark != ",":
                depth -= 1
        raise Malformed("expected a closing bracket", start)

    def operands(self, start: int) -> tuple[list[Span], int]:
        """The list that starts just after an opening bracket, and the end of its closing one."""
        spans = []
        while True:
            span, mark = self.operand(start)
            spans += [span] * (span.end > span.start)
            start = mark + 1
            if self.masked[mark] != ",":
                return spans, start

    @cached_property
    def entities(self) -> list[Entity]:
        return list(scan(self.masked))

    def entity_at(self, offset: int) -> Entity:
        return self.entities[bisect(self.entities, offset, key=lambda each: each.start) - 1]

    @cached_property
    def symbols(self) -> dict[str, Entity]:
        """Functions, variables and aliases by name."""
        kinds = ("define", "declare", "global")
        return {entity_name(self.text, each): each for each in self.entities if each.kind in kinds}

    @cached_property
    def intrinsics(self) -> set[str]:
        """The names of all that the text has mentioned so far."""
        return set(re.findall(r"@(llvm\.[-\w$.]++)", self.masked))

    @cached_property
    def has_bundles(self) -> bool:
        return any(self.search(r'\[\s*+"'))

    def setting(self, name: str) -> Span:
        """What stands between the quotes of `target triple` or `target datalayout`."""
        found = next(self.find("target", rf'\s++{name}\s*+=\s*+"(_*+)"'), None)
        return Span(*found.span(1)) if found else Span(0, 0)

    @cached_property
    def target(self) -> Triple:
        return Triple.parse(self[self.setting("triple")])

    def function(self, entity: Entity) -> Function:
        """A function's model, for reading. Its offsets count from the entity's start."""
        return Module(self.text[entity.start : entity.end]).functions[0]

    # Editing

    def replace(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text))

    def replace_string(self, contents: Span, text: str) -> None:
        self.replace(contents.start - 1, contents.end + 1, f'"{text}"')

    def drop(self, start: int, end: int) -> None:
        """Remove some text and the blanks before it, or its whole line if nothing else is there."""
        while start and self.text[start - 1] in " \t":
            start -= 1
        if self.text[start - 1 : start] in ("", "\n") and self.text.startswith("\n", end):
            end += 1
        joins_words = end < len(self.masked) and self.masked[end] not in ",)}" + _SPACE
        self.replace(start, end, " " * (joins_words and self.text[end - 1] != "\n"))

    def drop_operand(self, start: int, end: int) -> None:
        """Remove one member of a list, with its comma. Commit before removing its neighbour."""
        before = self.previous(start)
        if self[before] == ",":
            self.drop(before.start, end)
        elif comma := re.compile(r"\s*,\s*").match(self.masked, end):
            self.replace(start, comma.end(), "")
        else:
            self.drop(start, end)

    def append(self, entity: str) -> None:
        self.replace(len(self.text), len(self.text), entity + "\n")

    @cached_property
    def _fresh_locals(self) -> Iterator[str]:
        prefix = "old."
        while prefix in self.text:
            prefix += "_"
        return (f"%{prefix}{number}" for number in itertools.count())

    def fresh_local(self) -> str:
        """A name, so that the numbered values after it keep their numbers."""
        return next(self._fresh_locals)

    def refuse(self, offset: int, name: str, reason: str = "", since: int = 0) -> None:
        self.refusals.append((self.first_offset(offset), name, reason, since))

    def commit(self) -> None:
        if not self._edits:
            return
        edits, self._edits = kept_apart(self.masked, self._edits), []
        masks = {new: lexer.mask(new) if '"' in new or ";" in new else new for *_, new in edits}
        self.text = spliced(self.text, edits)
        self.masked = spliced(self.masked, [(a, b, masks[new]) for a, b, new in edits])
        self._log.append([(start, end, len(new)) for start, end, new in edits])
        added = "\n".join(masks.values())
        self._vocabulary |= _stems(added)
        self.intrinsics.update(re.findall(r"@(llvm\.[-\w$.]++)", added))
        for table in ("entities", "symbols"):
            self.__dict__.pop(table, None)

    def first_offset(self, offset: int) -> int:
        """Where a place in today's text was before all edits."""
        for edits in reversed(self._log):
            for start, end, length in edits:
                if offset < start:
                    break
                if offset < start + length:
                    offset = start
                    break
                offset += end - start - length
        return offset


# What to do about some constructs, given their names.
Remedy = Callable[[Draft, Sequence[str]], None]
