"""Finds the files that `-l` stands for, as a system linker does."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence

from irlink.support.diagnostics import Error, Location, error

# The JIT and the build always have these, with or without a development package.
_ALWAYS_THERE = ("c", "m", "dl", "pthread", "rt", "util", "stdc++", "gcc", "gcc_s", "atomic")
_SCRIPT_BYTES = 4096
_MOST_NESTED_SCRIPTS = 8


def _system_folders() -> list[str]:
    machine = os.uname().machine
    return [
        *filter(None, os.environ.get("LIBRARY_PATH", "").split(":")),
        *sorted(glob.glob(f"/usr/lib*/gcc/{machine}-*/*"), reverse=True),
        *(
            f"{prefix}/{folder}"
            for prefix in ("/usr/local", "/usr", "")
            for folder in (f"lib/{machine}-linux-gnu", "lib64", "lib")
        ),
    ]


def _first(files: Sequence[str], folders: Sequence[str]) -> str | None:
    paths = (os.path.join(folder, file) for folder in folders for file in files)
    return next(filter(os.path.isfile, paths), None)


def _script_inputs(path: str) -> list[str] | None:
    """What a linker script names, as libncurses.so does. None for any other file."""
    with open(path, "rb") as file:
        start = file.read(_SCRIPT_BYTES)
    if start.startswith((b"\x7fELF", b"!<")):
        return None
    text = re.sub(r"(?s)/\*.*?\*/", " ", os.fsdecode(start))
    lists = re.findall(r"\b(?:GROUP|INPUT)\s*\(((?:[^()]|\([^()]*\))*)\)", text)
    words = re.findall(r'[^\s(),"]+', " ".join(lists))
    return [word for word in words if word != "AS_NEEDED"] or None


def _expanded(path: str, folders: Sequence[str], depth: int) -> Iterator[str]:
    if (words := _script_inputs(path)) is None:
        yield path
        return
    if depth == _MOST_NESTED_SCRIPTS:
        raise Error(error("this linker script names itself", Location(path)))
    for word in words:
        if word.startswith("-l"):
            yield from files_for(word[2:], folders, depth + 1)
        elif part := _first([word], [os.path.dirname(path), *folders, *_system_folders()]):
            yield from _expanded(part, folders, depth + 1)
        else:
            raise Error(error(f"cannot find '{word}', which this script names", Location(path)))


def files_for(name: str, folders: Sequence[str], depth: int = 0) -> list[str]:
    """`folders` are those of `-L`. A name that starts with a colon is a file's whole name."""
    files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
    path = _first(files, folders)
    if path is None and name in _ALWAYS_THERE:
        return []
    if path := path or _first(files, _system_folders()):
        return list(_expanded(path, folders, depth))
    hint = f"neither -L's folders nor the system's have {' or '.join(files)}"
    raise Error(error(f"cannot find the library of '-l{name}'", None, hint))
