"""A basic block: a label and a list of instructions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from irlink.support.diagnostics import Location

from . import funclets
from .control_flow import remove_blocks, split_before
from .instruction import INDENT, Instruction
from .syntax import lexer
from .syntax.cursor import Malformed
from .syntax.instructions import LABEL, PADS
from .syntax.statements import statements
from .syntax.types import Type
from .value import Local
from .watched_list import WatchedList

if TYPE_CHECKING:
    from .entities import Function

T = TypeVar("T")


def index_near(items: list[T], item: T, guess: int) -> int:
    """Passes work through a list in one direction, so a search starts where the last one ended."""
    reach = 4
    while reach < len(items):
        with contextlib.suppress(ValueError):
            return items.index(item, max(0, guess - reach), guess + reach)
        reach *= 8
    return items.index(item)


class Block(Local):
    """`label` is spelled as its uses spell it, `%entry`; "" if the text has none."""

    __slots__ = ("_instructions", "_label", "_last_index", "function", "leading", "offset")

    function: Function

    def __init__(self, function: Function, label: str = "", leading: str = "\n") -> None:
        super().__init__()
        self.function = function
        self.leading = leading if label else ""
        self.offset = 0  # of the label, as for an instruction
        self._label = label
        self._instructions = WatchedList[Instruction](self._before_list_edit)
        self._last_index = 0

    def _before_list_edit(self) -> None:
        self._check_present()
        self.function.body.before_list_edit()

    def __repr__(self) -> str:
        return f"<Block {self._key or 'with no label'} of {self.function.name!r}>"

    @property
    def type(self) -> Type:
        return LABEL

    @property
    def location(self) -> Location | None:
        return self.function.locate(self.offset)

    @property
    def label(self) -> str:
        return self._label

    @label.setter
    def label(self, label: str) -> None:
        """This leaves its uses alone; `name` does not."""
        if label != self._label:
            self._check_present()
            with self.function.body.respelling(self):
                self.leading = self.leading or ("\n" if self is self.function.blocks[0] else "\n\n")
                self._label = label

    @property
    def _written(self) -> str:
        return self._label

    def _write_name(self, spelling: str) -> None:
        self.label = spelling

    @property
    def instructions(self) -> list[Instruction]:
        """Debug records are among them. To edit the block in a loop, go through a copy."""
        return self._instructions

    @instructions.setter
    def instructions(self, instructions: Iterable[Instruction]) -> None:
        self._instructions[:] = instructions

    @property
    def text(self) -> str:
        return lexer.join_apart(self.pieces(), "")

    def pieces(self) -> Iterator[tuple[str, str, int]]:
        if self._label:
            yield self.leading, f"{self._label[1:]}:", self.offset
        for instruction in self._instructions:
            yield instruction.leading, instruction.text, instruction.offset

    # Control flow

    @property
    def terminator(self) -> Instruction:
        for instruction in reversed(self._instructions):
            if instruction.is_terminator:
                return instruction
        raise self._refusal(f"{self!r} has no terminator yet")

    @property
    def successors(self) -> list[Block]:
        """One for each edge, in the order written."""
        terminator, body = self.terminator, self.function.body
        operands = terminator.operation.operands
        return [body.block_named(o.text, terminator) for o in operands if o.type == LABEL]

    @property
    def predecessors(self) -> list[Block]:
        """One for each edge, so a block that branches here twice is listed twice."""
        branches = (user for user in self.users if user.is_terminator)
        return [branch.block for branch in branches for _ in range(branch.times_named(self))]

    @property
    def phis(self) -> list[Instruction]:
        found = []
        for instruction in self._instructions:
            if instruction.opcode != "phi":
                break
            found.append(instruction)
        return found

    @property
    def pad(self) -> Instruction | None:
        """The `landingpad` or the like that opens it, if it is entered only by unwinding."""
        for instruction in self._instructions:
            if instruction.opcode != "phi" and not instruction.is_debug_record:
                return instruction if instruction.opcode in PADS else None
        return None

    def split_before(self, instruction: Instruction, name: str = "") -> Block:
        """Move `instruction` and what follows to a new block, branch to that, and return it."""
        return split_before(self, instruction, name)

    def remove(self) -> None:
        """Remove it with its instructions, and take its edges out of its successors' phis."""
        remove_blocks(self.function, [self])

    # Editing

    def index(self, instruction: Instruction) -> int:
        try:
            self._last_index = index_near(self._instructions, instruction, self._last_index)
        except ValueError:
            raise instruction._refusal(f"{instruction!r} is not in {self!r}") from None
        return self._last_index

    def insert(self, index: int, text: str, beside: Instruction | None = None) -> Instruction:
        """Add the instructions in `text`, and return the last.

        Each that has no `!dbg` takes that of `beside`, or else of the instruction at `index`.
        """
        self._check_present()
        if not isinstance(text, str):
            raise TypeError(f"give text, and not {text!r}; move_before moves an instruction")
        if beside is None and self._instructions:
            beside = self._instructions[min(index, len(self._instructions) - 1)]
        location = self._debug_location(beside)
        try:
            found = list(statements(text, 0, len(text)))
        except Malformed:
            raise ValueError(f"not an instruction: {text!r}") from None
        for place, (start, end) in enumerate(found, index):
            own = text[start.start() : end]
            if location and start["opcode"] and "!dbg" not in lexer.mask(own):
                own += f", !dbg {location}"
            added = Instruction(self, own, offset=beside.offset if beside else self.offset)
            self.put_in(place, added)
            if added.is_call or added.is_terminator:
                funclets.note_added(added)
        return added

    def append(self, text: str) -> Instruction:
        return self.insert(len(self._instructions), text)

    def _debug_location(self, beside: Instruction | None) -> str | None:
        """LLVM wants one on each call that could be inlined, so line 0 stands in for none."""
        subprogram = dict(self.function.header.metadata).get("!dbg")
        if subprogram is None:
            return None
        own = beside.attachment("!dbg") if beside else None
        return own or f"!DILocation(line: 0, scope: {subprogram})"

    def put_in(self, index: int, instruction: Instruction) -> None:
        """Place an instruction that is in no block."""
        instruction.block, instruction.leading = self, INDENT
        with self.function.body.adding(instruction):
            if index < len(self._instructions):
                # A comment stays on the line that it ends.
                follower = self._instructions[index]
                instruction.leading, follower.leading = follower.leading or INDENT, INDENT
            list.insert(self._instructions, index, instruction)

    def take_out(self, index: int) -> Instruction:
        instruction = self._instructions[index]
        with self.function.body.removing(instruction):
            list.__delitem__(self._instructions, index)
        return instruction
