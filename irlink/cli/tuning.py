"""Memory settings for a process that runs one command and ends, and so need not tidy up."""

from __future__ import annotations

import gc

_LARGE_BLOCK_BYTES = 30_000_000
_never_freed: list[object] = []


def tune_memory() -> None:
    gc.set_threshold(1_000_000, 50, 100)
    # Once glibc has freed a block this large it recycles smaller ones, and asks for fewer pages.
    bytes(_LARGE_BLOCK_BYTES)


def collect_garbage() -> None:
    """For a command that makes and drops modules for as long as it runs."""
    gc.set_threshold(20_000, 5, 5)


def keep_until_exit(value: object) -> None:
    """Freeing a link would take a hundredth of its time."""
    _never_freed.append(value)
