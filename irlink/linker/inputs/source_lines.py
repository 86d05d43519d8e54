"""Places in a module's original source, from its debug info."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from irlink.ir.metadata import Metadata
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Malformed
from irlink.ir.syntax.headers import AliasHeader
from irlink.linker.index.summary import Symbol, Trait
from irlink.support.diagnostics import Error, Location, Note

if TYPE_CHECKING:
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


def _symbols_reference(unit: InputModule, symbol: Symbol) -> str | None:
    header = unit.header(symbol)
    return None if isinstance(header, AliasHeader) else dict(header.metadata).get("!dbg")


def symbol_source_note(unit: InputModule, message: str, symbol: Symbol) -> list[Note]:
    return source_note(unit, message, _symbols_reference(unit, symbol))


def source_of(unit: InputModule, symbol: Symbol, offset: int) -> Location | None:
    """Of the instruction at this offset into a symbol's text, or else of the symbol."""
    if Trait.DEBUG_INFO not in unit.summary.traits:
        return None
    with suppress(Error, Malformed, LookupError):  # it may be the debug info that is invalid
        references = [_symbols_reference(unit, symbol)]
        if offset and (function := unit.module.function(symbol.name)):
            before = [found for found in function.instructions() if found.offset <= offset]
            references[:0] = [instruction.attachment("!dbg") for instruction in before[-1:]]
        places = (_place(unit.module.metadata, reference) for reference in filter(None, references))
        return next(filter(None, places), None)
    return None
