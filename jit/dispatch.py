"""A kernel with its arguments in place. The loop over its grid is dispatch.ll."""

from __future__ import annotations

import ctypes
import math
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from irlink.jit.calling.forks import delaying_forks
from irlink.jit.kernels.arguments import Bound, Triple, triple, whole_number
from irlink.jit.loader import runtime

if TYPE_CHECKING:
    from .program import Loaded

MOST_TILES = 2**62
_MOST_THREADS = 1024
# Enough that no thread waits long for the last, and few enough that claiming them costs nothing.
_CHUNKS_FOR_EACH_THREAD = 64
_request = struct.Struct("5Q").pack


@cache
def _grid_loop(use_cache: bool) -> Callable[[bytes], Any]:
    address = runtime.load_support(runtime.source_of("dispatch.ll"), use_cache)["irlink.dispatch"]
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(address)


class Dispatch:
    """What `Executable.prepare` returns. It keeps its buffers and its code alive."""

    def __init__(
        self,
        loaded: Loaded,
        name: str,
        address: int,
        count: Triple,
        size: Triple,
        buffers: Sequence[Bound],
        push_constants: Sequence[int],
    ) -> None:
        self._loaded, self._count, self._buffers = loaded, count, buffers
        self._name = name
        self._tiles = math.prod(count)
        pairs, words = max(1, math.ceil(len(buffers) / 2)), (*push_constants, *count, 0, *size, 0)
        self._table = (ctypes.c_size_t * (2 * pairs))(*(each.extent.start for each in buffers))
        self._words = (ctypes.c_uint32 * len(words))(*words)
        self._plan = (ctypes.c_size_t * 6)(
            address, ctypes.addressof(self._table), pairs, ctypes.addressof(self._words), *count[:2]
        )
        self._on_one_thread = self._request_for(0, self._tiles, 1)
        with delaying_forks():
            self._loop = _grid_loop(loaded.use_cache)

    def __repr__(self) -> str:
        grid = " x ".join(map(str, self._count))
        return f"<irlink.jit.Dispatch of {self._name!r} over {grid} tiles>"

    def _request_for(self, first: int, end: int, threads: int) -> bytes:
        threads = min(threads, end - first)
        if not threads:
            return b""
        chunk = max(1, (end - first) // (threads * _CHUNKS_FOR_EACH_THREAD))
        return _request(ctypes.addressof(self._plan), first, end, chunk, threads)

    def _submit(self, request: bytes) -> None:
        loaded = self._loaded
        image = loaded.open_image()  # while this is held, closing can't unmap the code
        if loaded.prints and sys.stdout:
            sys.stdout.flush()
        if request:
            self._loop(request)
        if runtime.pending:
            runtime.raise_pending(image.handle)

    def run(self, threads: int = 1) -> None:
        """Run every tile, without the GIL. On one thread x varies fastest and z slowest.

        If a tile traps, no more are started, and `TrapError` is raised once all threads have ended.
        """
        if threads == 1 and type(threads) is int:
            self._submit(self._on_one_thread)
        else:
            threads = whole_number("the number of threads", threads, 1, _MOST_THREADS)
            self._submit(self._request_for(0, self._tiles, threads))

    def run_tile(self, workgroup_id: Sequence[int]) -> None:
        """Run the one tile `(x, y, z)` on this thread."""
        x, y, z = triple("the workgroup id", workgroup_id, 0, self._count)
        tile = (z * self._count[1] + y) * self._count[0] + x
        self._submit(self._request_for(tile, tile + 1, 1))
