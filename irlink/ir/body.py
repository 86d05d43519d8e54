"""A function's body as blocks of instructions, each of which keeps its own text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from irlink.ir.syntax.calls import CALL_OPCODES, Call
from irlink.ir.syntax.cursor import Cursor, Malformed, split_commas
from irlink.ir.syntax.headers import Attachments, read_attachments
from irlink.ir.syntax.lexer import NAME, NAME_CHAR, join_apart, mask, name_of, spell
from irlink.ir.syntax.operations import BINARY_OPCODES, CAST_OPCODES, TERMINATORS
from irlink.support.diagnostics import Location

if TYPE_CHECKING:
    from .entities import Function

_OTHER_OPCODES = frozenset(
    """call load store getelementptr alloca icmp fcmp phi select fneg freeze extractelement
    insertelement shufflevector extractvalue insertvalue fence cmpxchg atomicrmw va_arg landingpad
    catchpad cleanuppad uselistorder""".split()  # noqa: SIM905
)
OPCODES = TERMINATORS | BINARY_OPCODES | CAST_OPCODES | _OTHER_OPCODES

_END = r"(?![-\w$.:])"
_EXPRESSION_FLAGS = r"(?:\s++(?:inbounds|nuw|nsw|nusw|exact|inrange)\b)*+"
# Where an instruction or a label starts. An opcode before `(` opens a constant expression instead.
INSTRUCTION_START = re.compile(
    r"(?<![-\w$.@%!#])(?:"
    rf"(?:(?P<result>%{NAME})\s*+=\s*+)?(?:(?:must|no)?tail\s++)?"
    rf"(?P<opcode>{'|'.join(sorted(OPCODES))}){_END}(?!{_EXPRESSION_FLAGS}\s*+\()"
    rf"(?:(?<=atomicrmw)(?:\s++volatile)?\s++{NAME_CHAR}++)?"
    r"|(?P<record>#dbg_\w++)"
    rf"|(?P<label>{NAME}):)",
    re.ASCII,
)
_INDENT = "\n  "


class Instruction:
    """One instruction, or a debug record such as `#dbg_value(...)`. Assign to `text` to edit it."""

    __slots__ = ("_text", "block", "leading", "offset", "opcode", "result")

    def __init__(self, block: Block, text: str, leading: str = _INDENT, offset: int = 0) -> None:
        self.block = block
        self.leading = leading
        self.offset = offset  # in the function's text as it was first read
        self.text = text

    @property
    def text(self) -> str:
        return self._text

    @text.setter
    def text(self, text: str) -> None:
        found = INSTRUCTION_START.match(mask(text))
        if found is None or found["label"]:
            raise ValueError(f"not an instruction: {text!r}")
        self._take(text, found, 0)

    def _take(self, text: str, found: re.Match[str], start: int) -> None:
        self._text = text
        self.opcode: str = found["opcode"] or found["record"]
        # The name of the result as spelled, such as `%x`; "" if the text gives none.
        self.result: str = text[: found.end("result") - start] if found["result"] else ""

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Instruction {self._text!r}>"

    @property
    def function(self) -> Function:
        return self.block.function

    @property
    def location(self) -> Location | None:
        return self.function.locate(self.offset)

    @property
    def is_debug_record(self) -> bool:
        return self.opcode[0] == "#"

    @property
    def is_call(self) -> bool:
        return self.opcode in CALL_OPCODES

    @property
    def call(self) -> Call:
        """The parts of a `call`, `invoke` or `callbr`. Assign an edited copy to change it."""
        try:
            return Call.parse(self._text)
        except Malformed as fault:
            raise fault.at(self.function.locate(self.offset + fault.offset)) from None

    @call.setter
    def call(self, call: Call) -> None:
        self.text = str(call)

    @property
    def metadata(self) -> Attachments:
        if "!" not in self._text:
            return ()
        pieces = [piece for piece in split_commas(self._text)[1:] if piece[:1] == "!"]
        return tuple(pair for piece in pieces for pair in read_attachments(Cursor(piece)))

    def attachment(self, kind: str) -> str | None:
        """The node attached as `kind`, such as `!dbg`."""
        return dict(self.metadata).get(kind)

    @property
    def previous(self) -> Instruction | None:
        """The instruction before this one in its block, passing over debug records."""
        earlier = map(self.block.instructions.__getitem__, range(self._index() - 1, -1, -1))
        return next((each for each in earlier if not each.is_debug_record), None)

    def _index(self) -> int:
        """Passes work forwards, so the search starts near where the last one ended."""
        block = self.block
        try:
            block.last_index = block.instructions.index(self, max(0, block.last_index - 2))
        except ValueError:
            block.last_index = block.instructions.index(self)
        return block.last_index

    def insert_before(self, text: str) -> Instruction:
        return self.block.insert(self._index(), text)

    def insert_after(self, text: str) -> Instruction:
        return self.block.insert(self._index() + 1, text)

    def remove(self) -> None:
        del self.block.instructions[self._index()]


class Block:
    """A basic block. `label` is spelled as its uses spell it, `%entry`; "" if the text has none."""

    def __init__(self, function: Function, label: str = "", leading: str = "\n") -> None:
        self.function = function
        self.leading = leading if label else ""
        self.label = label
        self.instructions: list[Instruction] = []
        self.last_index = 0
        self.offset = 0  # of the label, as for an instruction

    def insert(self, index: int, text: str) -> Instruction:
        neighbours = self.instructions[index : index + 1] or self.instructions[-1:]
        instruction = Instruction(self, text, offset=neighbours[0].offset if neighbours else 0)
        if index < len(self.instructions):
            # A comment stays on the line that it ends.
            follower = self.instructions[index]
            instruction.leading, follower.leading = follower.leading or _INDENT, _INDENT
        self.instructions.insert(index, instruction)
        return instruction

    def append(self, text: str) -> Instruction:
        return self.insert(len(self.instructions), text)

    @property
    def terminator(self) -> Instruction:
        return next(i for i in reversed(self.instructions) if i.opcode != "uselistorder")

    @property
    def successors(self) -> list[str]:
        """The labels that the terminator names, in order, each spelled in the one standard way."""
        cursor = Cursor(self.terminator.text)
        labels = []
        while cursor.token:
            if cursor.next() == "label":
                labels.append(spell("%", name_of(cursor.token)))
        return labels

    def __str__(self) -> str:
        return join_apart(self.pieces(), "")

    def pieces(self) -> Iterator[tuple[str, str, int]]:
        if self.label:
            yield self.leading, f"{self.label[1:]}:", self.offset
        yield from ((each.leading, each._text, each.offset) for each in self.instructions)


def parse_body(function: Function, text: str, opening: int) -> tuple[list[Block], str]:
    """The blocks in a function's text, and what follows the last instruction."""
    masked = mask(text)
    starts = []
    last = opening + 1
    for found in INSTRUCTION_START.finditer(masked, last, len(text) - 1):
        # `line:` in inline metadata and `argmem:` in an attribute look like labels.
        if found["label"] and masked.count("(", last, found.start()) > masked.count(
            ")", last, found.start()
        ):
            continue
        starts.append(found)
        last = found.start()
    if not starts or masked[opening + 1 : starts[0].start()].strip(" \t\r\n\0"):
        raise Malformed("expected an instruction", opening + 1)

    blocks: list[Block] = []
    position, ended = opening + 1, True
    for found, limit in zip(starts, [*(s.start() for s in starts[1:]), len(text) - 1], strict=True):
        start = found.start()
        leading = text[position:start]
        if found["label"]:
            position, ended = found.end(), False
            blocks.append(Block(function, "%" + text[start : position - 1], leading))
            blocks[-1].offset = start
            continue
        if ended and (found["opcode"] != "uselistorder" or not blocks):
            blocks.append(Block(function))
        position = start + len(masked[start:limit].rstrip(" \t\r\n\0"))
        instruction = Instruction.__new__(Instruction)
        instruction.block, instruction.leading, instruction.offset = blocks[-1], leading, start
        instruction._take(text[start:position], found, start)
        blocks[-1].instructions.append(instruction)
        ended = instruction.opcode in TERMINATORS or instruction.opcode == "uselistorder"
    return blocks, text[position:]
