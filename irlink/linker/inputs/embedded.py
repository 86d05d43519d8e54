"""Finds the bitcode that a compiler embedded in an ELF object, shared library or executable."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from irlink.ir.bitcode.files import MAGIC, top_blocks
from irlink.support.diagnostics import Error, Location, error

# Of `-fembed-bitcode` and rustc, and of `-ffat-lto-objects`. `ld -r` can put both in one file.
_BITCODE_SECTIONS = (b".llvmbc\0", b".llvm.lto\0")
_WLLVM_SECTION = b".llvm_bc\0"
_SHT_NOBITS = 8
_SHN_XINDEX = 0xFFFF
_BYTE_ORDERS = {b"\1": "<", b"\2": ">"}
# By ELF class: the file header's e_shoff, e_shnum and e_shstrndx, and a section header's
# sh_name, sh_type, sh_offset, sh_size and sh_link.
_LAYOUTS = {b"\1": ("32xI12xHH", "II8xIII12x"), b"\2": ("40xQ12xHH", "II16xQQI20x")}


def _damaged(name: str, why: str) -> Error:
    return Error(error(f"damaged ELF file: {why}", Location(name)))


def _sections(name: str, data: bytes, wanted: tuple[bytes, ...]) -> Iterator[bytes]:
    """The contents of the sections with these names.

    This reads every class and byte order, unlike `support.elf`. pyelftools takes 12 times as long
    over the 4,000 sections of Rust's standard library.
    """
    try:
        order, (of_file, of_section) = _BYTE_ORDERS[data[5:6]], _LAYOUTS[data[4:5]]
        table, count, names_index = struct.unpack_from(order + of_file, data)
        if not table:
            return
        header = struct.Struct(order + of_section)
        # Numbers too large for the file header are in the first section's.
        *_, large_count, large_index = header.unpack_from(data, table)
        size = (count or large_count) * header.size
        if table + size > len(data):
            raise _damaged(name, "its table of sections is cut short")
        headers = list(header.iter_unpack(data[table : table + size]))
        _, _, names, _, _ = headers[large_index if names_index == _SHN_XINDEX else names_index]
    except (LookupError, OverflowError, struct.error):
        raise _damaged(name, "its headers can't be read") from None
    for label, kind, start, size, _ in headers:
        if kind != _SHT_NOBITS and data.startswith(wanted, min(names + label, len(data))):
            if start + size > len(data):
                raise _damaged(name, "a section is cut short")
            yield data[start : start + size]


def _bitcode_files(name: str, section: bytes) -> Iterator[bytes]:
    """A system linker joins its inputs' sections, with zeros between them to align them."""
    position = 0
    while position < len(section):
        if section[position] == 0:
            position += 1
            continue
        end = max(
            (end for _, _, end in top_blocks(section, position)), default=position + len(MAGIC)
        )
        if not section.startswith(MAGIC, position) or end > len(section):
            raise _damaged(name, f"its embedded bitcode breaks off after byte {position}")
        yield section[position:end]
        position = end


def bitcode_files(name: str, data: bytes) -> list[bytes]:
    """One for each compiled file that went into this ELF file, in the order of the link."""
    sections = _sections(name, data, _BITCODE_SECTIONS)
    return [file for section in sections for file in _bitcode_files(name, section)]


def is_from_wllvm(name: str, data: bytes) -> bool:
    """wllvm and gllvm embed only the paths of the bitcode files."""
    return any(_sections(name, data, (_WLLVM_SECTION,)))
