"""Calls a dispatch handler so that any access outside its slots is a crash."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable

_FILLING = 0xEE


class GuardedSlots:
    """Two slots, each of which touches a page that can be neither read nor written."""

    def __init__(self, handler: Callable[..., object]) -> None:
        self._handler = handler
        self._memory = mmap.mmap(-1, 5 * mmap.PAGESIZE)
        self._start = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        for guard in (0, 2, 4):
            address = ctypes.c_void_p(self._start + guard * mmap.PAGESIZE)
            if ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0):
                raise OSError("cannot protect a page")

    def slots_after(
        self, slot: bytes, at_end: bool, is_shared: bool = False
    ) -> tuple[bytes, bytes]:
        """The request's slot and the response's, which may be the same memory."""
        offset = mmap.PAGESIZE - len(slot) if at_end else 0
        pages = (1, 1) if is_shared else (1, 3)
        rx, tx = (self._start + page * mmap.PAGESIZE + offset for page in pages)
        ctypes.memset(tx, _FILLING, len(slot))
        ctypes.memmove(rx, slot, len(slot))
        self._handler(ctypes.c_void_p(rx), ctypes.c_void_p(tx), ctypes.c_size_t(len(slot)))
        return ctypes.string_at(rx, len(slot)), ctypes.string_at(tx, len(slot))
