"""Finds what looks like a name or a number inside strings and comments."""

from __future__ import annotations

import re

_DECOYS = {
    "!": re.compile(r"!\d"),
    "#": re.compile(r"#\d"),
    "@": re.compile(r'@(?:[-\w$.]+|")', re.ASCII),
    "%": re.compile(r'%(?:[-a-zA-Z$._][-\w$.]*|")', re.ASCII),
}
# A sigil at a string's end looks like the start of a quoted name.
ALWAYS_IN_THE_WAY = frozenset(('@"', '%"'))
_MOST_DECOYS = 1000


def find_decoys(hidden: str) -> frozenset[str]:
    """What a renaming could mistake for code in these strings and comments."""
    found = {
        decoy
        for sigil, pattern in _DECOYS.items()
        if sigil in hidden
        for decoy in pattern.findall(hidden)
    }
    return frozenset(found if len(found) < _MOST_DECOYS else ALWAYS_IN_THE_WAY)
