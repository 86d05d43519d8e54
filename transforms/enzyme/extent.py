"""Which blocks a region covers.

Blocks are first cut after `begin` and before `end`. The region's *interior* is then all that
control can reach from the one without entering the other. Paths that never come back, to `abort`
say, may share their blocks with the caller.
"""

from __future__ import annotations

from irlink.ir import Block, Builder, Instruction
from irlink.ir.cloning import copy_blocks, replace_values
from irlink.ir.control_flow import forget_unwinding, reachable

from .region import BEGIN, END, Region, markers


def cut(region: Region) -> None:
    """End a block at `begin`, start the next with what it hands out, and start one at `end`."""
    begin, end = region.begin, region.end
    first = begin.block.split_before(begin.block.instructions[begin.index + 1], "ad.entry")
    for user in begin.users:
        if user.opcode != "extractvalue":
            raise region.broken("only 'extractvalue' may use what a begin marker gives", user)
        user.move_before(first.instructions[0])
    end.block.split_before(end, "ad.end")


def interior(region: Region) -> list[Block]:
    return reachable(region.begin.block.successors[0], {region.end.block})


def _ways_out(region: Region, blocks: list[Block]) -> list[Instruction]:
    leaving = (b for b in blocks if b.terminator.opcode == "ret" or b is region.begin.block)
    return [block.terminator for block in leaving]


def _ignore_outer_handlers(region: Region) -> None:
    """Inlining the caller into a `try` sends the body's exceptions to a handler outside it.

    Enzyme would have dropped that edge from its own call.
    """
    for block in interior(region):
        unwinds = not block.is_removed and block.terminator.opcode == "invoke"
        if unwinds and _ways_out(region, reachable(block.successors[1], {region.end.block})):
            forget_unwinding(block.terminator)
            block.function.remove_unreachable_blocks()


def _checked_interior(region: Region) -> list[Block]:
    _ignore_outer_handlers(region)
    head, tail, blocks = region.begin.block, region.end.block, interior(region)
    if ways := _ways_out(region, blocks):
        raise region.broken("control can get here without passing the region's end", ways[0])
    if any(tail in block.successors for block in reachable(tail, {head})):
        raise region.broken("this end marker can run twice for one begin", region.end)
    inside = set(blocks)
    for marker in markers(head.function, BEGIN, END):
        if marker.block in inside:
            raise region.broken("this marker's region overlaps another", marker)
    if inside.isdisjoint(tail.predecessors):
        raise region.broken("this end marker does not come after its begin", region.end)
    return blocks


def detach(region: Region) -> list[Block]:
    """Lead the caller around the interior, and give the blocks that it no longer reaches.

    They stay in the caller for now, and end in a `ret`. What both sides need is copied.
    """
    blocks, head, tail = _checked_interior(region), region.begin.block, region.end.block
    way_out = tail.predecessors[0].terminator
    result = f"{region.result.type} {region.result}" if region.result else "void"
    Builder.before(way_out).emit(f"ret {result}", None)
    way_out.remove()
    head.terminator.operands[0] = tail

    kept = set(reachable(head.function.blocks[0]))
    own = [block for block in blocks if block not in kept]
    if shared := [block for block in blocks if block in kept]:
        copies = copy_blocks(shared, after=own[-1], values={})
        replace_values([block.terminator for block in own], copies)
        own += [copy for copy in map(copies.get, shared) if isinstance(copy, Block)]
        for block in {*shared, *own}:
            sources = set(block.predecessors)
            for phi in block.phis:
                phi.incoming = [pair for pair in phi.incoming if pair[1] in sources]
    return own
