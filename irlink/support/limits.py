"""Bounds on input, far above real use. Past them irlink refuses, before it spends the memory."""

INPUT_BYTES = 512 * 2**20
NESTING_DEPTH = 256
ARCHIVE_MEMBERS = 100_000


def seconds_to_read(size: int) -> float:
    """The CPU time that LLVM may take over this much bitcode. Damage can make it loop."""
    return 20 + size / 100_000
