"""The native code that `--load` names: shared libraries, and objects alone or in archives."""

from __future__ import annotations

import ctypes
import glob
import os
import struct
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count

from irlink.jit.codegen.jit_object import JitObject
from irlink.linker.inputs import archive
from irlink.linker.inputs.reading import read_file
from irlink.support.diagnostics import Error, Location, checkpoint, error

from . import system
from .profiling import with_blank_header

# For `__builtin_cpu_supports`.
ONLY_IN_LIBGCC = ("__cpu_model", "__cpu_features2", "__cpu_indicator_init")
# A system linker defines these, for an executable that is laid out in one piece.
LAYOUT_SYMBOLS = frozenset(
    (
        *("etext", "_etext", "__etext", "edata", "_edata", "end", "_end", "__bss_start"),
        *("data_start", "__data_start", "__executable_start", "__ehdr_start", "_DYNAMIC"),
        *("__preinit_array_start", "__init_array_start", "__fini_array_start"),
        *("__preinit_array_end", "__init_array_end", "__fini_array_end"),
    )
)
_RELOCATABLE = b"\x01\x00"
_numbers = count()


class Shared:
    def __init__(self, name: str, library: ctypes.CDLL) -> None:
        self.name, self.library = name, library

    def own_address(self, name: str) -> int | None:
        """What it only inherits, from libc say, must not hide a later library's definition."""
        address = system.lookup(self.library, name)
        return None if address and system.is_in_another(self.library, address) else address


class Static:
    """An archive gives up the members that are needed. An object is taken whole."""

    def __init__(self, name: str, data: bytes) -> None:
        from irlink.support import elf

        self.name = name
        self.is_archive = not data.startswith(elf.MAGIC)
        self._members: dict[str, bytes] = {}
        self.contents = []
        for member, contents in archive.members(name, data) if self.is_archive else [(name, data)]:
            if contents is None:
                contents = read_file(os.path.join(os.path.dirname(name) or ".", member))[1]
            try:
                symbols = elf.ObjectFile(contents).symbols if contents.startswith(elf.MAGIC) else []
            except (struct.error, ValueError, IndexError):
                raise Error(error(f"'{member}' is a damaged object", Location(name))) from None
            self.contents.append(contents)
            for symbol in symbols:
                if symbol.section and symbol.binding != elf.LOCAL:
                    self._members.setdefault(symbol.name, contents)

    def member_defining(self, name: str) -> bytes | None:
        return self._members.get(name)

    def prepared(self, contents: bytes) -> JitObject:
        from irlink.jit.codegen.objects import loadable

        try:
            return loadable(with_blank_header(contents), f"native.{next(_numbers)}")
        except Error as fault:
            place = Location(self.name)
            raise type(fault)(*(d._replace(location=place) for d in fault.diagnostics)) from None


def _is_static(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            head = file.read(18)
    except OSError:
        return False
    is_object = head.startswith(b"\x7fELF\x02\x01") and head[16:] == _RELOCATABLE
    return is_object or head.startswith((archive.MAGIC, archive.THIN_MAGIC))


def _open_for_program(path: str, mode: int, defined: Container[str]) -> ctypes.CDLL:
    """A library may need the program's symbols. They are `abort` until the program is loaded."""
    try:
        return ctypes.CDLL(path, mode)
    except OSError as fault:
        missing = str(fault).partition("undefined symbol: ")[2]
        if missing not in defined or not os.path.isfile(path):
            raise
    from . import bindings, stand_ins

    if bindings.has_constructors(path):
        raise OSError(
            f"it needs the program's '{missing}', but has constructors, which would run before the "
            "program is loaded: have the program open it with dlopen, or use 'irlink build'"
        )
    needed = filter(defined.__contains__, bindings.undefined_names(path))
    placeholders = dict.fromkeys(needed, system.lookup(system.libc, "abort") or 0)
    with suppress(OSError), stand_ins.loaded_with(placeholders, [path], os.RTLD_NOW):
        return ctypes.CDLL(path, mode)
    raise OSError(system.loader_error())


def _open_shared(name: str, mode: int, defined: Container[str]) -> Shared:
    from .rebuilt import open_current

    # The dynamic loader does not look in the current folder for a bare name.
    path = os.path.abspath(name) if os.path.isfile(name) else name
    return Shared(name, open_current(path, partial(_open_for_program, mode=mode, defined=defined)))


def open_all(
    names: Sequence[str | os.PathLike[str]], defined: Container[str] = ()
) -> list[Shared | Static]:
    """Open libraries by path, or by a name that the dynamic loader knows.

    They stay out of the process's global scope, where they would change later programs, unless
    one of them needs another's symbols without saying so. `defined` is what the program exports.
    """
    paths = [os.fspath(name) for name in names]
    opened: dict[str, Shared | Static] = {}
    refused: dict[str, str] = {}
    for mode in (os.RTLD_LOCAL, *[os.RTLD_GLOBAL] * len(paths)):
        refused.clear()
        for path in paths:
            try:
                if _is_static(path):
                    opened[path] = Static(*read_file(path))
                else:
                    opened[path] = _open_shared(path, mode, defined)
            except OSError as fault:
                refused[path] = str(fault).removeprefix(os.path.abspath(path)).removeprefix(path)
        if len(paths) == 1 or not any("undefined symbol" in why for why in refused.values()):
            break
    checkpoint(
        error(f"cannot load this library: {why.removeprefix(': ')}", Location(path))
        for path, why in refused.items()
    )
    return [opened[path] for path in paths]


def compilers_archives() -> Iterator[Static]:
    """libgcc.a, if it is installed."""
    found = glob.glob(f"/usr/lib*/gcc/{os.uname().machine}-*/*/libgcc.a")
    for path in sorted(found)[-1:]:
        yield Static(*read_file(path))
