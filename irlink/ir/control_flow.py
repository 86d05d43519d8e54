"""Walking and cutting a function's control-flow graph. Every edit keeps the phis right."""

from __future__ import annotations

import re
from collections.abc import Collection, Container
from typing import TYPE_CHECKING

from .instruction import INDENT, Instruction

if TYPE_CHECKING:
    from .block import Block
    from .entities import Function

PREDECESSORS_COMMENT = re.compile(r"[ \t]*; preds = [^\r\n]*")


def reachable(start: Block, avoiding: Container[Block] = ()) -> list[Block]:
    """`start`, then in the function's order the blocks that it leads to without entering some."""
    found, pending = {start}, [start]
    while pending:
        for block in pending.pop().successors:
            if block not in found and block not in avoiding:
                found.add(block)
                pending.append(block)
    return [start, *(b for b in start.function.blocks if b in found and b is not start)]


def drop_predecessors_comment(block: Block) -> None:
    """LLVM prints one after each label, and it would be false once the edges have changed."""
    if block.instructions:
        first = block.instructions[0]
        first.leading = PREDECESSORS_COMMENT.sub("", first.leading) or INDENT


def _change_source(target: Block, old: Block, new: Block) -> None:
    """The edges from `old` to `target` now come from `new`."""
    for phi in target.phis:
        target.function.body.replace_in(phi, old, str(new))
    drop_predecessors_comment(target)


def _move_tail(source: Block, index: int, target: Block) -> None:
    """Move the end of `source` to the end of `target`, from where control now leaves."""
    moved = [source.take_out(place) for place in range(len(source.instructions) - 1, index - 1, -1)]
    for instruction in reversed(moved):
        target.put_in(len(target.instructions), instruction)
    if moved[0].is_terminator:
        for successor in dict.fromkeys(target.successors):
            _change_source(successor, source, target)


def split_before(block: Block, instruction: Instruction, name: str) -> Block:
    if instruction.opcode == "phi" or instruction is block.pad:
        raise instruction._refusal(f"a '{instruction.opcode}' must stay at the top of its block")
    rest = block.function.add_block(name or "split", after=block)
    _move_tail(block, block.index(instruction), rest)
    block.insert(len(block.instructions), f"br label {rest}", beside=instruction)
    return rest


def join_blocks(first: Block, second: Block) -> None:
    """Undo a split: `first` ends in the only branch to `second`."""
    for phi in second.phis:
        phi.replace_all_uses_with(phi.incoming[0][0])
        phi.remove()
    first.terminator.remove()
    _move_tail(second, 0, first)
    second.remove()


def split_edge(source: Block, target: Block, name: str) -> Block:
    body = source.function.body
    ready = body.spare_pads.pop((source, target), None)
    if ready is not None and body.has_edge(source, ready):
        return ready
    terminator, pad = source.terminator, target.pad
    if not body.has_edge(source, target):
        raise terminator._refusal(f"there is no edge from {source!r} to {target!r}")
    if pad is not None:
        _give_each_source_a_pad(target, pad, name)
        return body.spare_pads.pop((source, target))
    if terminator.opcode == "indirectbr":
        return _split_indirect_edge(source, target, name)
    return _put_block_between(source, target, name)


def _put_block_between(source: Block, target: Block, name: str) -> Block:
    """Several edges from `source` to `target`, as a `switch` may have, share the new block."""
    terminator = source.terminator
    between = target.function.add_block(name or "edge", after=source)
    between.insert(0, f"br label {target}", beside=terminator)
    if terminator.times_named(target) > 1:
        for phi in target.phis:
            incoming = phi.incoming
            places = [place for place, (_, block) in enumerate(incoming) if block is source]
            repeats = set(places[1:])
            phi.incoming = [pair for place, pair in enumerate(incoming) if place not in repeats]
    _change_source(target, source, between)
    source.function.body.replace_in(terminator, target, str(between))
    return between


def _give_each_source_a_pad(target: Block, pad: Instruction, name: str) -> None:
    """A pad can be entered only by unwinding, so all its edges must be split if one is.

    The blocks that were not asked for are kept for when they are.
    """
    if pad.opcode != "landingpad":
        raise pad._refusal(f"no block can go on an edge to a '{pad.opcode}'")
    function, text = target.function, pad.text[pad._start :]
    entries = []
    for source in dict.fromkeys(target.predecessors):
        between = _put_block_between(source, target, name)
        copy = between.insert(0, f"{function.fresh_local('pad')} = {text}")
        entries.append(f"[ {copy}, {between} ]")
        function.body.spare_pads[source, target] = between
    phi = f"{function.fresh_local()} = phi {pad.type} {', '.join(entries)}"
    pad.replace_all_uses_with(target.insert(len(target.phis), phi))
    pad.remove()


def _split_indirect_edge(source: Block, target: Block, name: str) -> Block:
    """An `indirectbr` jumps to an address, so the new block takes the address over."""
    jumps = {block for block in target.predecessors if block.terminator.opcode == "indirectbr"}
    if jumps != {source}:
        raise source.terminator._refusal(
            f"this edge can't be split, since another 'indirectbr' leads to {target!r} too"
        )
    function = source.function
    function.body.name_addressed_blocks()
    between = _put_block_between(source, target, name)
    function.module.rename_block_address(function, str(target), str(between))
    return between


def remove_blocks(function: Function, blocks: Collection[Block]) -> None:
    doomed = set(blocks)
    ended = (b for b in blocks if any(instruction.is_terminator for instruction in b.instructions))
    for target in {successor for block in ended for successor in block.successors} - doomed:
        _forget_sources(target, doomed)
    for block in blocks:
        block._check_present()
        while block.instructions:
            block.take_out(len(block.instructions) - 1)
        with function.body.removing(block):
            list.__delitem__(function.blocks, function.body.index(block))


def _forget_sources(target: Block, sources: Container[Block]) -> None:
    for phi in target.phis:
        phi.incoming = [pair for pair in phi.incoming if pair[1] not in sources]
    drop_predecessors_comment(target)


def forget_unwinding(invoke: Instruction) -> None:
    """Turn an `invoke` into a `call` and a branch. Its landing pad may become unreachable."""
    normal, unwinding = invoke.block.successors
    _forget_sources(unwinding, [invoke.block])
    location = invoke.attachment("!dbg")
    metadata = f", !dbg {location}" if location else ""
    invoke.call = invoke.call._replace(opcode="call", successors="", metadata=metadata)
    invoke.insert_after(f"br label {normal}")
