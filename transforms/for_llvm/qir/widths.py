"""Spells narrow integer arithmetic so that it is right in a simulator that ignores widths.

qdk's keeps every integer in 64 bits, and reads a type's width only for `sext`. It does not wrap,
and takes `i32 -1` for 4294967295. Here each narrow value is kept extended with zeros, as its
constants are. To LLVM every edit is an identity, which an optimiser undoes.
"""

from __future__ import annotations

from irlink.analysis.constants import signed
from irlink.ir import Builder, Constant, Function, Instruction, Integer, Value

_WORD = Integer(64)
_WRAPPING = ("add", "sub", "mul", "shl", "trunc", "sext", "fptosi")
_SIGNED = ("sdiv", "srem", "ashr")


def _is_narrow(value: Value) -> bool:
    return isinstance(value.type, Integer) and value.type.bits < _WORD.bits


def _extended(b: Builder, value: Value) -> Value:
    number = signed(value)
    return b.sext(value, _WORD) if number is None else Constant.integer(number, _WORD)


def _replace(old: Instruction, new: Value) -> None:
    old.replace_all_uses_with(new)
    old.remove()


def _compare_unsigned(comparison: Instruction) -> None:
    """Flipping the sign bits keeps the order, and asks the hardware for no wider type."""
    b, type_ = Builder.before(comparison), comparison.operands[0].type
    assert isinstance(type_, Integer)
    sign = 1 << type_.bits - 1
    left, right = (
        b.xor(operand, -sign) if (number := signed(operand)) is None
        else Constant.integer(number + sign, type_)
        for operand in comparison.operands
    )  # fmt: skip
    _replace(comparison, b.icmp(f"u{comparison.predicate[1:]}", left, right))


def _make_signs_explicit(instruction: Instruction) -> None:
    opcode, b = instruction.opcode, Builder.before(instruction)
    if opcode == "icmp":
        if instruction.predicate.startswith("s"):
            _compare_unsigned(instruction)
    elif opcode == "sitofp":
        _replace(
            instruction, b.cast(opcode, _extended(b, instruction.operands[0]), instruction.type)
        )
    elif opcode in _SIGNED:
        left, right = (_extended(b, operand) for operand in instruction.operands)
        _replace(instruction, b.trunc(getattr(b, opcode)(left, right), instruction.type))
    elif len(instruction.operands) == 2 and instruction.element_type:
        base, index = instruction.operands
        if (number := signed(index)) is None or number < 0:
            _replace(
                instruction, b.getelementptr(instruction.element_type, base, _extended(b, index))
            )


def _may_overflow(instruction: Instruction) -> bool:
    is_wrapping = instruction.opcode in _WRAPPING and "nuw" not in instruction.flags
    return is_wrapping and _is_narrow(instruction)


def _ignores_high_bits(user: Instruction) -> bool:
    return user.opcode in ("add", "sub", "mul", "trunc") and _may_overflow(user)


def make_explicit(function: Function) -> None:
    for instruction in function.instructions("icmp", "sitofp", "getelementptr", *_SIGNED):
        if _is_narrow(instruction.operands[-1]):
            _make_signs_explicit(instruction)
    for result in filter(_may_overflow, function.instructions(*_WRAPPING)):
        users = [user for user in result.users if not user.is_debug]
        if not all(map(_ignores_high_bits, users)):
            masked = Builder.after(result).and_(result, -1)
            result.replace_all_uses_with(masked)
            masked.operands[0] = result
