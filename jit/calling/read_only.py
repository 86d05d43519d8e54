"""Read-only buffers that go to code of which it is not known whether it writes them."""

from __future__ import annotations

import ctypes

from .pointers import buffer_address
from .thunks import BadArgument


class WatchedBytes:
    """Strings must reach `printf` and its like, so `bytes` are checked after the call instead.

    Any other buffer may be mapped read-only, or be changed meanwhile by its owner.
    """

    def __init__(self, view: memoryview) -> None:
        if not isinstance(view.obj, bytes):
            raise BadArgument(
                "is read-only, but goes to code that irlink can't follow, which may write to it; "
                "pass a writable copy, or its address if it is only read"
            )
        self._view, self._before = view, bytearray(view)

    def restore(self) -> bool:
        """Whether there was a write to undo."""
        if self._before == self._view:
            return False
        ctypes.memmove(buffer_address(self._view), bytes(self._before), len(self._before))
        return True
