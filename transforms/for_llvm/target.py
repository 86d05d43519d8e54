"""Remedies for the fields that a target's data layout has gained.

An older `llc` puts its own data layout in place of the module's, and an older JIT refuses any
other. Where that layout aligns `i128` to 8 bytes and not 16, fields would move, while the byte
offsets that the optimiser has worked out would not. So each wide integer in memory is then wrapped
in `{ i128, [0 x fp128] }`, which has the newer size and alignment in both layouts, and moves no
field's index.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from irlink.ir.data_layout import DataLayout, Unsized
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.types import Array, Integer, Named, Struct, Type
from irlink.ir.upgrades import LAYOUT_FIELDS

from .draft import Draft, Remedy, Span

WIDE_INTEGER = r"i(?<![-\w$.@%!#]i)(?:6[5-9]|[7-9]\d|\d{3,}+)(?![-\w$.:])"
_TAKES_A_MEMORY_TYPE = {
    "getelementptr": r"(?:\s++(?:inbounds|nuw|nusw)\b)*+\s*+\(?",
    "alloca": r"(?:\s++(?:inalloca|swifterror)\b)*+",
    **dict.fromkeys(("byval", "byref", "sret", "inalloca", "preallocated"), r"\s*+\("),
    **dict.fromkeys(("global", "constant"), ""),
}


def architecture_of(draft: Draft) -> str:
    """Only x86 has `f80` in a layout, so that stands in for a triple."""
    implied = "x86_64" if "-f80:" in draft[draft.setting("datalayout")] else ""
    return draft.target.architecture or implied


def refuse_pointer_flags(draft: Draft, _: Sequence[str]) -> None:
    layout = draft.setting("datalayout")
    if found := re.search(r"(?<![^-])p(?:[ue]|\d*\()[^-]*", draft[layout]):
        draft.refuse(layout.start + found.start(), found[0])


def undo_layout_fields(since: int) -> Remedy:
    def remedy(draft: Draft, _: Sequence[str]) -> None:
        span, architecture = draft.setting("datalayout"), architecture_of(draft)
        newer = draft[span].split("-")
        undone = {
            row.field: row.older
            for row in LAYOUT_FIELDS
            if row.version == since and architecture in row.architectures and row.field in newer
        }
        if not undone:
            return
        older = "-".join(filter(None, (undone.get(field, field) for field in newer)))
        draft.replace_string(span, older)
        for field, former in undone.items():
            if field[0] in "if":
                _keep_offsets(draft, field, draft[span], older)
            elif not former and (space := re.match(r"p(\d+)", field)):
                for found in draft.find("addrspace", rf"\s*+\(\s*+{space[1]}\s*+\)"):
                    draft.refuse(found.start(), field)

    return remedy


def _types_after(draft: Draft, keyword: str, then: str = "") -> Iterator[tuple[Span, Type]]:
    """The type after each such keyword, unless it is plainly too simple to matter."""
    may_matter = rf"\s*+(?=[\[{{<%]|{WIDE_INTEGER})"
    for found in draft.find(keyword, then + may_matter):
        cursor = draft.cursor(found.end())
        type_ = cursor.type()
        yield Span(found.end(), cursor.consumed), type_


class _Layouts:
    """Compares types under two data layouts."""

    def __init__(self, module: Module, newer: str, older: str) -> None:
        self._resolve = module.resolve
        self._layouts = [DataLayout(text, module.resolve) for text in (newer, older)]
        self._moves: dict[Type, bool] = {}

    def _parts(self, type_: Type) -> Sequence[Type]:
        body = self._resolve(type_)
        if isinstance(body, Struct):
            return body.fields
        return [body.element] if isinstance(body, Array) else []

    def moves(self, type_: Type) -> bool:
        """Whether anything in a value of this type is at another offset."""
        if type_ not in self._moves:
            body = self._resolve(type_)
            try:
                newer, older = (
                    each.offsets(body)[:-1] if isinstance(body, Struct) else []
                    for each in self._layouts
                )
                is_array_of_others = isinstance(body, Array) and self.resizes(body.element)
                moves = newer != older or is_array_of_others
                self._moves[type_] = moves or any(map(self.moves, self._parts(body)))
            except Unsized:
                self._moves[type_] = False
        return self._moves[type_]

    def resizes(self, type_: Type) -> bool:
        try:
            return len({each.size(type_) for each in self._layouts}) > 1
        except Unsized:
            return False

    def is_wrapped(self, type_: Type, named: bool = False) -> bool:
        """Whether it holds a wide integer inside a named type."""
        if isinstance(type_, Integer):
            return named and type_.bits > 64
        named = named or isinstance(type_, Named)
        return any(self.is_wrapped(part, named) for part in self._parts(type_))


def _wrap_wide_integers(draft: Draft, start: int, end: int) -> None:
    """In a type or a constant. Those in vectors and in constant expressions are not in memory."""
    cursor = draft.cursor(start)
    while cursor.token and cursor.start < end:
        token, first = cursor.token, cursor.start
        if token == "(" or (token == "<" and cursor.peek() != "{"):
            cursor.skip_group()
        elif re.fullmatch(WIDE_INTEGER, cursor.next()):
            wrapper = f"{{ {token}, [0 x fp128] }}"
            if cursor.start < end and cursor.token not in (",", *lexer.CLOSERS):
                wrapper += f" {{ {token} {cursor.value()}, [0 x fp128] zeroinitializer }}"
            draft.replace(first, cursor.consumed, wrapper)


def _may_move(draft: Draft) -> bool:
    """Whether a wide integer may be a field, or is wider than `i128` and so may change size."""
    return any(
        int(found[0][1:]) > 128
        or (found[1] in (",", "}") and draft[draft.previous(found.start())] in (",", "{"))
        or found[1] == "]"
        for found in draft.search(rf"{WIDE_INTEGER}(?=\s*+(.))")
    )


def _keep_offsets(draft: Draft, field: str, newer: str, older: str) -> None:
    if field[0] == "i" and not _may_move(draft):
        return
    definitions = [entity for entity in draft.entities if entity.kind == "type"]
    types = Module("\n".join(draft.text[each.start : each.end] for each in definitions))
    layouts = _Layouts(types, newer, older)
    in_memory = [
        (keyword, span, layouts.moves(type_) or layouts.resizes(type_))
        for keyword, then in _TAKES_A_MEMORY_TYPE.items()
        for span, type_ in _types_after(draft, keyword, then)
    ]
    changed = [span for _, span, differs in in_memory if differs]
    is_wrapping = bool(changed) and field == "i128:128" and not draft.typed_pointers
    refused = [] if is_wrapping else changed
    for opcode in ("load", "store"):
        for span, type_ in _types_after(draft, opcode, r"(?:\s++(?:atomic|volatile)\b)*+"):
            is_mended = is_wrapping and isinstance(type_, Named)
            refused += [span] * (layouts.moves(type_) and not is_mended)
    if is_wrapping:
        for entity in definitions:
            _wrap_wide_integers(draft, entity.name_end, entity.end)
        for keyword, span, _ in in_memory:
            end = _initializer_end(draft, span) if keyword in ("global", "constant") else span.end
            _wrap_wide_integers(draft, span.start, end)
        refused += _wrapped_values(draft, layouts)
    for span in refused:
        draft.refuse(span.start, field)


def _initializer_end(draft: Draft, type_: Span) -> int:
    entity = draft.entity_at(type_.start)
    cursor = draft.cursor(type_.end)
    if cursor.start < entity.end and cursor.token != "," and cursor.token[0] not in '#"':
        cursor.value()
        return cursor.consumed
    return type_.end


def _wrapped_values(draft: Draft, layouts: _Layouts) -> Iterator[Span]:
    """Where code takes apart or spells out a value of a named type, and would meet a wrapper."""
    for opcode in ("extractvalue", "insertvalue"):
        yield from (span for span, t in _types_after(draft, opcode) if layouts.is_wrapped(t))
    constant = re.compile(rf"%{lexer.NAME}(?=\s*+<?\{{)")
    for entity in draft.entities:
        if entity.kind == "define":
            for found in constant.finditer(draft.masked, entity.name_end, entity.end):
                if layouts.is_wrapped(draft.cursor(found.start()).type()):
                    yield Span(*found.span())
