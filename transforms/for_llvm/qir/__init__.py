"""Makes a linked QIR program fit for QIR tools, which read an older LLVM and less of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class QirProgram(NamedTuple):
    """What the link knows of it."""

    # For each entry point, the attributes whose counts are too low, with the right ones.
    entries: Mapping[str, Mapping[str, int]]
    has_typed_pointers: bool
    roots: frozenset[str]  # other symbols that are needed from outside
    # The functions that came with the entry point, and that no pass has seen. Its flags are taken
    # to be true of them.
    own: frozenset[str]

    @property
    def version(self) -> int:
        """The LLVM that its tools are built on."""
        return 14 if self.has_typed_pointers else 20
