"""Tells a pass that did something from one that only printed its input anew."""

from __future__ import annotations

import re

from irlink.llvm import native
from irlink.llvm.verifier import digestible

_LAYOUT = re.compile(r"^target datalayout = .*\n", re.M)
# What a tool says of the file and of the machine. The comments hold the order of a block's uses.
_INCIDENTAL = re.compile(r'^(?:source_filename|target \w+) = .*|("[^"]*")|[ ]*;.*', re.M)


def _substance(printed: str) -> list[str]:
    return list(filter(None, _INCIDENTAL.sub(r"\1", printed).split("\n")))


def is_changed(given: bytes, result: bytes) -> bool:
    """Whether LLVM reads the two as different modules. Invalid IR raises `native.Rejected`."""
    if given == result:
        return False
    before, after = native.reprint(given), native.reprint(result)
    if _substance(before) == _substance(after):
        return False
    supplied = with_layout_of(after, given)
    return supplied == given or _substance(native.reprint(supplied)) != _substance(after)


def with_layout_of(printed: str, given: bytes) -> bytes:
    """A tool supplies the target's layout, and that decides each alignment that was left out."""
    layout = _LAYOUT.search(printed)
    if layout and not _LAYOUT.search(native.reprint(given)):
        return layout[0].encode() + digestible(given)
    return given
