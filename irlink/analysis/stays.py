"""How long something stays in a few bytes of an alloca that is no stack slot."""

from __future__ import annotations

import contextlib
from bisect import bisect_right, insort
from collections import defaultdict

from irlink.ir import Block, Instruction, Unsized

from .order import order
from .pointer_flow import Node, pointer_flow


class Stay:
    """From each write that `begin` is given, up to the stores that must overwrite those bytes."""

    def __init__(self, alloca: Instruction, offset: int, size: int) -> None:
        self._order = order(alloca.function)
        self._overwrites: defaultdict[Block, list[int]] = defaultdict(list)
        # The first write after each number of overwrites in a block, and -1 for one before it.
        self._starts: dict[tuple[Block, int], int] = {}
        flow, layout = pointer_flow(alloca.function), alloca.function.module.layout
        for start, stores in flow.stores_into(Node(alloca)).items():
            for store in stores:
                if start is not None and flow.origins(store.pointer) == {Node(alloca)}:
                    with contextlib.suppress(Unsized):
                        if start <= offset <= start + layout.store_size(store.value.type) - size:
                            insort(self._overwrites[store.block], self._order.position(store))

    def begin(self, writer: Instruction) -> None:
        pending = [(writer.block, self._order.position(writer))]
        while pending:
            block, position = pending.pop()
            span = (block, bisect_right(self._overwrites[block], position))
            if span not in self._starts and span[1] == len(self._overwrites[block]):
                pending += [(successor, -1) for successor in block.successors]
            self._starts[span] = min(position, self._starts.get(span, position))

    def covers(self, reader: Instruction) -> bool:
        """Whether one of the writes may still be there when this runs."""
        position = self._order.position(reader)
        span = (reader.block, bisect_right(self._overwrites[reader.block], position))
        return self._starts.get(span, position) < position
