"""A native build: LLVM makes an object of each module, and lld links them."""

from __future__ import annotations

import platform
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from irlink.fuzz.generate.object_units import TRIPLE
from irlink.fuzz.generate.strategies import Outcome
from irlink.llvm import native
from irlink.support import children

_LINKERS = ("ld.lld", *(f"ld.lld-{version}" for version in range(22, 13, -1)))
_COMPILERS = ("cc", "gcc", "clang")
_SECONDS = 60
# llvmlite puts constructors in `.ctors`, which today's start-up code no longer runs.
_SCRIPT = """OVERWRITE_SECTIONS {
  .init_array : { KEEP(*(SORT_BY_INIT_PRIORITY(.ctors.*))) KEEP(*(.init_array)) }
}"""


class NotLinked(Exception):
    """The argument is what lld said."""


@cache
def _found(names: tuple[str, ...]) -> str:
    return next(filter(None, map(shutil.which, names)), "")


def reason_to_skip() -> str | None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "its assembly is for x86-64 Linux"
    if not _found(_LINKERS):
        return "lld is not installed"
    return None if _found(_COMPILERS) else "there is no C compiler to link with"


@cache
def _machine() -> Any:
    return native.target_machine(TRIPLE, opt=0, reloc="pic", codemodel="small")


def compiled(data: bytes) -> bytes:
    with native.loaded(data) as module:
        module.data_layout = str(_machine().target_data)
        return bytes(_machine().emit_object(module))


def run(plain: Sequence[bytes], members: Sequence[bytes] = ()) -> Outcome:
    """Build and run. The members follow the plain inputs, and are taken only as needed."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.o" for number in range(len(plain) + len(members))]
        for path, data in zip(paths, (*plain, *members), strict=True):
            Path(path).write_bytes(compiled(data))
        Path(folder, "ld.lld").symlink_to(_found(_LINKERS))
        Path(folder, "script").write_text(_SCRIPT)
        command = [_found(_COMPILERS), f"-B{folder}", "-fuse-ld=lld", "-o", f"{folder}/program"]
        command += [*paths[: len(plain)], "-Wl,--start-lib", *paths[len(plain) :], "-Wl,--end-lib"]
        command += [f"{folder}/script", "-Wl,--fortran-common,--threads=1", "-lm"]
        done = children.run(command, seconds=_SECONDS)
        if done.status != 0:
            raise NotLinked(done.stderr.decode(errors="replace").replace(f"{folder}/", ""))
        done = children.run([f"{folder}/program"], seconds=_SECONDS)
    return Outcome(done.stdout.decode(errors="replace"), -9 if done.status is None else done.status)
