"""Drops blocks and edges. Only shorter paths are made, so each value still dominates its uses."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence, Set

from irlink.ir import VOID, Block, Builder, Function, Instruction
from irlink.ir.control_flow import forget_unwinding, join_blocks, remove_blocks

from .instructions import forget, zero


def _mend_phis(function: Function) -> None:
    """Give each phi one value for each edge that its block now has."""
    for block in function.blocks:
        phis = block.phis
        sources = block.predecessors if phis else []
        for phi in phis:
            values, nothing = {b: value for value, b in phi.incoming}, zero(function, phi.type)
            if sources:
                phi.incoming = [(values.get(source, nothing), source) for source in sources]
            else:
                forget(phi)
                phi.remove()


def _leave_for(block: Block, target: Block | None) -> None:
    """End the block with a plain branch, or with a return if there is no target."""
    if block.terminator.opcode == "invoke":
        forget_unwinding(block.terminator)
    old, result = block.terminator, block.function.header.result
    builder = Builder.before(old)
    if target is None:
        builder.ret(None if result == VOID else zero(block.function, result))
    else:
        builder.br(target)
    forget(old)
    old.remove()


def _next_survivors(function: Function, doomed: Set[Block]) -> dict[Block, Block]:
    """For each block, the nearest one that stays, on a path that does not unwind."""
    nearest = {block: block for block in function.blocks if block not in doomed}
    pending = deque(nearest)
    while pending:
        block = pending.popleft()
        for source in [] if block.pad else block.predecessors:
            if source not in nearest:
                nearest[source] = nearest[block]
                pending.append(source)
    return nearest


def later_blocks(function: Function) -> list[Block]:
    return function.blocks[:0:-1]


def drop_blocks(function: Function, blocks: Sequence[Block]) -> None:
    """An edge into one of them leads on to a block that stays."""
    doomed = set(blocks)
    nearest = _next_survivors(function, doomed)
    for block in function.blocks:
        if block in doomed or doomed.isdisjoint(block.successors):
            continue
        if block.terminator.opcode == "invoke" and block.successors[1] in doomed:
            forget_unwinding(block.terminator)
        targets = [nearest[target] for target in block.successors if target in nearest]
        ways = list(dict.fromkeys(target for target in targets if not target.pad))
        if not ways or (len(ways) == 1 and block.terminator.opcode != "invoke"):
            _leave_for(block, ways[0] if ways else None)
            continue
        for target in doomed.intersection(block.successors):
            function.body.replace_in(block.terminator, target, str(nearest.get(target, ways[0])))
    for block in blocks:
        for instruction in block.instructions:
            if instruction.has_result and any(u.block not in doomed for u in instruction.users):
                forget(instruction)
    _remove(function, doomed)


def _remove(function: Function, doomed: Set[Block]) -> None:
    for block in function.blocks:
        for phi in [] if block in doomed else block.phis:
            phi.incoming = [pair for pair in phi.incoming if pair[1] not in doomed]
    remove_blocks(function, [block for block in function.blocks if block in doomed])
    _mend_phis(function)


def forks(function: Function) -> list[Block]:
    return [block for block in function.blocks if len(block.successors) > 1]


def _settle(function: Function, blocks: Sequence[Block], way: int) -> None:
    for block in blocks:
        ways = [target for target in block.successors if not target.pad]
        _leave_for(block, ways[way] if ways else None)
    _mend_phis(function)


def take_first_way(function: Function, blocks: Sequence[Block]) -> None:
    _settle(function, blocks, 0)


def take_last_way(function: Function, blocks: Sequence[Block]) -> None:
    _settle(function, blocks, -1)


def branching(function: Function) -> list[Block]:
    return [
        block for block in function.blocks if block.terminator.opcode not in ("ret", "unreachable")
    ]


def return_early(function: Function, blocks: Sequence[Block]) -> None:
    for block in blocks:
        _leave_for(block, None)
    _mend_phis(function)


def cases(function: Function) -> list[tuple[Instruction, int]]:
    """Each with the place of its value among the operands."""
    switches = function.instructions("switch")
    return [(switch, place) for switch in switches for place in range(2, len(switch.operands), 2)]


def drop_cases(function: Function, places: Sequence[tuple[Instruction, int]]) -> None:
    dropped = set(places)
    for switch in dict.fromkeys(switch for switch, _ in places):
        typed = [f"{operand.type} {operand}" for operand in switch.operands]
        kept = (place for place in range(2, len(typed), 2) if (switch, place) not in dropped)
        listed = "".join(f"\n    {typed[place]}, {typed[place + 1]}" for place in kept)
        switch.insert_before(f"switch {typed[0]}, {typed[1]} [{listed}\n  ]")
        switch.remove()
    _mend_phis(function)


def orphans(function: Function) -> list[Block]:
    """The blocks that nothing leads to, once the entry block leads nowhere."""
    entry, *others = function.blocks
    return [] if entry.successors else [b for b in others if not b.predecessors and not b.pad]


def adopt(function: Function, blocks: Sequence[Block]) -> None:
    """The entry block goes on with the first of them."""
    _leave_for(function.blocks[0], blocks[0])
    join_blocks(function.blocks[0], blocks[0])


def _sole_source(block: Block) -> Block | None:
    sources = block.predecessors
    if len(sources) != 1 or sources[0] is block:
        return None
    is_plain = sources[0].terminator.opcode == "br" and len(sources[0].successors) == 1
    return sources[0] if is_plain else None


def continuations(function: Function) -> list[Block]:
    return [block for block in function.blocks if _sole_source(block)]


def join(function: Function, blocks: Sequence[Block]) -> None:
    for block in blocks:
        if source := _sole_source(block):
            join_blocks(source, block)
