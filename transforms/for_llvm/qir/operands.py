"""Operands that qdk's simulator refuses or misreads."""

from __future__ import annotations

from irlink.ir import Block, Builder, Constant, Function, Instruction, Value


def define_undefined(function: Function) -> None:
    """It refuses `undef` and `poison`, for which any value may stand."""
    for instruction in function.instructions():
        if not instruction.is_debug and (
            "undef" in instruction.text or "poison" in instruction.text
        ):
            for place, operand in enumerate(instruction.operands):
                if isinstance(operand, Constant) and operand.text in ("undef", "poison"):
                    instruction.operands[place] = Constant.zero(operand.type)


def separate_phis(function: Function) -> None:
    """It runs a block's phis one after another, so one that reads an earlier one needs a copy."""
    always = Constant.integer(1, 1)
    earlier: dict[Value, Block] = {}
    for phi in function.instructions("phi"):
        copies: dict[Block, Instruction] = {}
        for value, source in phi.incoming:
            if earlier.get(value) is phi.block and source not in copies:
                copies[source] = Builder.before(source.terminator).select(always, value, value)
        if copies:
            phi.incoming = [(copies.get(source, value), source) for value, source in phi.incoming]
        earlier[phi] = phi.block
