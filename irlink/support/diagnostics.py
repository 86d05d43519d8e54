"""Errors, warnings and remarks that point at a file, a line and a column.

Errors are collected in a list and raised together as one `Error`. Warnings and remarks go to
the current listener: the command prints them, and the API turns warnings into Python warnings.
"""

from __future__ import annotations

import re
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "remark"]

_EXCERPT_WIDTH = 160
_LONGEST_EXCERPT = 100_000
_COLOURS = {"error": "1;31", "warning": "1;35", "remark": "1;34", "note": "1;36", "caret": "1;32"}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\udc80-\udcff]")


def printable(text: str) -> str:
    """Spell control characters and stray bytes as IR does, so that they can't forge a line."""
    return _UNPRINTABLE.sub(
        lambda found: "".join(f"\\{b:02X}" for b in found[0].encode("utf-8", "surrogateescape")),
        text,
    )


def _paint(text: str, role: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if colour else text


@lru_cache(maxsize=4)
def _line_starts(text: str) -> list[int]:
    """Kept, since one large input can have thousands of findings."""
    return [0, *(found.end() for found in re.finditer("\n", text)), len(text) + 1]


class Location(NamedTuple):
    """A place in an input. Lines and columns count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0
    excerpt: str = ""
    # Bitcode has no lines, so a place in it is in a symbol, and perhaps at a line of the source.
    symbol: str = ""
    source: Location | None = None

    @classmethod
    def at(cls, file: str, text: str, offset: int) -> Location:
        starts = _line_starts(text)
        line = bisect_right(starts, offset, hi=len(starts) - 1)
        start, end = starts[line - 1], starts[line] - 1
        excerpt = text[start:end].rstrip("\r") if end - start < _LONGEST_EXCERPT else ""
        return cls(file, line, offset - start + 1, excerpt)

    def __str__(self) -> str:
        return ":".join([printable(self.file), *(str(n) for n in (self.line, self.column) if n)])

    def within(self, with_source: bool = True) -> str:
        """For a place in bitcode, its symbol and its line in the source."""
        if not self.symbol:
            return ""
        from .demangle import describe

        source = f", at {self.source}" if self.source and with_source else ""
        return f"in {printable(describe(self.symbol))}{source}"

    def underlined(self, colour: bool = False) -> list[str]:
        """The part of the line around the column, and a caret below it."""
        if not (self.excerpt and self.column):
            return []
        start = max(0, self.column - 1 - _EXCERPT_WIDTH // 2)
        end = start + _EXCERPT_WIDTH
        before, after = self.excerpt[start : self.column - 1], self.excerpt[self.column - 1 : end]
        before = ("..." if start else "") + printable(before.replace("\t", " "))
        after = printable(after.replace("\t", " ")) + ("..." if self.excerpt[end:] else "")
        return [before + after, " " * len(before) + _paint("^", "caret", colour)]


def _headline(location: Location | None, label: str, message: str, colour: bool) -> str:
    place = f"{location}: " if location else ""
    return f"{place}{_paint(label + ':', label, colour)} {printable(message)}"


def _place_as_json(location: Location | None) -> dict[str, object]:
    place = location or Location("")
    fields: dict[str, object] = {
        "file": place.file or None,
        "line": place.line or None,
        "column": place.column or None,
    }
    if place.symbol:
        fields |= {"within": place.symbol, "source": place.source and _place_as_json(place.source)}
    return fields


class Note(NamedTuple):
    message: str
    location: Location | None = None


class Diagnostic(NamedTuple):
    severity: Severity
    message: str
    location: Location | None = None
    notes: tuple[Note, ...] = ()

    def render(self, colour: bool = False) -> str:
        lines = [_headline(self.location, self.severity, self.message, colour)]
        lines += self.location.underlined(colour) if self.location else []
        noted = {note.location for note in self.notes}

        def within(place: Location | None) -> str:
            return place.within(with_source=place.source not in noted) if place else ""

        if within(self.location):
            lines.append(f"  {within(self.location)}")
        for message, place in self.notes:
            line = _headline(place, "note", message, colour)
            lines.append(f"{line} ({within(place)})" if within(place) else line)
        return "\n".join(lines)

    def as_json(self) -> dict[str, object]:
        return {
            "severity": self.severity,
            "message": self.message,
            **_place_as_json(self.location),
            "notes": [{"message": n.message, **_place_as_json(n.location)} for n in self.notes],
        }

    def __str__(self) -> str:
        return self.render()


def _notes(notes: Iterable[Note | str]) -> tuple[Note, ...]:
    return tuple(Note(note) if isinstance(note, str) else note for note in notes)


def error(message: str, location: Location | None = None, *notes: Note | str) -> Diagnostic:
    return Diagnostic("error", message, location, _notes(notes))


def warning(message: str, location: Location | None = None, *notes: Note | str) -> Diagnostic:
    return Diagnostic("warning", message, location, _notes(notes))


def remark(message: str, location: Location | None = None, *notes: Note | str) -> Diagnostic:
    """Something that only `-v` shows."""
    return Diagnostic("remark", message, location, _notes(notes))


class Error(Exception):
    """Every failure of irlink. `diagnostics` holds each finding with its place."""

    def __init__(self, *diagnostics: Diagnostic | str) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = [error(d) if isinstance(d, str) else d for d in diagnostics]

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class PastLimit(Error):
    """The input may be valid, but is beyond what irlink takes on."""


class TrapError(Error):
    """Running code reached a trap. `code` is the argument of `__quantum__qis__trap`."""

    def __init__(self, code: int, *diagnostics: Diagnostic | str) -> None:
        super().__init__(*diagnostics)
        self.args = (code, *diagnostics)
        self.code = code


class LinkWarning(UserWarning):
    """The category of the Python warnings that the API gives."""


def _warn_in_python(diagnostic: Diagnostic) -> None:
    if diagnostic.severity == "warning":
        warnings.warn(str(diagnostic), LinkWarning, stacklevel=2)


_listener: ContextVar[Callable[[Diagnostic], None]] = ContextVar("listener")


def emit(diagnostic: Diagnostic) -> None:
    """Pass a warning or a remark to the listener."""
    _listener.get(_warn_in_python)(diagnostic)


def checkpoint(findings: Iterable[Diagnostic]) -> None:
    """Emit the warnings and remarks among `findings`, then raise all the errors together."""
    errors = []
    for finding in findings:
        if finding.severity == "error":
            errors.append(finding)
        else:
            emit(finding)
    if errors:
        raise Error(*errors)


@contextmanager
def listening(listener: Callable[[Diagnostic], None]) -> Iterator[None]:
    """Send this thread's warnings and remarks to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
