"""What native libraries, archives, objects and programs define and need, read from their files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from irlink.linker.inputs import archive
from irlink.linker.inputs.reading import read_file
from irlink.support.diagnostics import Error, Location, error

from .libraries import Static

_ELF_MAGIC = b"\x7fELF"
_SCRIPT_INPUTS = re.compile(rb"\b(?:GROUP|INPUT)\s*\(")
_SCRIPT_BYTES = 4096


class ElfSymbol(NamedTuple):
    name: str
    binding: str  # "GLOBAL", "WEAK" or "LOCAL"
    size: int
    is_defined: bool

    @classmethod
    def of(cls, symbol: Any, name: str) -> ElfSymbol:
        binding = symbol["st_info"]["bind"].removeprefix("STB_").replace("LOOS", "GLOBAL")
        is_defined = symbol["st_shndx"] != "SHN_UNDEF"
        return cls(name, binding, symbol["st_size"], is_defined)


def _symbols(elf: Any, section_type: str) -> Iterator[ElfSymbol]:
    for table in elf.iter_sections(section_type):
        # pyelftools replaces bytes that are not UTF-8, and IR names may have any.
        strings = table.stringtable.data()
        for symbol in table.iter_symbols():
            start = symbol["st_name"]
            name = os.fsdecode(strings[start : strings.index(b"\0", start)])
            if name and symbol["st_info"]["type"] != "STT_FILE":
                yield ElfSymbol.of(symbol, name)


def _offered(symbols: Iterable[ElfSymbol]) -> set[str]:
    return {each.name for each in symbols if each.is_defined and each.binding != "LOCAL"}


class NativeFile:
    """Its `kind` is "shared" (a program too), "object", "archive" or "script"."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        with self._reading(), open(path, "rb") as file:
            self._start = file.read(_SCRIPT_BYTES)
        if self._start.startswith(_ELF_MAGIC):
            with self._elf() as elf:
                self.kind = "object" if elf["e_type"] == "ET_REL" else "shared"
        elif self._start.startswith((archive.MAGIC, archive.THIN_MAGIC)):
            self.kind = "archive"
        elif _SCRIPT_INPUTS.search(self._start):  # as glibc's libm.so and libc.so are
            self.kind = "script"
        else:
            hint = "IR goes among the inputs, not after --load"
            raise Error(error("this is not a native library or object", Location(path), hint))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except OSError as fault:
            message = f"cannot read this library: {fault.strerror}"
            raise Error(error(message, Location(self.path))) from None
        except Exception as fault:  # pyelftools raises all sorts on a damaged file
            raise Error(error(f"damaged ELF file: {fault}", Location(self.path))) from None

    @contextmanager
    def _elf(self) -> Iterator[Any]:
        with self._reading(), open(self.path, "rb") as file:
            yield ELFFile(file)

    def symbols(self, dynamic: bool) -> list[ElfSymbol]:
        """The table that the loader reads, or else the whole one."""
        with self._elf() as elf:
            return list(_symbols(elf, "SHT_DYNSYM" if dynamic else "SHT_SYMTAB"))

    @cached_property
    def soname(self) -> str | None:
        """The name by which programs that were linked with it will look for it."""
        with self._elf() as elf:
            tables = elf.iter_sections("SHT_DYNAMIC")
            return next(
                (tag.soname for each in tables for tag in each.iter_tags("DT_SONAME")), None
            )

    def defined_among(self, names: set[str]) -> set[str]:
        if not names:
            return set()
        if self.kind == "script":
            parts = re.findall(rb"(?<=[\s(])/[^\s()*]+", self._start)
            files = [NativeFile(os.fsdecode(part)) for part in parts if os.path.isfile(part)]
            found = (file.defined_among(names) for file in files if file.kind != "script")
            return set().union(*found)
        if self.kind != "shared":
            return set(filter(Static(*read_file(self.path)).member_defining, names))
        with self._elf() as elf:
            # Reading all of libstdc++'s symbols would take longer than the link.
            table = next(elf.iter_sections("SHT_GNU_HASH"), None)
            if table is None or not all(map(str.isascii, names)):
                return names & _offered(self.symbols(dynamic=True))
            hits = ((table.get_symbol(name), name) for name in names)
            return _offered(ElfSymbol.of(symbol, name) for symbol, name in hits if symbol)
