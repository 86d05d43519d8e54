"""Writes `ar` archives, with no index."""

from __future__ import annotations

from collections.abc import Mapping

MAGIC = b"!<arch>\n"


def member(name: bytes, size: bytes, data: bytes) -> bytes:
    return b"%-16.16s%-32d%-10.10s`\n" % (name, 0, size) + data + b"\n" * (len(data) % 2)


def archive(members: Mapping[str, bytes]) -> bytes:
    """Names must be short enough for a header."""
    parts = (member(f"{name}/".encode(), b"%d" % len(data), data) for name, data in members.items())
    return MAGIC + b"".join(parts)
