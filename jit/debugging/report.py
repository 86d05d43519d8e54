"""Prints a backtrace. This is a process of its own, which crash.ll starts and waits for."""

from __future__ import annotations

import glob
import os
import signal
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import BinaryIO, NamedTuple

from .code_file import CodeFile
from .names import printable, readable
from .source_lines import SourceLines

_INTERRUPTED = 1 << 63
_NEAR_THE_STACK = 1 << 16
_SI_KERNEL = 0x80
_LONGEST_CYCLE, _LEAST_REPEATS = 32, 4
_ROWS_AT_EACH_END = 32


class Crash(NamedTuple):
    signal: int  # 0 for a trap
    code: int
    address: int
    pc: int
    sp: int
    frame_count: int

    @property
    def is_bad_call(self) -> bool:
        return self.signal == signal.SIGSEGV and self.address == self.pc

    def __str__(self) -> str:
        if not self.signal:
            return "the trap"
        name = signal.Signals(self.signal).name
        if self.signal not in (signal.SIGSEGV, signal.SIGBUS) or not 0 < self.code < _SI_KERNEL:
            return name
        if self.is_bad_call:
            return f"{name} (a jump to the address {self.address:#x})"
        if abs(self.address - self.sp) < _NEAR_THE_STACK:
            return f"{name} (stack overflow)"
        return f"{name} (an access to the address {self.address:#x})"


def _read_dump(file: BinaryIO) -> tuple[Crash, Sequence[int], list[CodeFile]]:
    file.seek(0)
    crash = Crash(*struct.unpack("<qqQQQQ", file.read(48)))
    frames = struct.unpack(f"<{crash.frame_count}Q", file.read(8 * crash.frame_count))
    objects = []
    while size := int.from_bytes(file.read(8), "little"):
        objects.append(CodeFile(file.read(size)))
    return crash, frames, objects


@cache
def _library(path: str) -> CodeFile:
    with open(path, "rb") as file:
        return CodeFile(file.read())


def _openable(path: str, inode: int) -> str:
    """A library that was loaded afresh has its file in memory, behind one of the descriptors."""
    if path.startswith("/memfd:"):
        for link in glob.glob(f"/proc/{os.getppid()}/fd/*"):
            with suppress(OSError):
                if os.readlink(link) == path and os.stat(link).st_ino == inode:
                    return link
    return path


def _mapped_file(address: int) -> tuple[str, int, int] | None:
    """The path and inode of the file that the crashed process has at an address, and the offset."""
    with suppress(OSError), open(f"/proc/{os.getppid()}/maps", errors="surrogateescape") as maps:
        for line in maps:
            bounds, _, offset, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
            start, end = (int(bound, 16) for bound in bounds.split("-"))
            if start <= address < end and path:
                return path[0], int(inode), address - start + int(offset, 16)
    return None


@cache
def _source_lines(code: CodeFile) -> SourceLines:
    return SourceLines(code)


def _calls_in(code: CodeFile, address: int, unnamed: str, otherwise: str = "") -> list[str]:
    """`otherwise` says where the code is if there is no line for it."""
    function = code.function_at(address)
    name = readable(function.name) if function else unnamed
    calls = []
    if any(section.name == ".debug_info" for section in code.file.sections):
        # pyelftools raises all sorts on what it can't read, and the name is still worth showing.
        with suppress(Exception):
            for inlined, place in _source_lines(code).at(address):
                what = f"{readable(inlined)} (inlined)" if inlined else name
                calls.append(f"{what} at {printable(place)}" if place else what)
    return calls or [name + otherwise]


class Symbolizer:
    def __init__(self, objects: list[CodeFile]) -> None:
        self._objects = objects
        self.object_at = cache(self._object_at)
        self.calls_at = cache(self._calls_at)

    def _object_at(self, address: int) -> CodeFile | None:
        return next((code for code in self._objects if code.has_code_at(address)), None)

    def _calls_at(self, address: int) -> list[str]:
        if code := self.object_at(address):
            return _calls_in(code, address, f"{address:#x}")
        if not (mapped := _mapped_file(address)):
            return [f"{address:#x}"]
        path, inode, offset = mapped
        where = f" in {printable(os.path.basename(path).removeprefix('memfd:'))}"
        try:
            code = _library(_openable(path, inode))
        except (OSError, struct.error, ValueError, IndexError):  # deleted, or no ELF file
            return [f"{offset:#x}{where}"]
        own_address = code.address_at_offset(offset)
        return _calls_in(code, own_address, f"{own_address:#x}", where)


def _relevant(crash: Crash, frames: Sequence[int], symbolizer: Symbolizer) -> list[int]:
    """Without the handlers at the top of the stack, and the Python that called the program."""
    addresses = [frame & ~_INTERRUPTED for frame in frames]
    ours = [index for index, address in enumerate(addresses) if symbolizer.object_at(address)]
    first, last = (ours[0], ours[-1]) if ours else (len(frames) - 1, len(frames) - 1)
    interrupted = [index for index in range(first + 1) if frames[index] & _INTERRUPTED]
    if crash.signal:
        return addresses[interrupted[-1] : last + 1] if interrupted else [crash.pc]
    return addresses[first + 1 : last + 1]  # the first is the trap function


def _cycle_at(frames: list[int], start: int) -> tuple[int, int]:
    """The length of the sequence that recurs here, and how often. Without recursion, 1 and 1."""
    for length in range(1, _LONGEST_CYCLE + 1):
        cycle, repeats = frames[start : start + length], 1
        while frames[start + repeats * length : start + (repeats + 1) * length] == cycle:
            repeats += 1
        if repeats >= _LEAST_REPEATS:
            return length, repeats
    return 1, 1


def _rows(frames: list[int]) -> Iterator[tuple[int, int] | str]:
    """Each frame to show, as its number and address, and remarks on those that are left out."""
    number = shown = 0
    while number < len(frames):
        if shown >= _ROWS_AT_EACH_END and (rest := len(frames) - _ROWS_AT_EACH_END - number) > 1:
            yield f"... {rest:,} more frames"
            number += rest
        length, repeats = _cycle_at(frames, number)
        yield from enumerate(frames[number : number + length], number)
        if repeats > 1:
            what = "that frame" if length == 1 else f"those {length} frames"
            yield f"... {what} {repeats - 1:,} more times"
        number += length * repeats
        shown += length


def main() -> None:
    crash, frames, objects = _read_dump(sys.stdin.buffer)
    symbolizer = Symbolizer(objects)
    lines = [f"backtrace of {crash}, innermost call first:"]
    for row in _rows(_relevant(crash, frames, symbolizer)):
        if isinstance(row, str):
            lines.append(f"  {row}")
        else:
            number, address = row
            lines += (f"  #{number} {call}" for call in symbolizer.calls_at(address))
    print(*lines, sep="\n", file=sys.stderr)
