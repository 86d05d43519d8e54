"""The two numbers by which CUDA-Q knows a device function, one for each of its lowerings."""

from __future__ import annotations

from hashlib import md5

from .syntax import lexer

_FNV_OFFSET, _FNV_PRIME = 2166136261, 16777619


def md5_id(name: str) -> int:
    """The id of `distributed-device-call`: the first four bytes of the MD5, little-endian."""
    return int.from_bytes(md5(lexer.encode(name), usedforsecurity=False).digest()[:4], "little")


def realtime_id(name: str) -> int:
    """The id of `realtime-device-call`: the 32 bits of FNV-1a."""
    state = _FNV_OFFSET
    for byte in lexer.encode(name):
        state = (state ^ byte) * _FNV_PRIME & 0xFFFFFFFF
    return state
