"""The first LLVM to know each intrinsic, processor and feature, from `catalogue.txt`.

A line of that file has a kind, a version and names. What it does not list was in LLVM 14, and an
intrinsic goes by the longest prefix that is listed. A line of the kind `signatures` has, in the
place of a version, each form that its intrinsics have had: `19(?,i32).*` says that from LLVM 19
on the result has any type, the parameter is an `i32`, and the name ends in the types.
A name that was withdrawn and came back is listed with the version of its return.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from irlink.ir.syntax.types import FunctionType, Pointer, Struct, Type, Vector

VERSIONS = range(14, 23)
ANY_TYPE = "?"
# LLVM's name for each back end, and what the names of its architectures start with.
BACK_ENDS = {
    "aarch64": "aarch64",
    "amdgcn": "amdgcn",
    "arm": "arm",
    "avr": "avr",
    "bpf": "bpf",
    "hexagon": "hexagon",
    "loongarch64": "loongarch",
    "mips": "mips",
    "nvptx": "nvptx",
    "ppc64": "ppc",
    "riscv64": "riscv",
    "sparc": "sparc",
    "systemz": "systemz",
    "wasm32": "wasm",
    "x86": "x86",
}


class Form(NamedTuple):
    """An intrinsic's signature in some versions."""

    since: int
    types: list[str]  # of the result, and then of the parameters
    is_overloaded: bool

    def fits(self, signature: FunctionType) -> bool:
        wanted = [each for each in self.types if each != "..."]
        given = [_spelled(type_) for type_ in (signature.result, *signature.parameters)]
        return len(wanted) == len(given) and all(
            re.fullmatch(re.escape(pattern).replace(re.escape(ANY_TYPE), ".+"), type_)
            for pattern, type_ in zip(wanted, given, strict=True)
        )


def _spelled(type_: Type) -> str:
    match type_:
        case Vector(count, element, scalable):
            return f"{'nxv' if scalable else 'v'}{count}{_spelled(element)}"
        case Pointer(space):
            return f"p{space}"
        case Struct(fields):
            return "{" + "+".join(map(_spelled, fields)) + "}"
    return str(type_).removeprefix("x86_")


@cache
def _tables() -> dict[str, dict[str, str]]:
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines()[1:]:
        kind, value, *names = line.split()
        tables[kind].update(dict.fromkeys(names, value))
    return tables


def _prefixes(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def first_with_intrinsic(name: str) -> int:
    table = _tables()["intrinsic"]
    return next((int(table[each]) for each in _prefixes(name) if each in table), VERSIONS[0])


def forms_of_intrinsic(name: str) -> tuple[str, list[Form]]:
    """Its name without types, and its forms from the oldest on, if it has had more than one."""
    table = _tables()["signatures"]
    base = next((each for each in _prefixes(name) if each in table), "")
    if not base or not _TYPES.fullmatch(name, len(base)):
        return name, []
    forms = re.findall(r"(\d+)\((.*?)\)(\.\*)?", table[base])
    return base, [Form(int(since), types.split(","), bool(star)) for since, types, star in forms]


_TYPES = re.compile(r"(?:\.(?:(?:[aipv]|b?f|nxv|ppcf)\d|sl?_|triscv|taarch64|x86).*)?")


def first_versions(kind: str, architecture: str) -> dict[str, int]:
    """For each newer `processor` or `feature` of a target, the first LLVM that knows it."""
    back_end = next(
        (name for name, start in BACK_ENDS.items() if architecture.startswith(start)), ""
    )
    return {name: int(since) for name, since in _tables()[f"{kind}:{back_end}"].items()}
