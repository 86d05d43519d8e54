"""Which blocks a region covers.

Blocks are first cut after `begin` and before `end`. The region's *interior* is then all that
control can reach from the one without entering the other. Paths that never come back, to `abort`
say, may share their blocks with the caller.
"""

from __future__ import annotations

from irlink.analysis import def_use
from irlink.ir import old_control_flow as control_flow
from irlink.ir import values
from irlink.ir.block import Block
from irlink.ir.instruction import Instruction

from . import region as enzyme_region
from .region import BEGIN, END, Region


def cut(region: Region, taken: set[str]) -> None:
    """End a block at `begin`, start the next with what it hands out, and start one at `end`."""
    begin, end = region.begin, region.end
    index = begin.block.instructions.index(begin) + 1
    first = control_flow.split_block(begin.block, index, values.fresh_local(taken, "ad.entry"))
    given = def_use.name(begin)
    for each in begin.function.instructions():
        if given in def_use.uses(each) and not def_use.is_debug(each):
            if each.opcode != "extractvalue":
                raise region.broken("only 'extractvalue' may use what a begin marker gives", each)
            each.remove()
            each.block, each.leading = first, "\n  "
            first.instructions.insert(0, each)
    index = end.block.instructions.index(end)
    control_flow.split_block(end.block, index, values.fresh_local(taken, "ad.end"))


def interior(region: Region) -> list[Block]:
    head = region.begin.block
    first = control_flow.blocks_by_label(head.function)[head.successor_labels[0]]
    return control_flow.reachable(first, {region.end.block})


def _ways_out(region: Region, blocks: list[Block]) -> list[Instruction]:
    leaving = (b for b in blocks if b.terminator.opcode == "ret" or b is region.begin.block)
    return [block.terminator for block in leaving]


def _ignore_outer_handlers(region: Region) -> None:
    """Inlining the caller into a `try` sends the body's exceptions to a handler outside it.

    Enzyme would have dropped that edge from its own call.
    """
    function = region.begin.function
    by_label = control_flow.blocks_by_label(function)
    for block in interior(region):
        if block.terminator.opcode == "invoke":
            handlers = control_flow.reachable(
                by_label[block.successor_labels[1]], {region.end.block}
            )
            if _ways_out(region, handlers):
                control_flow.forget_unwinding(block.terminator)
                control_flow.remove_unreachable_blocks(function)
                return _ignore_outer_handlers(region)


def checked_interior(region: Region) -> list[Block]:
    _ignore_outer_handlers(region)
    head, tail, blocks = region.begin.block, region.end.block, interior(region)
    if ways := _ways_out(region, blocks):
        raise region.broken("control can get here without passing the region's end", ways[0])
    after = control_flow.reachable(tail, {head})
    if any(values.canonical(tail.label) in block.successor_labels for block in after):
        raise region.broken("this end marker can run twice for one begin", region.end)
    for marker in enzyme_region.markers(head.function, BEGIN, END):
        if marker.block in blocks:
            raise region.broken("this marker's region overlaps another", marker)
    if not any(values.canonical(tail.label) in block.successor_labels for block in blocks):
        raise region.broken("this end marker does not come after its begin", region.end)
    return blocks
