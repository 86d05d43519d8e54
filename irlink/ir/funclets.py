"""Windows runs each exception handler as a *funclet*, and a call inside one must say which.

LLVM accepts a call that does not, and then replaces it with `unreachable`.
"""

from __future__ import annotations

from .block import Block
from .instruction import Instruction


def funclet_of(block: Block) -> Instruction | None:
    """The `catchpad` or `cleanuppad` whose handler the block belongs to."""
    if not block.function.header.personality or not block.function.body.has_funclets:
        return None
    seen, pending = {block}, [block]
    while pending:
        here = pending.pop()
        if here.pad is not None:
            return here.pad
        for source in here.predecessors:
            if source.terminator.opcode == "catchret":
                return _parent_of_catch(source.terminator)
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
