"""The top level of a bitcode file: its modules, and the string table that each uses."""

from __future__ import annotations

from collections.abc import Iterator

MAGIC, WRAPPER_MAGIC = MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
MODULE, IDENTIFICATION, STRING_TABLE = 8, 13, 23
_ENTER_BLOCK = 1


def _word(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 4], "little")


def unwrapped(data: bytes) -> bytes:
    """Without the header that Apple's targets put before the bitstream."""
    if not data.startswith(WRAPPER_MAGIC):
        return data
    start = _word(data, 8)
    return data[start : start + _word(data, 12)]


def top_blocks(data: bytes, start: int = 0) -> Iterator[tuple[int, int, int]]:
    """The kind, start and end of each block after the magic number at `start`.

    A block's first word has its kind, and its second its length. The last may end past the data.
    """
    position = start + len(MAGIC)
    while position < len(data) and data[position] & 0b11 == _ENTER_BLOCK:
        end = position + 8 + 4 * _word(data, position + 4)
        yield _word(data, position) >> 2 & 0xFF, position, end
        position = end


def single_modules(data: bytes) -> list[bytes]:
    """A file for each module of this one. A damaged file stays whole, for LLVM to judge."""
    stream = unwrapped(data)
    blocks = list(top_blocks(stream))
    count = sum(kind == MODULE for kind, _, _ in blocks)
    if count < 2 or not stream.startswith(MAGIC) or blocks[-1][2] > len(stream):
        return [data]
    files: list[bytes] = []
    waiting: list[bytes] = []  # a string table serves the modules before it
    identification = b""
    for kind, start, end in blocks:
        if kind == IDENTIFICATION:
            identification = stream[start:end]
        elif kind == MODULE:
            waiting.append(MAGIC + identification + stream[start:end])
            identification = b""
        elif kind == STRING_TABLE:
            files += (module + stream[start:end] for module in waiting)
            waiting = []
    return files + waiting
