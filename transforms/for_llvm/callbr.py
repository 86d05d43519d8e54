"""Refuses an `asm goto` whose outputs are read after a jump, where they used to be undefined."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irlink.ir import values
from irlink.ir.body import Block, Instruction
from irlink.ir.control_flow import blocks_by_label, reachable
from irlink.ir.syntax import lexer

from .draft import Draft


def _sources(phi: Instruction, value: str) -> Iterator[str]:
    """The labels of the blocks from which it takes that value."""
    tokens = lexer.tokenize(phi.text)
    for opening, incoming, comma, label in zip(*(tokens[n:] for n in range(4)), strict=False):
        if (opening, incoming[0], comma) == ("[", "%", ",") and values.canonical(incoming) == value:
            yield values.canonical(label)


def _is_used_after_a_jump(callbr: Instruction) -> bool:
    home, result = callbr.block, values.canonical(callbr.result)
    by_label = blocks_by_label(callbr.function)
    targets = [by_label[label] for label in home.successors[1:]]
    # Back in its own block, the value is made anew.
    after_jump: set[Block] = {
        block for target in targets if target is not home for block in reachable(target, [home])
    }
    for user in callbr.function.instructions():
        if user.is_debug_record or result not in values.uses(user):
            continue
        if user.opcode == "phi":
            sources = {by_label[label] for label in _sources(user, result)}
            if sources & after_jump or (home in sources and user.block in targets):
                return True
        elif user.block in after_jump and "@llvm.dbg." not in user.text:
            return True
    return False


def refuse_indirect_results(draft: Draft, opcodes: Sequence[str]) -> None:
    for opcode in opcodes:
        for entity in {draft.entity_at(found.start()) for found in draft.find(opcode)}:
            function = draft.function(entity)
            values.name_values(function)
            for each in function.instructions(opcode):
                if each.result and _is_used_after_a_jump(each):
                    draft.refuse(entity.start + each.offset, opcode)
