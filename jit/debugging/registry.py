"""Lists the loaded objects for gdb, for the crash handler and, on request, for perf.

gdb's "JIT compilation interface" is a list of object files in memory, and a function that it sets a
breakpoint on. llvmlite's library has both, but tells them nothing of what JITLink loads.
"""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterable, Mapping

from irlink.jit.codegen.jit_object import JitObject
from irlink.llvm import orc

_REGISTER, _UNREGISTER = 1, 2
_ADDRESS = struct.Struct("<Q")


class Entry(ctypes.Structure):
    """gdb's `jit_code_entry`, and after it the bounds of the code, for crash.ll."""

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("previous", ctypes.c_void_p),
        ("file", ctypes.c_void_p),
        ("size", ctypes.c_uint64),
        ("start", ctypes.c_uint64),
        ("end", ctypes.c_uint64),
    )


class _Descriptor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("action", ctypes.c_uint32),
        ("relevant", ctypes.c_void_p),
        ("first", ctypes.c_void_p),
    )


def _push(head: ctypes.c_void_p, entry: Entry) -> None:
    entry.next = head.value
    if head.value:
        Entry.from_address(head.value).previous = ctypes.addressof(entry)
    head.value = ctypes.addressof(entry)


def _unlink(head: ctypes.c_void_p, entry: Entry) -> None:
    if entry.next:
        Entry.from_address(entry.next).previous = entry.previous
    if entry.previous:
        Entry.from_address(entry.previous).next = entry.next
    else:
        head.value = entry.next


def _placed(code: JitObject, addresses: Mapping[str, int]) -> tuple[bytearray, Entry]:
    """A copy whose section headers say where the sections are."""
    file = bytearray(code.data)
    bounds: list[int] = []
    for anchor, field, code_size in code.sections:
        _ADDRESS.pack_into(file, field, addresses[anchor])
        if code_size:
            bounds += (addresses[anchor], addresses[anchor] + code_size)
    start = ctypes.addressof(ctypes.c_char.from_buffer(file))
    return file, Entry(None, None, start, len(file), min(bounds, default=0), max(bounds, default=0))


class Registration:
    """Of one image's objects. `withdraw` it before they are unloaded."""

    def __init__(
        self,
        objects: Iterable[JitObject],
        addresses: Mapping[str, int],
        crash_list: int,
        use_cache: bool,
    ) -> None:
        self._crash_list = ctypes.c_void_p.from_address(crash_list)
        self._gdb = orc.debugger_interface(use_cache)
        placed = [_placed(code, addresses) for code in objects if code.sections]
        self._files = [file for file, _ in placed]
        self._entries = [(entry, Entry.from_buffer_copy(entry)) for _, entry in placed]
        self._announce(_REGISTER)
        if os.environ.get("IRLINK_PERF_MAP", "0") not in ("", "0"):
            from .perf_map import add_to_map

            add_to_map(map(bytes, self._files))

    def withdraw(self) -> None:
        self._announce(_UNREGISTER)

    def _announce(self, action: int) -> None:
        change = _push if action == _REGISTER else _unlink
        with orc.lock():  # numba's engine changes gdb's list too
            for entry, _ in self._entries:
                change(self._crash_list, entry)
            if self._gdb is None:
                return
            descriptor = _Descriptor.from_address(self._gdb.descriptor)
            head = ctypes.c_void_p.from_buffer(descriptor, _Descriptor.first.offset)
            notify = ctypes.PYFUNCTYPE(None)(self._gdb.notify)
            for _, entry in self._entries:
                change(head, entry)
                descriptor.action, descriptor.relevant = action, ctypes.addressof(entry)
                notify()
