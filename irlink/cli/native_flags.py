"""The flags that name native code, for `run`, `build` and `compat`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator

from irlink.linker.inputs import archive
from irlink.linker.inputs.formats import ELF_MAGIC
from irlink.linker.inputs.reading import member_path, read_file

_ARCHIVES = (archive.MAGIC, archive.THIN_MAGIC)


def add_library_flags(group: argparse._ArgumentGroup) -> None:
    def add(flag: str, name: str, metavar: str, what: str) -> None:
        group.add_argument(flag, dest=name, action="append", default=[], metavar=metavar, help=what)

    add("--load", "load", "LIB", "a native library, archive or object; it may also be an input")
    add("-l", "library_names", "NAME", "libNAME.so or libNAME.a, as for a C compiler")
    add("-L", "library_folders", "DIR", "a folder in which -l looks first")


def _is_native(name: str, data: bytes) -> bool:
    from irlink.linker.inputs.embedded import bitcode_files

    return data.startswith(ELF_MAGIC) and not bitcode_files(name, data)


def _parts_are_native(path: str) -> Iterator[bool]:
    """For the file, or for each member of an archive."""
    head = b""
    if os.path.isfile(path) and os.access(path, os.R_OK):  # a pipe can be read only once
        with open(path, "rb") as file:
            head = file.read(len(archive.MAGIC))
    if head.startswith(_ARCHIVES):
        for member, data in archive.members(*read_file(path)):
            if not member.endswith((".rmeta", ".rmeta-link")):
                contents = read_file(member_path(path, member))[1] if data is None else data
                yield _is_native(f"{path}({member})", contents)
    else:
        yield head.startswith(ELF_MAGIC) and _is_native(*read_file(path))


def sort_inputs(args: argparse.Namespace) -> None:
    """Leave what has IR in `args.inputs`, and all native code in `args.load`."""
    inputs, natives, named = [], [], []
    if args.library_names:
        from irlink.jit.loader.search import files_for

        for name in args.library_names:
            named += files_for(name, args.library_folders)
    for path in (*args.inputs, *named):
        parts = [] if path in args.whole_archive else list(_parts_are_native(path))
        if any(parts):
            natives.append(path)
        if not parts or not all(parts):
            inputs.append(path)
    args.inputs, args.load = inputs, list(dict.fromkeys([*natives, *args.load]))
