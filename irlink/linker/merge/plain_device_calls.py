"""Gives device functions their ids in a link's text, where that is all there is to lower.

The result is that of the `device-call` pass, byte for byte. Importing the passes and building the
model would take three times as long as the rest of such a link.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from irlink.ir import marks
from irlink.ir.device_ids import md5_id, realtime_id
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import Cursor, Malformed
from irlink.ir.syntax.scanner import Entity, entity_name, scan

from .edits import header_around, text_around

_NAMES_FOR_THE_PASS = (
    marks.ANNOTATIONS,
    marks.DECLARATION_PREFIX,
    marks.RESOLVE_POINTER_PREFIX,
    marks.TRAP_FUNCTION,
)
_MARKS_FOR_THE_PASS = (marks.FUNCTION_ID, marks.SOURCE_NAME, marks.STUB)
# Marks on calls, and callees that are more than a name.
_CODE_FOR_THE_PASS = ('"device', '"cudaq', "no_cfi", "dso_local_equivalent")
_CALLEE = re.compile(rf"@({lexer.NAME_CHAR}++)\(", re.ASCII)
_GROUP = re.compile(r"#0*(\d+)")
_NEW_GROUP = "#\0"


class _NeedsThePass(Exception):
    pass


class _Form(NamedTuple):
    """A marked header, as it will read with a group of its own."""

    before_name: str
    before_group: str
    after_group: str
    attributes: Attributes


class _Marked(NamedTuple):
    start: int
    header_end: int
    form: _Form


def _is_marked(attributes: Attributes) -> bool:
    if attributes.only(_MARKS_FOR_THE_PASS):
        raise _NeedsThePass
    return attributes.has(marks.DEVICE_CALL)


class _Lowering:
    def __init__(self, text: str) -> None:
        self.text, self.masked = text, lexer.mask(text)
        self.entities = list(scan(self.masked))
        self.groups = {
            entity_name(text, entity)[1:]: self._group(entity)
            for entity in self.entities
            if entity.kind == "attributes"
        }
        self.marking_groups = {n for n, group in self.groups.items() if _is_marked(group)}
        self.forms: dict[tuple[str, str], _Form | None] = {}
        self.marked: dict[str, _Marked] = {}
        self.bodies: list[slice] = []
        for entity in self.entities:
            if entity.kind in ("define", "declare", "global"):
                self._read_symbol(entity)

    def _group(self, entity: Entity) -> Attributes:
        opening = self.masked.index("{", entity.start)
        return Cursor(self.text[opening + 1 : entity.end]).attributes()

    def _read_symbol(self, entity: Entity) -> None:
        kind, start, end, name_start, name_end = entity
        name = lexer.name_of(self.text[name_start - 1 : name_end])
        if name.startswith(_NAMES_FOR_THE_PASS):
            raise _NeedsThePass
        if kind == "global":
            return
        if kind == "define" and (line_end := self.masked.find("\n", name_end, end)) >= 0:
            self.bodies.append(slice(line_end, end))
            end = line_end
        around = self.text[start : name_start - 1], self.text[name_end:end]
        if around not in self.forms:
            self.forms[around] = self._form(*around)
        if form := self.forms[around]:
            self.marked[name] = _Marked(start, end, form)
        elif kind == "define" and not around[1].endswith("{"):
            raise _NeedsThePass

    def _form(self, before: str, after: str) -> _Form | None:
        """None for a function that has no mark."""
        if '"' not in after and self.marking_groups.isdisjoint(_GROUP.findall(after)):
            return None
        if (header := header_around(before, after)) is None:
            raise _NeedsThePass
        expanded: list[str] = []
        for each in header.attributes:
            expanded += self.groups.get(str(int(each[1:])), ()) if each[0] == "#" else [each]
        if not _is_marked(attributes := Attributes(expanded)):
            return None
        if attributes.has("alignstack"):  # a group spells it differently
            raise _NeedsThePass
        before, after = text_around(header._replace(attributes=Attributes([_NEW_GROUP])))
        before_group, _, after_group = after.partition(_NEW_GROUP)
        return _Form(before, before_group, after_group, attributes)

    def _called(self) -> list[str]:
        code = "".join(map(self.text.__getitem__, self.bodies))
        if any(word in code for word in _CODE_FOR_THE_PASS):
            raise _NeedsThePass
        code = "".join(map(self.masked.__getitem__, self.bodies))
        if not self.marking_groups.isdisjoint(_GROUP.findall(code)):
            raise _NeedsThePass
        callees = set(_CALLEE.findall(code))
        if others := self.marked.keys() - callees:
            mentions = Counter(map(lexer.name_of, lexer.reference_tokens(self.text, "@")))
            if any(mentions[name] > 1 for name in others):  # perhaps through a cast or an alias
                raise _NeedsThePass
        called = filter(callees.__contains__, self.marked)
        return [name for name in called if not name.startswith(marks.NEVER_DEVICE)]

    def result(self) -> str:
        called = self._called()
        if not called:
            return self.text
        ids = list(map(md5_id, called))
        if min(len(set(ids)), len(set(map(realtime_id, called)))) < len(called):
            raise _NeedsThePass
        pieces: list[str] = []
        position = 0
        groups = [] if self.entities[-1].kind == "attributes" else ["\n"]
        first_number = max(map(int, self.groups), default=-1) + 1
        for number, (name, identity) in enumerate(zip(called, ids, strict=True), first_number):
            start, header_end, form = self.marked[name]
            header = f"{form.before_name}@{name}{form.before_group}#{number}{form.after_group}"
            pieces += (self.text[position:start], header)
            position = header_end
            attributes = f'{form.attributes} {marks.FUNCTION_ID}="{identity}"'
            groups.append(f"\nattributes #{number} = {{ {attributes} }}")
        end = self.entities[-1].end
        return "".join([*pieces, self.text[position:end], *groups, self.text[end:]])


def with_device_ids(text: str) -> str | None:
    """None if the passes have more to do, or something to say."""
    try:
        return _Lowering(text).result()
    except (_NeedsThePass, Malformed):
        return None
