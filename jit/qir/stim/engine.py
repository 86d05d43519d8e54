"""The Python side of frames.ll: its settings, its lists of results and its callbacks."""

from __future__ import annotations

import ctypes
import math
import random
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from irlink.jit.loader import system
from irlink.jit.qir.runtime import Needs

from .channels import Channels
from .paths import Paths

if TYPE_CHECKING:
    from irlink.jit.program import Program

_NEVER = 1 << 62


class _Noise(ctypes.Structure):
    _fields_ = (
        ("chances_left", ctypes.c_int64),
        ("scale", ctypes.c_double),
        ("paulis", ctypes.c_int64),
        ("probability", ctypes.c_double),
    )


class Words(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("count", ctypes.c_int64), ("room", ctypes.c_int64))


def _noise(probability: float, paulis: int, source: random.Random) -> _Noise:
    """The gaps between errors are geometric. This draws the first, and frames.ll the others."""
    if probability == 0:
        return _Noise(chances_left=_NEVER)
    scale = 0.0 if probability == 1 else 1 / math.log1p(-probability)
    gap = min(_NEVER, math.log(1 - source.random()) * scale)
    return _Noise(chances_left=int(gap), scale=scale, paulis=paulis, probability=probability)


class Engine:
    def __init__(self, needs: Needs, seed: int) -> None:
        self._noise = needs.noise
        self._random = random.Random(seed)
        self._paths = Paths()
        self._channels = Channels(needs)
        self._lists: list[Words] = []

    def callbacks(self) -> Mapping[str, Callable[..., Any]]:
        return {
            "irlink.stim.extend_path": self._extend_path,
            "irlink.stim.refuse_channel": self._channels.refuse,
        }

    def _extend_path(self, last: int, operations: int, size: int) -> int:
        return self._paths.extend(last, ctypes.string_at(operations, size))

    def attach(self, adapter: Program) -> None:
        """Set up the variables of frames.ll, before the first shot."""

        def address(name: str) -> int:
            return adapter.address(f"irlink.qir.stim.{name}")

        def word(name: str) -> ctypes.c_uint64:
            return ctypes.c_uint64.from_address(address(name))

        self.lanes = word("lanes")
        self.has_read = word("has_read")
        self.stand_in = word("stand_in")
        self.recorded = Words.from_address(address("recorded"))
        self._lists = [self.recorded, Words.from_address(address("results"))]

        word("root").value = self._paths.root
        word("channels").value = ctypes.addressof(self._channels.table)
        word("random_state").value = self._random.getrandbits(64)
        (_Noise * 4).from_address(address("noise"))[:] = [
            _noise(self._noise.gate1, 3, self._random),
            _noise(self._noise.gate2, 15, self._random),
            _noise(self._noise.measure, 1, self._random),
            _noise(self._noise.reset, 1, self._random),
        ]

    def close(self) -> None:
        while self._lists:
            system.libc.free(ctypes.c_void_p(self._lists.pop().data))
