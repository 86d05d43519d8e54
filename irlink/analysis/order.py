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

    def position(self, instruction: Instruction) -> int:
        """Its index in its block."""
        if instruction not in self._positions:
            instructions = instruction.block.instructions
            self._positions.update(zip(instructions, range(len(instructions)), strict=True))
        return self._positions[instruction]

    @cached_property
    def predecessors(self) -> dict[Block, list[Block]]:
        """Of every block at once, for walks that ask many times."""
        found: dict[Block, list[Block]] = {block: [] for block in self._function.blocks}
        for block in found:
            for successor in dict.fromkeys(block.successors):
                found[successor].append(block)
        return found

    @cached_property
    def _ranks(self) -> dict[Block, int]:
        """No edge leads to a lower rank. The blocks of a cycle share theirs."""
        cycles = components(self._function.blocks, self.predecessors.__getitem__)
        return {block: rank for rank, cycle in enumerate(cycles) for block in cycle}

    def rank(self, instruction: Instruction) -> tuple[int, int]:
        """A sort key that puts each instruction before all that it leads to, loops aside."""
        return self._ranks[instruction.block], self.position(instruction)

    def may_precede(self, first: Instruction, second: Instruction) -> bool:
        """False only if no path leads from `first` to `second`. In a loop they may be the same.

        It gives up, and says True, where finding out would take a long search.
        """
        if first.block is second.block and self.position(first) < self.position(second):
            return True
        ranks = self._ranks
        goal, seen, pending = ranks[first.block], set[Block](), [second.block]
        while pending and len(seen) < _LONGEST_SEARCH:
            for block in self.predecessors[pending.pop()]:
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
