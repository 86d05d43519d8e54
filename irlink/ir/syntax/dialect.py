"""Which way a module spells pointers."""

from __future__ import annotations

import re

_PTR = re.compile(r"ptr(?<![-\w$.@%!#]ptr)(?![-\w$.:])", re.ASCII)


def uses_opaque_pointers(masked: str) -> bool:
    return _PTR.search(masked) is not None


def uses_typed_pointers(masked: str) -> bool:
    """Outside strings and comments, only a typed pointer has a `*`."""
    return "*" in masked and not uses_opaque_pointers(masked)
