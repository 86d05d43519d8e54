"""A function's parsed body, and the tables that say which local each name means and who uses it.

Each table is made when it is first needed, and from then on every edit keeps it up to date. A
numbered value keeps its number for as long as it lives: only the printed text is renumbered.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from . import funclets
from .block import Block, index_near
from .constant import block_addresses
from .control_flow import PREDECESSORS_COMMENT
from .instruction import Instruction
from .syntax import lexer
from .syntax.instructions import TERMINATORS
from .syntax.spans import patched
from .syntax.statements import statements
from .value import Local, Value
from .watched_list import WatchedList

if TYPE_CHECKING:
    from .entities import Function


def is_number(spelling: str) -> bool:
    return spelling[1:].isdigit()


def _takes_a_number(local: Local) -> bool:
    if local._written:
        return is_number(local._written)
    return not isinstance(local, Instruction) or local.has_result


def _steps_between(source: Local, result: Value | None) -> set[Instruction]:
    """The instructions of `result`'s block that may compute it from `source`."""
    if not isinstance(result, Instruction):
        return set()
    block = result.block
    first = source.index if isinstance(source, Instruction) and source.block is block else -1
    steps: set[Instruction] = set()
    pending: list[Value] = [result]
    while pending:
        step = pending.pop()
        if not isinstance(step, Instruction) or step in steps or step.block is not block:
            continue
        if step.opcode != "phi" and step.index > first:
            steps.add(step)
            pending += step.operands
    return steps


class Body:
    def __init__(self, function: Function, text: str, start: int) -> None:
        """`start` is the offset in the function's text after its opening brace."""
        self.function = function
        self.blocks = WatchedList[Block](self.before_list_edit)
        self.spare_pads: dict[tuple[Block, Block], Block] = {}  # see `control_flow.split_edge`
        self.unplaced_calls: list[Instruction] = []  # see `funclets.place_calls`
        self._source = text
        self._tail = self._read(text, start)
        self._by_name: dict[str, Local] | None = None
        self._mentions: dict[str, dict[Instruction, None]] | None = None
        self._has_numbers = False  # whether each local with no name has been given its number
        self._is_reordered = False  # whether the numbers may be out of order
        self._retired: set[str] = set()  # names that were removed or handed out, never to be fresh
        self._suffixes: dict[str, int] = {}
        self._addressed: dict[str, Local] = {}  # blocks that were named, by their former numbers
        self._last_index = 0

    def _read(self, text: str, position: int) -> str:
        """Returns what follows the last instruction."""
        block, has_ended = None, True
        for found, end in statements(text, position, len(text) - 1):
            start, opcode = found.start(), found["opcode"]
            leading, position = text[position:start], end
            if found["label"]:
                block = Block(self.function, "%" + text[start : end - 1], leading)
            elif block is None or (has_ended and opcode != "uselistorder"):
                block = Block(self.function)
            if not block.instructions and (not self.blocks or self.blocks[-1] is not block):
                block.offset = start
                list.append(self.blocks, block)
            if not found["label"]:
                instruction = Instruction(block, text[start:end], leading, start, found)
                list.append(block.instructions, instruction)
            has_ended = opcode in TERMINATORS or opcode == "uselistorder"
        return text[position:]

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)

    @cached_property
    def has_funclets(self) -> bool:
        return any(found.opcode in ("catchpad", "cleanuppad") for found in self.instructions())

    def locals(self) -> Iterator[Local]:
        """The arguments, blocks and instructions, in the order in which LLVM numbers them."""
        yield from self.function.arguments
        for block in self.blocks:
            yield block
            yield from block.instructions

    def index(self, block: Block) -> int:
        block._check_present()
        self._last_index = index_near(self.blocks, block, self._last_index)
        return self._last_index

    # Names

    def _give_numbers(self) -> None:
        """This must come before any edit that changes which number a place in the text implies."""
        if self._has_numbers:
            return
        self._has_numbers, number = True, 0
        for local in filter(_takes_a_number, self.locals()):
            if local._written:
                number = int(local._written[1:])
            else:
                local._number = f"%{number}"
            number += 1

    def _names(self) -> dict[str, Local]:
        if self._by_name is None:
            self._give_numbers()
            self._by_name = {local._key: local for local in self.locals()}
            self._by_name.pop("", None)
        return self._by_name

    def find(self, spelling: str) -> Local | None:
        return self._names().get(lexer.canonical(spelling))

    def block_named(self, label: str, user: Instruction) -> Block:
        block = self.find(label)
        if not isinstance(block, Block):
            raise user._refusal(f"this names the block '{label}', which is not in the function")
        return block

    def fresh_local(self, wanted: str) -> str:
        stem = wanted or "v"
        spelling, names = lexer.spell("%", stem), self._names()
        while spelling in names or spelling in self._retired:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            spelling = lexer.spell("%", f"{stem}.{self._suffixes[stem]}")
        self._retired.add(spelling)
        return spelling

    def ensure_spelling(self, local: Local) -> None:
        """A local that was added with no name gets one when something is about to use it."""
        self._give_numbers()
        if not local._key:
            local._write_name(self.fresh_local(""))

    def rename(self, local: Local, spelling: str) -> None:
        self._before_reordering()
        old = local._key
        self.replace_uses(local, spelling)
        local._write_name(spelling)
        if isinstance(local, Block):
            self.function.module.rename_block_address(self.function, old, spelling)

    # Uses

    def _mentioners(self, local: Local) -> Collection[Instruction]:
        if self._mentions is None:
            self._give_numbers()
            self._mentions = {}
            for instruction in self.instructions():
                self._note_mentions(instruction)
        return self._mentions.get(local._key, ())

    def has_edge(self, source: Block, target: Block) -> bool:
        terminator = source.terminator
        is_here = target.function is self.function and not target.is_removed
        return (
            is_here
            and terminator in self._mentioners(target)
            and terminator.times_named(target) > 0
        )

    def _note_mentions(self, instruction: Instruction) -> None:
        """A type counts as a local of its name, as to tell the two apart takes a parse."""
        if self._mentions is not None:
            for token in lexer.reference_tokens(instruction.text, "%", instruction._start):
                self._mentions.setdefault(lexer.canonical(token), {})[instruction] = None

    def _forget_mentions(self, instruction: Instruction) -> None:
        if self._mentions is not None:
            for token in lexer.reference_tokens(instruction.text, "%", instruction._start):
                self._mentions.get(lexer.canonical(token), {}).pop(instruction, None)

    def users(self, local: Local) -> list[Instruction]:
        mentioners, key = self._mentioners(local), local._key
        is_also_type = bool(mentioners) and lexer.name_of(key) in self.function.module.types
        return [
            instruction
            for instruction in mentioners
            if (instruction.names_only_uses and not is_also_type)
            or any(is_use and name == key for name, _, _, is_use in instruction.local_spans())
        ]

    def replace_uses(self, local: Local, spelling: str, keeping: Value | None = None) -> None:
        kept = _steps_between(local, keeping)
        for user in list(self._mentioners(local)):
            if user not in kept:
                self.replace_in(user, local, spelling)

    def replace_in(self, user: Instruction, local: Local, spelling: str) -> None:
        """Put `spelling` wherever one instruction names `local`, and read no other operand."""
        key = local._key
        if spelling == key or not user.times_named(local):
            return
        user._check_present()
        user._respell(local, spelling)
        if self._mentions is not None:
            self._mentions.get(key, {}).pop(user, None)
            for token in lexer.reference_tokens(spelling, "%"):
                self._mentions.setdefault(lexer.canonical(token), {})[user] = None
        self.function.note_edit(changes_uses=True)
        if isinstance(local, Block):
            self._note_flow(user)

    # Edits

    def _note_flow(self, edited: Local) -> None:
        if isinstance(edited, Block) or (isinstance(edited, Instruction) and edited.is_terminator):
            self.function.flow_revision += 1

    def _before_reordering(self) -> None:
        if not self._is_reordered:
            self._give_numbers()
            self._is_reordered = True
            self.name_addressed_blocks()

    def name_addressed_blocks(self) -> None:
        """Other functions spell these labels too, and so could not follow a new number."""
        for label in sorted(self.function.module.addressed_labels(self.function)):
            if is_number(label) and (block := self.find(label)):
                block.name = "addressed"
                self._addressed[label] = block

    def _follow_addressed_blocks(self, instruction: Instruction) -> None:
        """Its text may be from before they were named, which any edit can set off midway."""
        text = instruction._text
        spans = [(label, start, end) for label, start, end, _ in instruction.local_spans()]
        spans += [at[1:] for at in block_addresses(text) if at[0] == self.function.name]
        stale = sorted(span for span in spans if span[0] in self._addressed)
        if stale:
            edits = [(start, end, self._addressed[label]._key) for label, start, end in stale]
            instruction._text, instruction._operation = patched(text, edits), None

    def before_list_edit(self) -> None:
        """The model can't tell what an edit of a list did, so it makes its tables again."""
        self._before_reordering()
        self._retired.update(self._by_name or ())
        self._by_name = self._mentions = None
        self.function.flow_revision += 1
        self.function.note_edit(changes_uses=True)

    def before_new_arguments(self) -> None:
        self._before_reordering()
        self._retired.update(argument._key for argument in self.function.arguments)
        self._by_name = None

    def _enter(self, local: Local) -> None:
        if self._by_name is not None and local._key:
            self._by_name[local._key] = local

    def _leave(self, local: Local) -> None:
        if key := local._key:
            self._retired.add(key)
            if self._by_name is not None and self._by_name.get(key) is local:
                del self._by_name[key]

    @contextmanager
    def adding(self, local: Block | Instruction) -> Iterator[None]:
        if _takes_a_number(local):
            self._before_reordering()
        yield
        local._is_removed = False
        self._enter(local)
        if isinstance(local, Instruction):
            if self._addressed:
                self._follow_addressed_blocks(local)
            self._note_mentions(local)
        self._note_flow(local)
        self.function.note_edit(changes_uses=True)

    @contextmanager
    def removing(self, local: Block | Instruction) -> Iterator[None]:
        if _takes_a_number(local):
            self._before_reordering()
        yield
        local._is_removed = True
        self._leave(local)
        if isinstance(local, Instruction):
            self._forget_mentions(local)
        self._note_flow(local)
        self.function.note_edit(changes_uses=True)

    @contextmanager
    def respelling(self, local: Local) -> Iterator[None]:
        """Around an edit that changes a local's own name, or whether it needs one."""
        self._before_reordering()
        self._leave(local)
        yield
        if local._written or not _takes_a_number(local):
            local._number = ""
        self._enter(local)
        self._note_flow(local)
        self.function.note_edit()

    def rewrite(self, instruction: Instruction, text: str, start: re.Match[str]) -> None:
        edited = Instruction(instruction.block, text, found=start)
        # Only `uselistorder` directives care whether uses change, and few modules have them.
        changes_uses = self.function.module.has_use_list_orders and (
            lexer.tokenize(text) != lexer.tokenize(instruction.text)
        )
        self._forget_mentions(instruction)
        self._note_flow(edited if edited.is_terminator else instruction)
        if (edited.result, edited.has_result) == (instruction.result, instruction.has_result):
            instruction._take(text, start)
        else:
            with self.respelling(instruction):
                instruction._take(text, start)
        if self._addressed:
            self._follow_addressed_blocks(instruction)
        self._note_mentions(instruction)
        self.function.note_edit(changes_uses)
        if self.unplaced_calls and instruction.is_terminator:
            funclets.place_calls(self)

    def disown(self) -> None:
        """The function has new text, or has gone: its handles must not take edits in silence."""
        for block in self.blocks:
            block._is_removed = True

    # Printing

    def _new_numbers(self) -> dict[str, str]:
        numbered = filter(_takes_a_number, self.locals()) if self._is_reordered else ()
        pairs = ((local._key, f"%{number}") for number, local in enumerate(numbered))
        return {old: new for old, new in pairs if old and old != new}

    def printed(self) -> tuple[dict[str, str], str]:
        """The numbers that have changed, and the text from the opening brace on."""
        numbers = self._new_numbers()
        return numbers, lexer.join_apart(self._pieces(numbers), self._source) + self._tail

    def _pieces(self, numbers: dict[str, str]) -> Iterator[tuple[str, str, int]]:
        for block in self.blocks:
            if block.label:
                label = numbers.get(block._key, block.label)
                yield block.leading, f"{label[1:]}:", block.offset
            for instruction in block.instructions:
                leading = instruction.leading
                if numbers and ";" in leading:
                    leading = PREDECESSORS_COMMENT.sub("", leading)
                yield leading, self._respelled(instruction, numbers), instruction.offset

    def _respelled(self, instruction: Instruction, numbers: dict[str, str]) -> str:
        text = instruction.text
        if "%" not in text or not (self._is_reordered or (self._retired and instruction.is_debug)):
            return text
        names, edits = self._names(), []
        if instruction.result and instruction._key in numbers:
            edits.append((0, len(instruction.result), numbers[instruction._key]))
        for spelling, start, end, is_use in instruction.local_spans():
            if spelling in numbers:
                edits.append((start, end, numbers[spelling]))
            elif spelling not in names and not is_use:
                edits.append((start, end, "undef"))
            elif spelling not in names and is_number(spelling):
                # Another value may have this number now, and LLVM would take it for that one.
                edits.append((start, end, f"%removed.{spelling[1:]}"))
        return patched(text, edits) if edits else text
