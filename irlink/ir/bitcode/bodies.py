"""Finds the inline assembly and the addresses of blocks in function bodies.

Both are constants, and a body lists its constants first. So no instruction need be read.
"""

from __future__ import annotations

from collections.abc import Iterator
from struct import unpack_from

from .bitstream import NESTED, Block, Record, Unreadable
from .tables import BLOCK_ADDRESS, CONSTANTS, INLINE_ASSEMBLY

BODY = 12
_WANTED = (BLOCK_ADDRESS, INLINE_ASSEMBLY)
_SKIPPED = frozenset(range(64)) - set(_WANTED)
# How a record with one of those codes starts, the last bit first: LLVM abbreviates neither.
_OPENINGS = [f"{code:06b}0011" for code in _WANTED]


def _may_have_wanted(constants: bytes) -> bool:
    bits = f"{int.from_bytes(constants, 'little'):0{len(constants) * 8}b}"
    return any(opening in bits for opening in _OPENINGS)


def _constants_of(body: Block) -> Block | None:
    records = body.records()
    next(records)  # the number of basic blocks
    has_constants = next(records)[0] == NESTED and body.nested.kind == CONSTANTS
    return body.nested if has_constants else None


def special_constants(module: Block, first: Block, count: int) -> Iterator[list[Record]]:
    """For each of `count` bodies, which follow one another from `first` on.

    Bodies mostly start alike, so each start and each block of constants is decoded only once.
    """
    data, body_header = module.data, b""
    starts: dict[bytes, int] = {}  # the offset of the constants; 0 if there are none
    found: dict[bytes, list[Record]] = {b"": []}
    start, end = first.start >> 3, first.end >> 3
    for index in range(count):
        if index:
            if data[end : end + 4] != body_header:
                module.position = end * 8
                if next(module.records())[0] != NESTED or module.nested.kind != BODY:
                    raise Unreadable("something stands between its functions")
                body_header = data[end : end + 4]
            start = end + 8
            end = start + 4 * unpack_from("<I", data, end + 4)[0]
        if (offset := starts.get(opening := data[start : start + 8])) is None:
            block = _constants_of(first.moved_to(start, end))
            offset = starts[opening] = (block.start >> 3) - start if block else 0
        size = 4 * unpack_from("<I", data, start + offset - 4)[0] if offset else 0
        contents = data[start + offset : start + offset + size]
        if contents not in found:
            found[contents] = []
            if _may_have_wanted(contents) and (block := _constants_of(first.moved_to(start, end))):
                records = block.records(_SKIPPED)
                found[contents] = [record for record in records if record[0] in _WANTED]
        yield found[contents]
