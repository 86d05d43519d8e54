"""Reports a fault in a user's pass as theirs: by the pass's name, and their own file and line."""

from __future__ import annotations

import linecache
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from irlink.ir.module import Module
from irlink.llvm import judge
from irlink.support.diagnostics import Error, Location, Note, error

_CALLERS_SHOWN = 6


def _users_places(fault: BaseException, package: str) -> list[Location]:
    """Where the exception passed through the user's code, from the innermost call outwards."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    frames = [frame for frame, _ in traceback.walk_tb(fault.__traceback__)]
    places = []
    for frame, entry in zip(frames, traceback.extract_tb(fault.__traceback__), strict=False):
        home = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_library = home == "irlink" or entry.filename.startswith((*libraries, "<frozen"))
        if home == package or not is_library:
            number = entry.lineno or 0
            line = linecache.getline(entry.filename, number).rstrip()
            column = len(line.encode()[: entry.colno or 0].decode(errors="ignore")) + 1
            places.append(Location(entry.filename, number, column, line))
    if isinstance(fault, SyntaxError) and fault.filename:
        line = (fault.text or "").rstrip()
        places.append(Location(fault.filename, fault.lineno or 0, fault.offset or 0, line))
    # The methods that `dataclass` writes have no source.
    return [place for place in reversed(places) if place.excerpt] or places[::-1]


@contextmanager
def blaming(headline: str, home: str = "") -> Iterator[None]:
    """Turn an exception into an `Error` under `headline`. `home` is the pass's module."""
    package = home.partition(".")[0]
    try:
        yield
    except (BrokenPipeError, MemoryError):
        raise
    except Error as fault:
        if places := _users_places(fault, package):
            note = Note(f"{headline} here", places[0])
            fault.diagnostics[:] = [d._replace(notes=(*d.notes, note)) for d in fault.diagnostics]
        raise
    except Exception as fault:
        places = list(dict.fromkeys(_users_places(fault, package)))
        innermost = places[0] if places else None
        notes = [Note("called from here", place) for place in places[1:]]
        said = fault.msg if isinstance(fault, SyntaxError) else str(fault)
        message = ": ".join(filter(None, (headline, type(fault).__name__, said)))
        raise Error(error(message, innermost, *notes[:_CALLERS_SHOWN])) from fault


def verify_result(module: Module, pass_name: str) -> None:
    """Lines are those of the result, and not of the input, so it is given a name of its own."""
    try:
        judge.verify(Module(str(module), f"<{module.name} after {pass_name}>"))
    except Error as fault:
        (found, *_) = fault.diagnostics
        message = f"the pass '{pass_name}' made invalid IR: {found.message}"
        hint = "'irlink opt --no-verify' writes it all the same"
        raise Error(error(message, found.location, *found.notes, hint)) from None
