"""Where a function has memrefs. MLIR passes one of rank r as 3 + 2r parameters: the allocated and
the aligned pointer, an offset, r sizes and r strides. It returns one as a struct of the same."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from irlink.ir import Array, Function, Integer, Pointer, Struct, Type
from irlink.ir.data_layout import Path

_INDEX = Integer(64)


class Descriptor(NamedTuple):
    """Its properties are the indices of parameters."""

    first: int
    rank: int

    @property
    def aligned(self) -> int:
        return self.first + 1

    @property
    def offset(self) -> int:
        return self.first + 2

    @property
    def sizes(self) -> range:
        return range(self.first + 3, self.first + 3 + self.rank)

    @property
    def strides(self) -> range:
        return range(self.sizes.stop, self.sizes.stop + self.rank)

    @property
    def end(self) -> int:
        return self.strides.stop


def rank_of(type_: Type) -> int | None:
    """None unless this is the struct of a descriptor."""
    match type_:
        case Struct((Pointer(), Pointer(), Integer(64))):
            return 0
        case Struct((Pointer(), Pointer(), Integer(64), Array(rank, Integer(64)), strides)):
            return rank if strides == Array(rank, _INDEX) else None
    return None


def memref_paths(result: Type) -> list[Path]:
    """Several results are the fields of one struct."""
    if rank_of(result) is not None:
        return [()]
    fields = result.fields if isinstance(result, Struct) else ()
    return [(index,) for index, field in enumerate(fields) if rank_of(field) is not None]


def has_ranked_memref(result: Type) -> bool:
    """One of the rank 0 does not count: any language may return two pointers and a number."""
    return any(map(rank_of, (result, *(result.fields if isinstance(result, Struct) else ()))))


def highest_rank(types: Sequence[Type], first: int) -> int | None:
    """That which the types allow for a descriptor here, which a scalar `index` may follow."""
    pointers = types[first : first + 2]
    indices = len(list(takewhile(lambda type_: type_ == _INDEX, types[first + 2 :])))
    is_possible = indices and all(isinstance(each, Pointer) for each in pointers)
    return (indices - 1) // 2 if is_possible else None


def stated_ranks(function: Function, types: Sequence[Type]) -> dict[int, int]:
    """By first parameter. MLIR's own output packs each descriptor again, but an optimiser does not
    keep that, and then the array that is given decides."""
    ranks: dict[int, int] = {}
    for argument in function.arguments:
        for user in argument.users if highest_rank(types, argument.index) is not None else ():
            is_first = user.opcode == "insertvalue" and tuple(user.indices) == (0,)
            rank = rank_of(user.type) if is_first else None
            if rank is not None and rank <= (highest_rank(types, argument.index) or 0):
                ranks[argument.index] = max(rank, ranks.get(argument.index, 0))
    return ranks
