"""A function's natural loops, as LLVM's `LoopInfo` finds them, and how they nest."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from irlink.ir import Block, Function, Instruction, Value

from .cached import until_flow_changes
from .dominators import dominators
from .graphs import closure, components


class Loop:
    """A header, and the blocks that it dominates and that lead back to it.

    `value in loop` says whether a block or an instruction is in it or in a loop within it. Any
    other value is outside, and so invariant.
    """

    def __init__(self, nest: LoopNest, header: Block, latches: list[Block]) -> None:
        self.header = header
        self.latches = latches  # the blocks of the loop that branch to the header
        self.parent: Loop | None = None
        self.children: list[Loop] = []
        self.depth = 1
        self._nest = nest
        self._own: list[Block] = []  # those that are in no child
        self._span = range(0)  # where this loop and those within it stand in the nest's order

    def __repr__(self) -> str:
        return f"<Loop at {self.header!r}>"

    def __contains__(self, value: Value) -> bool:
        block = value.block if isinstance(value, Instruction) else value
        loop = self._nest.innermost(block) if isinstance(block, Block) else None
        return loop is not None and loop._span.start in self._span

    @cached_property
    def blocks(self) -> list[Block]:
        """All its blocks, each after its dominators, so the header is first."""
        blocks = [block for loop in closure([self], lambda x: x.children) for block in loop._own]
        return sorted(blocks, key=self._nest._order.__getitem__)

    @property
    def exiting(self) -> list[Block]:
        """The blocks of the loop from which control may leave it."""
        return [block for block in self.blocks if not all(map(self.__contains__, block.successors))]

    @property
    def exits(self) -> list[Block]:
        """The blocks outside to which control may go."""
        targets = (target for block in self.blocks for target in block.successors)
        return [target for target in dict.fromkeys(targets) if target not in self]

    @property
    def preheader(self) -> Block | None:
        """The only block that enters the loop, if it goes nowhere else: the place to hoist to."""
        entries = [source for source in self.header.predecessors if source not in self]
        if len(entries) != 1:
            return None
        is_plain = entries[0].terminator.opcode in ("br", "switch", "indirectbr")
        return entries[0] if is_plain and len(entries[0].successors) == 1 else None


class LoopNest:
    """Iterating gives each loop before those within it; `reversed` gives the inner ones first."""

    def __init__(self, function: Function) -> None:
        tree = self._tree = dominators(function)
        self._order = {block: number for number, block in enumerate(tree)}
        self._innermost: dict[Block, Loop] = {}
        self._shortcuts: dict[Loop, Loop] = {}  # to a loop further out
        found = []
        for header in reversed(tree):
            sources = tree.predecessors(header)
            if latches := [source for source in sources if tree.dominates(header, source)]:
                found.append(Loop(self, header, latches))
                self._claim_blocks(found[-1])
        for block, loop in self._innermost.items():
            loop._own.append(block)
        self.top_level: list[Loop] = []
        for loop in reversed(found):
            if loop.parent:
                loop.parent.children.append(loop)
                loop.depth = loop.parent.depth + 1
            else:
                self.top_level.append(loop)
        self._loops = self._number_loops()

    def _outermost(self, loop: Loop) -> Loop:
        path = []
        while loop in self._shortcuts:
            path.append(loop)
            loop = self._shortcuts[loop]
        self._shortcuts.update(dict.fromkeys(path, loop))
        return loop

    def _claim_blocks(self, loop: Loop) -> None:
        """Walk back from the latches. An inner loop is known already, and is passed in one step."""
        self._innermost[loop.header] = loop
        pending = list(loop.latches)
        while pending:
            block = pending.pop()
            if block in self._innermost:
                inner = self._outermost(self._innermost[block])
                if inner is not loop:
                    inner.parent = self._shortcuts[inner] = loop
                    pending += self._tree.predecessors(inner.header)
            else:
                self._innermost[block] = loop
                pending += self._tree.predecessors(block)

    def _number_loops(self) -> list[Loop]:
        ordered, pending = [], self.top_level[::-1]
        while pending:
            ordered.append(pending.pop())
            pending += reversed(ordered[-1].children)
        for number, loop in reversed(list(enumerate(ordered))):
            stop = loop.children[-1]._span.stop if loop.children else number + 1
            loop._span = range(number, stop)
        return ordered

    def __iter__(self) -> Iterator[Loop]:
        return iter(self._loops)

    def __reversed__(self) -> Iterator[Loop]:
        return reversed(self._loops)

    def __len__(self) -> int:
        return len(self._loops)

    def innermost(self, block: Block) -> Loop | None:
        return self._innermost.get(block)

    def depth(self, block: Block) -> int:
        """How many loops the block is in."""
        loop = self.innermost(block)
        return loop.depth if loop else 0

    @cached_property
    def _in_cycles(self) -> set[Block]:
        cycles = components(self._order, lambda block: block.successors)
        return {block for cycle in cycles if len(cycle) > 1 for block in cycle}

    def may_repeat(self, block: Block) -> bool:
        """Whether it may run twice in one call. A cycle with two entries is no loop, but counts."""
        return block in self._innermost or block in self._in_cycles


@until_flow_changes
def loops(function: Function) -> LoopNest:
    return LoopNest(function)
