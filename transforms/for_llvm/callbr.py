"""Remedies for `asm goto`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from irlink.ir.control_flow import reachable
from irlink.ir.instruction import Instruction
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.instructions import LABEL
from irlink.ir.syntax.types import PTR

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
    """Its outputs used to be undefined after a jump."""
    for opcode in opcodes:
        for entity in {draft.entity_at(found.start()) for found in draft.find(opcode)}:
            for callbr in draft.function(entity).instructions(opcode):
                if _is_used_after_a_jump(callbr):
                    draft.refuse(entity.start + callbr.offset, opcode)


def pass_labels(draft: Draft, opcodes: Sequence[str]) -> None:
    """Each label used to be an argument, a `blockaddress`, with the constraint `i` for `!i`."""
    for opcode in opcodes:
        for entity in {draft.entity_at(found.start()) for found in draft.find(opcode)}:
            function = draft.function(entity)
            for callbr in function.instructions(opcode):
                call, start = callbr.call, entity.start + callbr.offset
                *_, constraints = lexer.tokenize(call.callee)
                labels = [o.text for o in callbr.operation.operands if o.type == LABEL][1:]
                # Operands are numbered by place, so none may follow the labels.
                if not call.callee.startswith("asm") or re.search(r"!i,[^!~]", constraints):
                    draft.refuse(start, opcode)
                    continue
                addresses = (f"blockaddress({function}, {label})" for label in labels)
                call = call._replace(
                    callee=call.callee.removesuffix(constraints) + constraints.replace("!i", "i"),
                    type=call.function_type.result,
                    arguments=(*call.arguments, *(Parameter(PTR, value=a) for a in addresses)),
                )
                draft.replace(start, start + len(callbr.text), str(call))
                draft.typed_pointers = False
