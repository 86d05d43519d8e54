"""The static strides of a memref, as MLIR's own output spells them.

An address alone does not tell a column-major layout from a transposed use of a row-major one. But
MLIR adds up `index * stride` axis by axis, so the order of the terms does, until an optimiser runs.
"""

from __future__ import annotations

from collections.abc import Iterator

from irlink.analysis.constants import signed
from irlink.ir import Argument, Constant, Instruction, Value
from irlink.linker.resolution.bodies import Bodies

from .descriptors import rank_of

_ALIGNED_FIELD = (1,)


def _is_stride_arithmetic(value: Value, opcode: str) -> bool:
    return isinstance(value, Instruction) and value.opcode == opcode and "nuw" in value.flags


def _strides(index: Value, rank: int) -> dict[int, int]:
    """By axis, of one access. Constant indices have been folded, and then say nothing."""
    terms = [index]
    while len(terms) < rank:
        if not (isinstance(terms[0], Instruction) and _is_stride_arithmetic(terms[0], "add")):
            return {}
        terms[:1] = terms[0].operands
    strides = {}
    for axis, term in enumerate(terms):
        if isinstance(term, Constant):
            return {}
        if not (isinstance(term, Instruction) and _is_stride_arithmetic(term, "mul")):
            strides[axis] = 1
        elif stride := signed(term.operands[1]):
            strides[axis] = stride
    return strides


def _unpacked(aligned: Argument, rank: int) -> Iterator[Instruction]:
    """The pointer as it is taken out of its own descriptor, and not out of a view's."""
    packed = [user for user in aligned.users if user.opcode == "insertvalue"]
    if len(packed) != 1 or rank_of(packed[0].type) != rank:
        return
    (descriptor,) = packed
    for _ in range(1 + 2 * rank):  # the offset, the sizes and the strides
        if [user.opcode for user in descriptor.users] != ["insertvalue"]:
            return
        (descriptor,) = descriptor.users
    for user in descriptor.users:
        if user.opcode == "extractvalue" and tuple(user.indices) == _ALIGNED_FIELD:
            yield user


def stated_strides(bodies: Bodies, aligned: Argument, rank: int) -> dict[int, int]:
    """In items, by axis: those that show in the function, or in one that it hands the memref to."""
    strides: dict[int, int] = {}
    seen, pending = {aligned}, [aligned] if rank > 1 else []
    while pending:
        for pointer in _unpacked(pending.pop(), rank):
            for user in pointer.users:
                if user.opcode == "getelementptr" and len(user.operands) == 2:
                    strides |= _strides(user.operands[1], rank)
                elif user.is_call and (callee := bodies.called_by(user)):
                    pairs = zip(user.arguments, callee.arguments, strict=False)
                    given = {parameter for value, parameter in pairs if value is pointer}
                    pending += given - seen
                    seen |= given
    return strides
