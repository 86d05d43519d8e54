"""Drops instructions, their operands and their trimmings."""

from __future__ import annotations

from collections.abc import Sequence

from irlink.ir import Block, Constant, Function, Instruction, Type, Value
from irlink.ir.syntax.attributes import NO_ATTRIBUTES
from irlink.ir.syntax.cursor import split_commas
from irlink.ir.syntax.headers import Parameter

_WITHOUT_ZERO = ("label", "metadata", "token", "x86_amx")


def zero(function: Function, type_: Type) -> Constant:
    """Not poison, which would let an optimiser delete what is of interest."""
    if str(type_) == "token":
        return Constant(type_, "none")
    return Constant.zero(function.module.spelled_out(type_))


def forget(instruction: Instruction) -> None:
    """Give its users a zero."""
    if instruction.has_result and instruction.users:
        instruction.replace_all_uses_with(zero(instruction.function, instruction.type))


def removable(function: Function) -> list[Instruction]:
    """From the last to the first, so that users go before what they use."""
    instructions = (i for i in reversed(function.instructions()) if not i.is_terminator)
    return [i for i in instructions if i is not i.block.pad or not i.block.predecessors]


def drop_instructions(function: Function, instructions: Sequence[Instruction]) -> None:
    for instruction in instructions:
        forget(instruction)
        instruction.remove()


def _alike_operand(instruction: Instruction) -> Value | None:
    if instruction.opcode == "phi" or not instruction.has_result:
        return None
    operands = instruction.arguments if instruction.is_call else instruction.operands
    variables = (operand for operand in operands if not isinstance(operand, Constant))
    return next((v for v in variables if v.type == instruction.type and v is not instruction), None)


def passable(function: Function) -> list[Instruction]:
    return [instruction for instruction in removable(function) if _alike_operand(instruction)]


def pass_over(function: Function, instructions: Sequence[Instruction]) -> None:
    """The users of each take one of its operands instead."""
    for instruction in instructions:
        if operand := _alike_operand(instruction):
            instruction.replace_all_uses_with(operand)
            instruction.remove()


def used(function: Function) -> list[Instruction]:
    results = (instruction for instruction in removable(function) if instruction.has_result)
    return [result for result in results if result.users and str(result.type) not in _WITHOUT_ZERO]


def make_arguments(function: Function, instructions: Sequence[Instruction]) -> None:
    """An optimiser can fold a zero, but not an argument. Only where no call would need it."""
    if function.module.users(function.name):
        return
    function.name_values()
    for instruction in instructions:
        if instruction.users:
            added = Parameter(instruction.type, value=function.fresh_local("input"))
            function.update(parameters=(*function.header.parameters, added))
            instruction.replace_all_uses_with(function.arguments[-1])
        instruction.remove()


def variable_operands(function: Function) -> list[tuple[Instruction, int]]:
    """Those that name a local or a global, which may go once nothing does."""
    return [
        (instruction, place)
        for instruction in function.instructions()
        if not instruction.is_debug
        for place, operand in enumerate(instruction.operands)
        if not isinstance(operand, Block) and str(operand.type) not in _WITHOUT_ZERO
        if not isinstance(operand, Constant) or "@" in operand.text
    ]


def zero_operands(function: Function, places: Sequence[tuple[Instruction, int]]) -> None:
    for instruction, place in places:
        instruction.operands[place] = zero(function, instruction.operands[place].type)


def attachments(function: Function) -> list[tuple[Instruction, str]]:
    """By kind, since a kind such as `!dbg` or `!noalias` is often needed by all or by none."""
    found = [(i, kind) for i in function.instructions() for kind, _ in i.metadata]
    return sorted(found, key=lambda attachment: attachment[1])


def drop_attachments(function: Function, attached: Sequence[tuple[Instruction, str]]) -> None:
    for instruction, kind in attached:
        first, *rest = split_commas(instruction.text)
        kept = (piece for piece in rest if piece.split(maxsplit=1)[0] != kind)
        instruction.text = ", ".join([first, *kept])


def _trim(instruction: Instruction) -> str:
    if not instruction.is_call:
        return instruction.text
    call = instruction.call
    arguments = tuple(argument._replace(attributes=NO_ATTRIBUTES) for argument in call.arguments)
    plain = call._replace(
        arguments=arguments,
        tail="",
        attributes=NO_ATTRIBUTES,
        result_attributes=NO_ATTRIBUTES,
        bundles="",
    )
    return instruction.text if plain == call else str(plain)


def trimmed(function: Function) -> list[Instruction]:
    """Those with flags or attributes."""
    instructions = (i for i in function.instructions() if not i.is_debug)
    return [i for i in instructions if i.flags - {"atomic"} or _trim(i) != i.text]


def drop_trimmings(function: Function, instructions: Sequence[Instruction]) -> None:
    for instruction in instructions:
        instruction.text = _trim(instruction)
        instruction.flags &= {"atomic"}
