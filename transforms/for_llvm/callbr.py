"""Refuses an `asm goto` whose outputs are read after a jump, where they used to be undefined."""

from __future__ import annotations

from collections.abc import Sequence

from irlink.ir.control_flow import reachable
from irlink.ir.instruction import Instruction

from .draft import Draft


def _is_used_after_a_jump(callbr: Instruction) -> bool:
    home = callbr.block
    targets = home.successors[1:]
    # Back in its own block, the value is made anew.
    after_jump = {
        block for target in targets if target is not home for block in reachable(target, [home])
    }
    for user in callbr.users:
        if user.opcode == "phi":
            sources = {source for value, source in user.incoming if value is callbr}
            if sources & after_jump or (home in sources and user.block in targets):
                return True
        elif user.block in after_jump:
            return True
    return False


def refuse_indirect_results(draft: Draft, opcodes: Sequence[str]) -> None:
    for opcode in opcodes:
        for entity in {draft.entity_at(found.start()) for found in draft.find(opcode)}:
            for callbr in draft.function(entity).instructions(opcode):
                if _is_used_after_a_jump(callbr):
                    draft.refuse(entity.start + callbr.offset, opcode)
