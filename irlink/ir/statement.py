"""An instruction's text: parsed when a part is asked for, and patched to edit one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from .syntax import lexer
from .syntax.cursor import Cursor, Malformed, split_commas
from .syntax.headers import Attachments, read_attachments
from .syntax.instructions import Operation, read_instruction
from .syntax.spans import SpanEdit, joined, patched
from .syntax.statements import INSTRUCTION_START
from .value import Local

_LONG = 2000  # characters, past which a text is cut into pieces and not searched


class Pieces:
    """A text that is cut at each local, so that replacing one reads none of the others.

    A `switch` or a `phi` may name thousands, and a pass may replace each in turn.
    """

    def __init__(self, text: str, spans: Iterable[tuple[str, int, int, bool]]) -> None:
        self._joined: str | None = text
        self._parts: list[str] = []
        self._places: dict[str, list[int]] = {}
        position = 0
        for name, start, end, _ in sorted(spans, key=lambda span: span[1]):
            self._places.setdefault(name, []).append(len(self._parts) + 1)
            self._parts += [text[position:start], text[start:end]]
            position = end
        self._parts.append(text[position:])

    @property
    def text(self) -> str:
        if self._joined is None:
            self._joined = joined(self._parts)
        return self._joined

    def count(self, name: str) -> int:
        return len(self._places.get(name, ()))

    def replace(self, name: str, spelling: str) -> None:
        places = self._places.pop(name, [])
        for place in places:
            self._parts[place] = spelling
        self._places.setdefault(lexer.canonical(spelling), []).extend(places)
        self._joined = None


class Statement(Local):
    """The half of `Instruction` that knows spans, and nothing of what an operand means."""

    __slots__ = (
        "_is_plain",
        "_metadata",
        "_opcode",
        "_operation",
        "_pieces",
        "_start",
        "_text",
        "offset",
        "result",
    )

    offset: int

    def _take(self, text: str, found: re.Match[str]) -> None:
        self._text = text
        self._pieces: Pieces | None = None  # while there are any, they outdate `_text`
        self._metadata: Attachments | None = None
        self._operation: Operation | None = None
        self._is_plain: bool | None = None  # whether a search of the text finds just the uses
        self._start = found.start("operation") - found.start() if found["opcode"] else 0
        self._opcode: str = found["opcode"] or found["record"]
        # The name of the result as spelled, such as `%x`; "" if the text gives none.
        self.result: str = text[: len(found["result"])] if found["result"] else ""

    @property
    def text(self) -> str:
        """Assign to it for an edit that the model has no other way to make."""
        return self._text if self._pieces is None else self._pieces.text

    @text.setter
    def text(self, text: str) -> None:
        self._check_present()
        if text != self.text:
            self._rewrite(text)

    def _rewrite(self, text: str) -> None:
        raise NotImplementedError

    def _patch(self, edits: list[SpanEdit]) -> None:
        if edits:
            self.text = self.text[: self._start] + patched(self.text[self._start :], edits)

    @property
    def operation(self) -> Operation:
        """The record that its text parses to. Spans count from the end of `%x =`."""
        if self._operation is None:
            try:
                self._operation = read_instruction(self.text[self._start :])
            except Malformed as fault:
                place = self.function.locate(self.offset + self._start + fault.offset)
                raise fault.at(place) from None
        return self._operation

    @property
    def metadata(self) -> Attachments:
        if self._metadata is None:
            parts = split_commas(self.text)[1:] if "!" in self._text else []
            attached = (read_attachments(Cursor(part)) for part in parts if part[:1] == "!")
            self._metadata = tuple(pair for pairs in attached for pair in pairs)
        return self._metadata

    def attachment(self, kind: str) -> str | None:
        """The node attached as `kind`, such as `!dbg`."""
        if self._metadata is None and kind not in self._text:
            return None
        return dict(self.metadata).get(kind)

    # The locals that it names

    @property
    def names_only_uses(self) -> bool:
        """Whether each local in its text must be an operand."""
        if self._is_plain or self._pieces is not None:
            return True
        text = self.text
        return not (self._opcode[0] in "#u" or "metadata" in text or "blockaddress" in text)

    def local_spans(self) -> Iterator[tuple[str, int, int, bool]]:
        """Each local that the text names: its spelling, its span, and whether that is a use."""
        text, types = self.text, self.function.module.types
        spans = list(lexer.reference_spans(text, "%", self._start))
        names = (lexer.name_of(text[start:end]) for start, end in spans)
        if self.names_only_uses and not any(name in types for name in names):
            # Nothing but a local has this sigil here, so the instruction need not be parsed.
            yield from (
                (lexer.canonical(text[start:end]), start, end, True) for start, end in spans
            )
        else:
            yield from self.parsed_local_spans()

    def spans_of(self, local: Local) -> list[tuple[int, int]]:
        """Where the text names this local."""
        key, types = local._key, self.function.module.types
        if self._is_plain is None:
            self._is_plain = self.names_only_uses and lexer.spells_names_one_way(self.text)
        if self._is_plain and lexer.name_of(key) not in types:
            return lexer.spans_of_token(self.text, key, self._start)
        return [(start, end) for name, start, end, _ in self.local_spans() if name == key]

    def parsed_local_spans(self) -> Iterator[tuple[str, int, int, bool]]:
        """`local_spans` for a function that was read without the types that it may name."""
        operation = self.operation
        for operands, is_use in ((operation.operands, True), (operation.described, False)):
            for operand in operands:
                if operand.text[0] == "%" and str(operand.type) != "metadata":
                    start, end = (self._start + offset for offset in operand.span)
                    yield lexer.canonical(operand.text), start, end, is_use

    def _in_pieces(self) -> Pieces | None:
        if self._pieces is None and len(self._text) > _LONG and self.names_only_uses:
            self._pieces = Pieces(self._text, self.local_spans())
        return self._pieces

    def times_named(self, local: Local) -> int:
        pieces = self._in_pieces()
        return pieces.count(local._key) if pieces else len(self.spans_of(local))

    def _respell(self, local: Local, spelling: str) -> None:
        """Put `spelling` wherever it names the local. The caller keeps the body's tables."""
        if "(" not in spelling and (pieces := self._in_pieces()):
            pieces.replace(local._key, spelling)
        else:  # an expression may hold a `blockaddress`, whose label is no use
            self._text = patched(self.text, [(*span, spelling) for span in self.spans_of(local)])
            self._pieces = None
        self._operation = None
        if " " in spelling or "(" in spelling or not lexer.spells_names_one_way(spelling):
            self._is_plain = None


def start_of(text: str) -> re.Match[str]:
    found = INSTRUCTION_START.match(lexer.mask(text))
    if found is None or found["label"]:
        raise ValueError(f"not an instruction: {text!r}")
    return found
