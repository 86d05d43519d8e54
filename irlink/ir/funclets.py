"""Windows runs each exception handler as a *funclet*, and a call inside one must say which.

LLVM accepts a call that does not, and then replaces it with `unreachable`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .instruction import Instruction

if TYPE_CHECKING:
    from .block import Block
    from .body import Body


def note_added(instruction: Instruction) -> None:
    """Have a new call name its funclet, as soon as a branch shows which that is."""
    function = instruction.function
    if not function.header.personality or not function.body.has_funclets:
        return
    is_call = instruction.is_call and not instruction.is_debug
    if is_call and '"funclet"' not in instruction.call.bundles:
        function.body.unplaced_calls.append(instruction)
    place_calls(function.body)


def place_calls(body: Body) -> None:
    """A pass may fill a block before anything leads to it, so this follows each new edge too."""
    calls, body.unplaced_calls = body.unplaced_calls, []
    for call in (call for call in calls if not call.is_removed):
        start = _start_of_code(call.block)
        if start is None:
            body.unplaced_calls.append(call)
        elif isinstance(start, Instruction):
            parts = call.call
            others = f",{parts.bundles[1:]}" if parts.bundles else " ]"
            call.call = parts._replace(bundles=f'[ "funclet"(token {start}){others}')


def _start_of_code(block: Block) -> Instruction | Block | None:
    """The pad of the block's handler, or else the entry block. None if neither leads to it yet."""
    entry = block.function.blocks[0]
    seen, pending = {block}, [block]
    while pending:
        here = pending.pop()
        if here is entry or here.pad is not None:
            return here.pad or entry
        for source in here.predecessors:
            if source.terminator.opcode == "catchret":
                return _parent_of_catch(source.terminator) or entry
            if source not in seen:
                seen.add(source)
                pending.append(source)
    return None


def _parent_of_catch(catchret: Instruction) -> Instruction | None:
    """A `catchret` names its `catchpad`, that its `catchswitch`, and that the funclet around it."""
    found = catchret
    for _ in range(3):
        parent = found.operands[0]
        if not isinstance(parent, Instruction):
            return None
        found = parent
    return found
