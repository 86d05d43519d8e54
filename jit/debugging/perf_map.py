"""Writes the file in which perf looks up code that has no file of its own."""

from __future__ import annotations

import os
from collections.abc import Iterable

from irlink.support.diagnostics import Error, Location, error

from .code_file import CodeFile
from .names import readable


def _open_without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def add_to_map(placed_objects: Iterable[bytes]) -> None:
    path = f"/tmp/perf-{os.getpid()}.map"  # perf looks nowhere else
    lines = [
        f"{function.start:x} {function.size:x} {readable(function.name)}\n"
        for data in placed_objects
        for function in CodeFile(data).functions
    ]
    try:
        with open(path, "a", encoding="utf-8", opener=_open_without_following) as file:
            file.writelines(lines)
    except OSError as fault:
        raise Error(error(f"cannot write perf's map: {fault.strerror}", Location(path))) from None
