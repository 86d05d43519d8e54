"""Copies code, within a function or into another, with some of its values replaced."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from irlink.support.diagnostics import Error, error

from .debug_info import clone_debug_info
from .instruction import Instruction
from .syntax import lexer
from .syntax.cursor import Cursor
from .syntax.headers import FunctionHeader
from .syntax.spans import patched
from .value import Local, Value

if TYPE_CHECKING:
    from .block import Block
    from .entities import Function


def _respelled(instruction: Instruction, spellings: Mapping[str, str], target: Function) -> str:
    """Its text after `%x =`, with other names for some locals."""
    edits = []
    for local, start, end, is_use in instruction.local_spans():
        if local in spellings:
            edits.append((start, end, spellings[local]))
        elif target is not instruction.function:
            if is_use:
                raise instruction._refusal(f"'{target.name}' has no value to stand for '{local}'")
            edits.append((start, end, "undef"))
    return patched(instruction.text, edits)[instruction._start :]


def _spellings(values: Mapping[Value, Value], target: Function) -> dict[str, str]:
    usable = (old for old in values if not isinstance(old, Instruction) or old.has_result)
    return {str(old): target.spelling_of(values[old]) for old in usable}


def _fresh_name(local: Local, target: Function, suffix: str) -> str:
    return target.fresh_local((local.name or f"v{str(local)[1:]}") + suffix)


def _copy(
    original: Instruction, block: Block, index: int, spellings: Mapping[str, str], offset: int
) -> Instruction:
    result = f"{spellings[str(original)]} = " if original.has_result else ""
    text = result + _respelled(original, spellings, block.function)
    copy = Instruction(block, text, offset=offset)
    block.put_in(index, copy)
    return copy


def replace_values(instructions: Iterable[Instruction], values: Mapping[Value, Value]) -> None:
    """Replace some locals in just these instructions, which may be debug info."""
    spellings: dict[str, str] = {}
    for instruction in instructions if values else ():
        function = instruction.function
        spellings = spellings or _spellings(values, function)
        operation = _respelled(instruction, spellings, function)
        instruction.text = instruction.text[: instruction._start] + operation


def copy_instructions(originals: Iterable[Instruction], before: Instruction) -> dict[Value, Value]:
    """Compute values again elsewhere in their function. Each must come after those that it uses."""
    copies: dict[Value, Value] = {}
    spellings: dict[str, str] = {}
    for original in originals:
        spellings[str(original)] = _fresh_name(original, before.function, "")
        copies[original] = _copy(original, before.block, before.index, spellings, original.offset)
    return copies


def copy_blocks(
    blocks: Sequence[Block], after: Block, values: Mapping[Value, Value], suffix: str = ""
) -> dict[Value, Value]:
    """Put copies after a block, and give `values` with the copy of each block and instruction.

    A key of `values` is replaced, and not copied. In another function, every local that the blocks
    use but don't define must be one; debug info forgets the others.
    """
    target, copies = after.function, dict(values)
    spellings = _spellings(values, target)
    work = []
    for block in blocks:
        after = target.add_block((block.name or f"v{str(block)[1:]}") + suffix, after)
        copies[block], spellings[str(block)] = after, str(after)
        for original in block.instructions:
            if original not in values and original.opcode != "uselistorder":
                work.append((original, after))
                if original.has_result:
                    spellings[str(original)] = _fresh_name(original, target, suffix)
    for original, block in work:
        offset = original.offset if original.function is target else block.offset
        copies[original] = _copy(original, block, len(block.instructions), spellings, offset)
    return copies


def clone_function(function: Function, name: str) -> Function:
    module, text = function.module, function.text
    if not function.is_definition:
        raise Error(error(f"'{function.name}' is only declared", function.location))
    if module.addressed_labels(function):
        message = f"'{function.name}' can't be cloned, since the address of a block in it is taken"
        raise Error(error(message, function.location, "the copy would jump into the original"))
    is_unnamed = function.name.startswith(lexer.UNNAMED)
    name = module.fresh_name(name or ("function" if is_unnamed else function.name))
    header = FunctionHeader.read(cursor := Cursor(text))  # with its arguments' printed numbers
    header = header._replace(
        name=name, binding=header.binding.with_linkage("internal"), comdat=None
    )
    clone = module.add_function(f"{header} {text[cursor.start :]}", after=function)
    clone_debug_info(clone)
    return clone
