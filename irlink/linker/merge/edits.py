"""Changes to single symbols that a link calls for, applied to just their own text."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import Cursor, Malformed
from irlink.ir.syntax.headers import Binding, FunctionHeader, Header, read_header

if TYPE_CHECKING:
    from irlink.ir.entities import Function

_BLOCK_ADDRESS = rf"(blockaddress(?:\s|{lexer.COMMENT})*\((?:\s|{lexer.COMMENT})*)(@{lexer.NAME})"
_BARE_COMDAT = re.compile(r"(?<![-\w$.@%!])comdat(?![-\w$.:]|\s*\()")
_FIRST_LINE = re.compile(r'(?P<before>define [^@"\n]*+)(?P<name>@[-\w$.]++)(?P<after>\(.*+)(?<=\{)')


class Edit(NamedTuple):
    declare: bool = False  # only a declaration is left
    binding: Binding | None = None
    align: int | None = None
    is_constant: bool | None = None
    leave_comdat: bool = False
    spell_comdat: bool = False  # as `comdat($name)`, since the symbol is about to be renamed
    marks: tuple[str, ...] = ()  # attributes to add
    copies: tuple[tuple[str, str], ...] = ()  # losers, and the local copies to point at instead
    locate_calls: tuple[str, ...] = ()  # callees whose calls need a debug location
    new_name: str | None = None  # only this entity changes; uses of the old name stay


def _locate_calls(function: Function, callees: tuple[str, ...]) -> None:
    """LLVM drops all of a module's debug info if a call that it could inline has no location."""
    scope = dict(function.header.metadata)["!dbg"]
    for call in function.calls(*callees):
        if call.attachment("!dbg") is None:
            call.text += f", !dbg !DILocation(line: 0, scope: {scope})"


def _point_at_copies(text: str, copies: dict[str, str], is_alias: bool) -> str:
    spelled = {name: lexer.spell("@", copy) for name, copy in copies.items()}
    if is_alias:
        return lexer.replace_references(text, spelled)

    def redirect(found: re.Match[str]) -> str:
        name = lexer.name_of(found[2].replace("\0", "")) if found[2][1] != "\0" else None
        return found[1] + spelled[name] if name in spelled else found[0]

    return re.sub(_BLOCK_ADDRESS, redirect, lexer.guard(text)).replace("\0", "")


def _header_changes(header: Header, edit: Edit) -> dict[str, Any]:
    changes = {
        field: value
        for field in ("binding", "align", "is_constant")
        if (value := getattr(edit, field)) is not None and field in header._fields
    }
    if edit.leave_comdat and "comdat" in header._fields:
        changes["comdat"] = None
    if edit.new_name is not None:
        changes["name"] = edit.new_name
    if edit.marks and isinstance(header, FunctionHeader):
        changes["attributes"] = Attributes((*header.attributes, *edit.marks))
    return changes


def header_around(before: str, after: str) -> FunctionHeader | None:
    """From the text on either side of a function's name, if that is a whole header and no more."""
    cursor = Cursor(f"{before}@f{after}")
    try:
        header = FunctionHeader.read(cursor)
    except Malformed:
        return None
    is_whole = cursor.start == len(cursor.text) - 1 or not header.is_definition
    # `comdat($f)` would be respelled.
    return header if is_whole and "$" not in after and "@" not in before else None


def text_around(header: FunctionHeader) -> tuple[str, str]:
    """The inverse of `header_around`."""
    before, _, after = str(header).partition("@f")
    return before, f"{after} {{" if header.is_definition else after


@lru_cache(maxsize=2**10)
def _edited_header(before: str, after: str, edit: Edit) -> tuple[str, str] | None:
    """For the commonest edits, which thousands of functions may share and which need no model."""
    if edit != Edit(binding=edit.binding, marks=edit.marks):
        return None
    if (header := header_around(before, after)) is None:
        return None
    edited = header._replace(**_header_changes(header, edit))
    return (before, after) if edited == header else text_around(edited)


def apply(text: str, edit: Edit) -> str:
    """One entity's text after an edit."""
    line = _FIRST_LINE.match(text)
    if line and (parts := _edited_header(line["before"], line["after"], edit)):
        return parts[0] + line["name"] + parts[1] + text[line.end() :]
    return _apply_to_model(text, edit)


def _apply_to_model(text: str, edit: Edit) -> str:
    from irlink.ir.entities import Alias, Function
    from irlink.ir.module import Module

    if edit.declare:
        text = str(read_header(text).declaration())
        if edit == Edit(declare=True):
            return text
    (symbol,) = Module(text).symbols.values()
    if edit.copies:
        symbol.text = _point_at_copies(text, dict(edit.copies), isinstance(symbol, Alias))
    if edit.locate_calls and isinstance(symbol, Function):
        _locate_calls(symbol, edit.locate_calls)
    symbol.update(**_header_changes(symbol.header, edit))
    if edit.spell_comdat:
        spelled = f"comdat({lexer.spell('$', symbol.name)})"
        return lexer.substitute(_BARE_COMDAT, lambda _: spelled, symbol.text)
    return symbol.text
