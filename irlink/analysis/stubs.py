"""Knows the stubs of CUDA-Q's `insert-trap`, which have no mark, by their bodies."""

from __future__ import annotations

from irlink.ir import Constant, Function, Instruction, marks

from .calls import callee_name


def _is_idle(instruction: Instruction) -> bool:
    if instruction.opcode == "load":
        return str(instruction.pointer) == "null"
    return instruction.opcode in ("ret", "unreachable")


def is_unmarked_stub(function: Function) -> bool:
    """Whether it is `weak_odr`, and does nothing but trap as unreachable code does."""
    if function.linkage != "weak_odr" or function.attributes.has(marks.STUB):
        return False
    trap, *rest = function.instructions()
    if not trap.is_call or callee_name(trap) != marks.TRAP_FUNCTION:
        return False
    codes = [code.value for code in trap.arguments if isinstance(code, Constant)]
    return codes == [marks.UNREACHABLE_CODE] and all(map(_is_idle, rest))
