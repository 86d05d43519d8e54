"""Which way a module spells pointers."""

from __future__ import annotations

import re

from .spans import spliced

_PTR = re.compile(r"ptr(?<![-\w$.@%!#]ptr)(?![-\w$.:])", re.ASCII)
_OPAQUE_TYPE = re.compile(rf"{_PTR.pattern}(\s++addrspace\s*+\([^)]*+\))?", re.ASCII)


def uses_opaque_pointers(masked: str) -> bool:
    return _PTR.search(masked) is not None


def uses_typed_pointers(masked: str) -> bool:
    """Outside strings and comments, only a typed pointer has a `*`."""
    return "*" in masked and not uses_opaque_pointers(masked)


def as_byte_pointers(text: str, masked: str) -> str:
    """`text` with `i8*` for each `ptr`. Its types may no longer agree."""
    pointers = _OPAQUE_TYPE.finditer(masked)
    return spliced(text, [(*found.span(), f"i8{found[1] or ''}*") for found in pointers])
