"""Places in a module's original source, from its debug info."""

from __future__ import annotations

from irlink.ir.metadata import Metadata
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import AliasHeader
from irlink.linker.index.summary import Symbol, Trait
from irlink.support.diagnostics import Location, Note

from .input_module import InputModule

_DEEPEST_SCOPE = 100


def _place(metadata: Metadata, reference: str) -> Location | None:
    node = metadata[reference]
    if variable := node.field("var"):
        node = metadata[variable]
    line, column = (node.field(name) or "0" for name in ("line", "column"))
    if not (line.isdecimal() and column.isdecimal() and int(line)):
        return None
    for _ in range(_DEEPEST_SCOPE):
        if (name := node.field("filename")) is not None:
            return Location(lexer.unescape(name), int(line), int(column))
        outer = [node.field(field) for field in ("file", "scope")]
        if not (known := [each for each in outer if each and each != "null"]):
            break
        node = metadata[known[0]]
    return None


def source_note(unit: InputModule, message: str, reference: str | None) -> list[Note]:
    """A note at the source line that a `!dbg` attachment names, if it names one."""
    if reference is None or Trait.DEBUG_INFO not in unit.summary.traits:
        return []
    place = _place(unit.module.metadata, reference)
    return [Note(message, place)] if place else []


def symbol_source_note(unit: InputModule, message: str, symbol: Symbol) -> list[Note]:
    header = unit.header(symbol)
    attachments = {} if isinstance(header, AliasHeader) else dict(header.metadata)
    return source_note(unit, message, attachments.get("!dbg"))
