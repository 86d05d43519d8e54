"""Tells apart builds of irlink, llvmlite and Python, by their contents and without loading LLVM."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from hashlib import sha256
from importlib.util import find_spec

_CODE = (".py", ".ll")
_LIBRARIES = (".so", ".dylib")
_FOLDERS_THAT_CACHE_NOTHING = ("__pycache__", "fuzz")
# LLVM is 180 MB. A library starts with its linker's hash of the whole, or at least its layout.
_LIBRARY_HEAD_BYTES = 2**16

Files = dict[str, str]  # paths, by names that are the same wherever the code is installed


def _files_below(folder: str, name: str) -> Iterator[tuple[str, str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(_CODE + _LIBRARIES) and entry.is_file():
                yield f"{name}/{entry.name}", entry.path
            elif entry.name not in _FOLDERS_THAT_CACHE_NOTHING and entry.is_dir():
                yield from _files_below(entry.path, f"{name}/{entry.name}")


def code_files() -> Files:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folders = {"irlink": package}
    for part in ("transforms", "jit"):
        # These are inside the package in a wheel, and beside it in a checkout.
        if not os.path.isdir(os.path.join(package, part)):
            folders[f"irlink/{part}"] = os.path.join(os.path.dirname(package), part)
    llvmlite = find_spec("llvmlite")
    if llvmlite and llvmlite.origin:
        folders["llvmlite"] = os.path.join(os.path.dirname(llvmlite.origin), "binding")
    found = (file for name, folder in folders.items() for file in _files_below(folder, name))
    return dict(sorted(found))


def stamp(files: Files) -> str:
    """Changes whenever `digest` does, at a third of its cost, but also with each install."""
    statuses = ((path, os.stat(path)) for path in files.values())
    facts = [(path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in statuses]
    return repr((sys.version, facts))


def digest(files: Files) -> bytes:
    total = sha256(sys.version.encode())
    for name, path in files.items():
        with open(path, "rb", buffering=0) as file:
            is_library = name.endswith(_LIBRARIES)
            contents = file.read(_LIBRARY_HEAD_BYTES) if is_library else file.readall()
            size = file.seek(0, os.SEEK_END) if is_library else len(contents)
        total.update(os.fsencode(f"{name}\0{size}\0") + contents)
    return total.digest()
