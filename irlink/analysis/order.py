"""Which instructions of a function may run before which."""

from __future__ import annotations

from functools import cached_property

from irlink.ir import Block, Function, Instruction

from .cached import until_edited
from .graphs import components

_LONGEST_SEARCH = 64  # in blocks


class Order:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._positions: dict[Instruction, int] = {}
        self._predecessors: dict[Block, list[Block]] = {}

    def position(self, instruction: Instruction) -> int:
        """Its index in its block."""
        if instruction not in self._positions:
            instructions = instruction.block.instructions
            self._positions.update(zip(instructions, range(len(instructions)), strict=True))
        return self._positions[instruction]

    def predecessors(self, block: Block) -> list[Block]:
        """Each once, and remembered, for walks that ask many times."""
        if block not in self._predecessors:
            self._predecessors[block] = [user.block for user in block.users if user.is_terminator]
        return self._predecessors[block]

    @cached_property
    def _ranks(self) -> dict[Block, int]:
        """No edge leads to a lower rank. The blocks of a cycle share theirs."""
        cycles = components(self._function.blocks, self.predecessors)
        return {block: rank for rank, cycle in enumerate(cycles) for block in cycle}

    def may_precede(self, first: Instruction, second: Instruction) -> bool:
        """False only if no path leads from `first` to `second`. In a loop they may be the same.

        It gives up, and says True, where finding out would take a long search.
        """
        if first.block is second.block and self.position(first) < self.position(second):
            return True
        entry = self._function.blocks[0]
        if entry in (first.block, second.block):  # no branch leads there
            return second.block is not entry
        ranks = self._ranks
        goal, seen, pending = ranks[first.block], set[Block](), [second.block]
        while pending and len(seen) < _LONGEST_SEARCH:
            for block in self.predecessors(pending.pop()):
                if ranks[block] == goal:
                    return True
                if ranks[block] > goal and block not in seen:
                    seen.add(block)
                    pending.append(block)
        return bool(pending)


@until_edited
def order(function: Function) -> Order:
    """The order of a function's instructions, as its branches allow it."""
    return Order(function)
