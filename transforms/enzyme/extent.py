"""Which blocks a region covers.

Blocks are first cut after `begin` and before `end`. The region's *interior* is then all that
control can reach from the one without entering the other. Paths that never come back, to `abort`
say, may share their blocks with the caller.
"""

from __future__ import annotations

from irlink.analysis.graphs import closure
from irlink.ir import Block, Builder, Instruction
from irlink.ir.cloning import copy_blocks, replace_values
from irlink.ir.control_flow import forget_unwinding, reachable

from .queries import instructions_in
from .region import BEGIN, END, Region, is_marker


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


def _shared(blocks: list[Block]) -> list[Block]:
    """Those of the interior that the caller reaches by a way of its own too."""
    inside = set(blocks)
    entered = (block for block in blocks[1:] if not inside.issuperset(block.predecessors))
    shared = set(closure(entered, lambda block: filter(inside.__contains__, block.successors)))
    return [block for block in blocks if block in shared]


def _check(region: Region, blocks: list[Block], shared: list[Block]) -> None:
    if ways := _ways_out(region, blocks):
        raise region.broken("control can get here without passing the region's end", ways[0])
    (last,) = region.end.block.predecessors
    if last in shared:
        raise region.broken("this end marker can run twice for one begin", region.end)
    for marker in instructions_in(blocks):
        if is_marker(marker, BEGIN, END):
            raise region.broken("this marker's region overlaps another", marker)
    if last not in blocks:
        raise region.broken("this end marker does not come after its begin", region.end)


def detach(region: Region) -> list[Block]:
    """Lead the caller around the interior, and give the blocks that it no longer reaches.

    They stay in the caller for now, and end in a `ret`. What both sides need is copied.
    """
    _ignore_outer_handlers(region)
    blocks, tail = interior(region), region.end.block
    shared = _shared(blocks)
    _check(region, blocks, shared)
    result = f"{region.result.type} {region.result}" if region.result else "void"
    way_out = tail.predecessors[0].terminator
    Builder.before(way_out).emit(f"ret {result}", None)
    way_out.remove()
    region.begin.block.terminator.operands[0] = tail
    if not shared:
        return blocks

    kept = set(shared)
    own = [block for block in blocks if block not in kept]
    copies = copy_blocks(shared, after=own[-1], values={})
    replace_values([block.terminator for block in own], copies)
    copied = [copy for copy in copies.values() if isinstance(copy, Block)]
    for block in (*shared, *copied):
        sources = set(block.predecessors)
        for phi in block.phis:
            phi.incoming = [pair for pair in phi.incoming if pair[1] in sources]
    return own + copied
