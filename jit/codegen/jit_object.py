"""An object file that ORC can load, with what the loader must know of it."""

from __future__ import annotations

import marshal
from typing import NamedTuple

from irlink.ir.syntax.lexer import UNNAMED

# ORC's platform defines these in every library, and never runs the handlers. We use other names.
RESERVED = {name: f"irlink.{name}" for name in ("atexit", "__dso_handle")}
SECTION_BOUNDS = ("__start_", "__stop_")
CONSTRUCTORS, DESTRUCTORS = "constructors", "destructors"
THREAD_LOCAL_ADDRESS = "irlink.thread_local_address"  # in runtime.ll


def local_alias(tag: str, name: str) -> str:
    """The symbol under which an object with this tag exports a local variable."""
    return f"irlink.{tag}.local.{name.replace(UNNAMED, '#')}"


class Table(NamedTuple):
    """An array of pointers to functions that run at the start or at the end."""

    role: str
    priority: int
    symbol: str
    length: int
    backwards: bool  # as the old `.ctors` and `.dtors` are


class JitObject(NamedTuple):
    data: bytes
    defines: list[str]
    needs: list[str]
    weak_needs: list[str]  # null if nothing defines them
    thread_locals: list[str]  # those that it needs
    tables: list[Table]
    anchors: list[str]  # in sections that nothing refers to, which ORC keeps only if asked
    # What a debugger must know the place of: a symbol at the section's start, where in `data` its
    # address belongs, and its size if it holds code.
    sections: list[tuple[str, int, int]]
    bounds_used: list[str]  # the `__start_` and `__stop_` symbols that it refers to

    def dump(self) -> bytes:
        return marshal.dumps((*self[:5], list(map(tuple, self.tables)), *self[6:]))

    @classmethod
    def load(cls, data: bytes) -> JitObject:
        loaded = cls(*marshal.loads(data))
        return loaded._replace(tables=list(map(Table._make, loaded.tables)))
