"""Walking and cutting a function's control-flow graph. Every block must have a name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from irlink.ir.syntax.cursor import Cursor, starts_type

from . import values
from .block import Block
from .entities import Function
from .instruction import Instruction


def blocks_by_label(function: Function) -> dict[str, Block]:
    return {values.canonical(block.label): block for block in function.blocks}


def reachable(start: Block, avoiding: Container[Block] = ()) -> list[Block]:
    """`start`, then in the function's order the blocks that it leads to without entering some."""
    by_label = blocks_by_label(start.function)
    found, pending = {start}, [start]
    while pending:
        for label in pending.pop().successor_labels:
            if (block := by_label[label]) not in found and block not in avoiding:
                found.add(block)
                pending.append(block)
    return [start, *(b for b in start.function.blocks if b in found and b is not start)]


def _move(instructions: list[Instruction], source: Block, target: Block) -> None:
    """Move the end of `source` to the end of `target`, from where control now leaves."""
    for instruction in instructions:
        instruction.block = target
    target.instructions += instructions
    del source.instructions[-len(instructions) :]
    by_label = blocks_by_label(target.function)
    for label in set(target.successor_labels):
        for each in by_label[label].instructions:
            if each.opcode == "phi":
                values.replace_uses(each, {values.canonical(source.label): target.label})


def split_block(block: Block, index: int, label: str) -> Block:
    """Move the instructions from `index` on to a new block, and branch to it."""
    rest = Block(block.function, label, "\n\n")
    block.function.blocks.insert(block.function.blocks.index(block) + 1, rest)
    _move(block.instructions[index:], block, rest)
    block.append(f"br label {label}")
    return rest


def join_blocks(first: Block, second: Block) -> None:
    """Undo a split: `first` ends in the only branch to `second`, which has no `phi`."""
    first.terminator.remove()
    _move(second.instructions[:], second, first)
    first.function.blocks.remove(second)


def _keep_incoming(phi: Instruction, predecessors: Container[str]) -> None:
    cursor = Cursor(phi.text, len(phi.result))
    while not starts_type(cursor.token):
        cursor.next()
    cursor.type()
    lead, pairs, kept, end = phi.text[: cursor.start], 0, [], cursor.start
    while cursor.token == "[":
        start = cursor.start
        cursor.next()
        cursor.value()
        cursor.expect(",")
        is_kept = values.canonical(cursor.next()) in predecessors
        cursor.expect("]")
        pairs, end = pairs + 1, cursor.consumed
        kept += [cursor.since(start)] * is_kept
        cursor.accept(",")
    if len(kept) < pairs:
        phi.text = lead + ", ".join(kept) + phi.text[end:]


def remove_unreachable_blocks(function: Function) -> None:
    """Also takes from each `phi` the edges that are gone."""
    function.blocks[:] = reachable(function.blocks[0])
    predecessors = defaultdict(set)
    for block in function.blocks:
        for label in block.successor_labels:
            predecessors[label].add(values.canonical(block.label))
    for phi in function.instructions("phi"):
        _keep_incoming(phi, predecessors[values.canonical(phi.block.label)])


def forget_unwinding(invoke: Instruction) -> None:
    """Turn an `invoke` into a `call` and a branch. Remove the unreachable blocks afterwards."""
    normal = invoke.block.successor_labels[0]
    call = invoke.call
    location = invoke.attachment("!dbg")
    metadata = f", !dbg {location}" if location else ""
    invoke.call = call._replace(opcode="call", successors="", metadata=metadata)
    invoke.insert_after(f"br label {normal}")


def prepare_for_edits(function: Function) -> None:
    """Name every value and block, and drop what edits would make false."""
    for directive in function.instructions("uselistorder"):
        directive.remove()
    values.name_values(function)
    for block in function.blocks:
        if block.instructions[0].leading.lstrip().startswith("; preds = "):
            block.instructions[0].leading = "\n  "
