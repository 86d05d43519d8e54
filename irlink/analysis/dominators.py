"""Which code must have run before which."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from irlink.ir import Block, Function, Instruction, Value

from .cached import until_flow_changes


def _search(entry: Block) -> tuple[dict[Block, int], list[int], dict[Block, list[Block]]]:
    """Number the reachable blocks depth first. Gives each one's parent and predecessors too."""
    numbers: dict[Block, int] = {}
    parents: list[int] = []
    sources: dict[Block, list[Block]] = {entry: []}
    pending = [(entry, -1)]
    while pending:
        block, parent = pending.pop()
        if block not in numbers:
            numbers[block] = len(parents)
            parents.append(parent)
            for successor in reversed(dict.fromkeys(block.successors)):
                sources.setdefault(successor, []).append(block)
                pending.append((successor, numbers[block]))
    return numbers, parents, sources


def _immediate_dominators(
    numbers: dict[Block, int], parents: list[int], sources: dict[Block, list[Block]]
) -> dict[Block, Block]:
    """Lengauer and Tarjan's algorithm, with path compression alone: O(edges * log(blocks))."""
    blocks, count = list(numbers), len(numbers)
    semi = list(range(count))
    ancestors = [-1] * count  # the forest of the blocks that have been handled
    best = list(range(count))  # the block of least `semi` on the way to that ancestor
    waiting: list[list[int]] = [[] for _ in blocks]  # by semidominator
    dominator = [0] * count

    def least_above(start: int) -> int:
        path, node = [], start
        while ancestors[node] >= 0 and ancestors[ancestors[node]] >= 0:
            path.append(node)
            node = ancestors[node]
        for node in reversed(path):
            ancestor = ancestors[node]
            if semi[best[ancestor]] < semi[best[node]]:
                best[node] = best[ancestor]
            ancestors[node] = ancestors[ancestor]
        return best[start]

    for node in range(count - 1, 0, -1):
        for source in sources[blocks[node]]:
            semi[node] = min(semi[node], semi[least_above(numbers[source])])
        waiting[semi[node]].append(node)
        parent = ancestors[node] = parents[node]
        while waiting[parent]:
            waiter = waiting[parent].pop()
            least = least_above(waiter)
            dominator[waiter] = least if semi[least] < semi[waiter] else parent
    for node in range(1, count):
        if dominator[node] != semi[node]:
            dominator[node] = dominator[dominator[node]]
    return {blocks[node]: blocks[dominator[node]] for node in range(1, count)}


class DominatorTree:
    """A block dominates another if every path from the entry to the other passes through it.

    The tree holds the reachable blocks, and iterating gives each after its dominators. As in LLVM,
    everything dominates unreachable code.
    """

    def __init__(self, function: Function) -> None:
        self._positions: dict[Instruction, int] = {}
        self._numbered: set[Block] = set()
        roots = list(function.blocks[:1])
        numbers, parents, self._sources = _search(roots[0]) if roots else ({}, [], {})
        self._parents = _immediate_dominators(numbers, parents, self._sources)
        self._children: dict[Block, list[Block]] = {block: [] for block in function.blocks}
        for block, parent in self._parents.items():
            self._children[parent].append(block)
        # In this order a block is followed by just those that it dominates, up to `_last`.
        self._first: dict[Block, int] = {}
        while roots:
            block = roots.pop()
            self._first[block] = len(self._first)
            roots += reversed(self._children[block])
        self._last = dict(self._first)
        for block in reversed(self._first):
            if children := self._children[block]:
                self._last[block] = self._last[children[-1]]

    def __contains__(self, block: Block) -> bool:
        return block in self._first

    def __iter__(self) -> Iterator[Block]:
        return iter(self._first)

    def __reversed__(self) -> Iterator[Block]:
        return reversed(self._first)

    def parent(self, block: Block) -> Block | None:
        """The immediate dominator. None for the entry and for an unreachable block."""
        return self._parents.get(block)

    def children(self, block: Block) -> list[Block]:
        return list(self._children[block])

    def predecessors(self, block: Block) -> list[Block]:
        """Those of the block's predecessors that are reachable, each once."""
        return list(self._sources.get(block, ()))

    def _position(self, instruction: Instruction) -> int:
        """The tree outlives edits of instructions, so a remembered place is only a guess."""
        place, neighbours = self._positions.get(instruction), instruction.block.instructions
        if place is None and instruction.block not in self._numbered:
            self._numbered.add(instruction.block)
            self._positions.update((each, index) for index, each in enumerate(neighbours))
            place = self._positions.get(instruction)
        if place is None or place >= len(neighbours) or neighbours[place] is not instruction:
            place = self._positions[instruction] = instruction.index
        return place

    def _block_of(self, code: Block | Instruction) -> Block:
        block = code.block if isinstance(code, Instruction) else code
        if block not in self._children:
            raise ValueError(f"{code!r} is not in the function as this tree saw it")
        return block

    def dominates(self, first: Block | Instruction, second: Block | Instruction) -> bool:
        """Whether control must reach `first` to reach `second`. Each dominates itself."""
        upper, lower = self._block_of(first), self._block_of(second)
        if lower not in self._first:
            return True
        if upper is lower:
            if isinstance(first, Block) or isinstance(second, Block):
                return isinstance(first, Block)
            return self._position(first) <= self._position(second)
        return upper in self._first and self._first[upper] < self._first[lower] <= self._last[upper]

    def is_available(self, value: Value, before: Instruction) -> bool:
        """Whether an instruction that is put just before `before` may use `value`."""
        if not isinstance(value, Instruction) or before.block not in self:
            return True
        if value.opcode != "invoke":
            return value is not before and self.dominates(value, before)
        # The result exists only once control has taken the edge to the normal successor.
        normal = value.block.successors[0]
        entries = [source for source in normal.predecessors if not self.dominates(normal, source)]
        return entries == [value.block] and self.dominates(normal, before)

    def common_dominator(self, block: Block, *others: Block) -> Block:
        """The nearest block that dominates all of these. Unreachable ones count for nothing."""
        blocks = [candidate for candidate in (block, *others) if candidate in self] or [block]
        common = blocks[0]
        for other in blocks[1:]:
            while not self.dominates(common, other):
                common = self._parents[common]
        return common

    @cached_property
    def _frontiers(self) -> dict[Block, dict[Block, None]]:
        frontiers: dict[Block, dict[Block, None]] = {block: {} for block in self._children}
        for join, parent in self._parents.items():
            for block in self._sources[join]:
                while block is not parent and join not in frontiers[block]:
                    frontiers[block][join] = None
                    block = self._parents[block]
        return frontiers

    def frontier(self, block: Block) -> list[Block]:
        """Where the block's dominance ends: where a value that it sets would need a `phi`."""
        return list(self._frontiers[block])


@until_flow_changes
def dominators(function: Function) -> DominatorTree:
    return DominatorTree(function)
