"""Edits through the model's public methods, each of which keeps a program's meaning.

Each is given any instruction, and does nothing where it does not apply.
"""

from __future__ import annotations

from collections.abc import Callable

from irlink.ir import Builder, Constant, Instruction, Integer, Pointer, Primitive

_COMMUTATIVE = ("add", "mul", "and", "or", "xor")
_BINARY = (*_COMMUTATIVE, "sub", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr")
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def _is_scalar(instruction: Instruction) -> bool:
    if not instruction.has_result:
        return False
    type_ = instruction.type
    return isinstance(type_, (Integer, Pointer)) or type_ == Primitive("double")


def _precedes_its_return(instruction: Instruction) -> bool:
    """Nothing may come between a `musttail` call and its `ret`."""
    return instruction.is_call and "musttail" in instruction.text


def _spill(instruction: Instruction) -> None:
    if _is_scalar(instruction) and not _precedes_its_return(instruction):
        builder = Builder.after(instruction)
        slot = builder.alloca(instruction.type)
        store = builder.store(instruction, slot)
        instruction.replace_all_uses_with(builder.load(instruction.type, slot))
        store.value = instruction


def _copy(instruction: Instruction) -> None:
    if _is_scalar(instruction) and not _precedes_its_return(instruction):
        copy = Builder.after(instruction).select(
            Constant.integer(1, bits=1), instruction, instruction
        )
        instruction.replace_all_uses_with(copy)


def _swap_operands(instruction: Instruction) -> None:
    if instruction.opcode in ("icmp", "fcmp"):
        sign, relation = instruction.predicate[:-2], instruction.predicate[-2:]
        instruction.predicate = sign + _MIRRORED.get(relation, relation)
    elif instruction.opcode not in _COMMUTATIVE:
        return
    instruction.operands = list(instruction.operands)[::-1]


def _rebuild(instruction: Instruction) -> None:
    builder, opcode, operands = (
        Builder.before(instruction),
        instruction.opcode,
        instruction.operands,
    )
    if opcode in _BINARY:
        new = builder.binary(opcode, *operands, flags=instruction.flags)
    elif opcode == "getelementptr" and instruction.element_type:
        new = builder.getelementptr(instruction.element_type, *operands, flags=instruction.flags)
    elif opcode == "select":
        new = builder.select(*operands)
    elif opcode == "phi":
        new = builder.phi(instruction.type, instruction.incoming)
    else:
        return
    instruction.replace_all_uses_with(new)
    instruction.remove()


def _split_block(instruction: Instruction) -> None:
    block, previous = instruction.block, instruction.previous
    stays_first = instruction.opcode == "phi" or instruction is block.pad
    if not (stays_first or (previous and _precedes_its_return(previous))):
        block.split_before(instruction)


def _split_edges(instruction: Instruction) -> None:
    block = instruction.block
    if block.terminator and block.terminator.opcode in ("br", "switch", "invoke"):
        for successor in dict.fromkeys(block.successors):
            instruction.function.split_edge(block, successor)


def _drop_flags(instruction: Instruction) -> None:
    if instruction.opcode in (*_BINARY, "getelementptr", "icmp", "trunc", "zext"):
        instruction.flags = frozenset()


def _rename(instruction: Instruction) -> None:
    """A named value becomes a numbered one, and the other way round, so that numbers move."""
    function = instruction.function
    for value in (instruction, instruction.block) if instruction.has_result else ():
        value.name = "" if value.name else function.fresh_local("renamed")[1:]


EDITS: dict[str, Callable[[Instruction], None]] = {
    "spill": _spill,
    "copy": _copy,
    "swap operands": _swap_operands,
    "rebuild": _rebuild,
    "split block": _split_block,
    "split edges": _split_edges,
    "drop flags": _drop_flags,
    "rename": _rename,
}
