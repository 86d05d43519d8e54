"""Reads target triples."""

from __future__ import annotations

import re
from typing import NamedTuple

_SYNONYMS = {"amd64": "x86_64", "arm64": "aarch64", "unknown": ""}
_SYSTEMS_WITHOUT_ELF = re.compile("darwin|macos|ios|tvos|watchos|windows|win32|mingw|cygwin|aix")
_FORMATS_OF_THEIR_OWN = ("nvptx", "wasm", "spir")

# The start of an architecture's name, and its family. The first that fits counts.
_FAMILIES = (
    *(("x86_64", "x86_64"), ("amd64", "x86_64"), ("arm64_32", "aarch64_32")),
    *(("aarch64_32", "aarch64_32"), ("aarch64_be", "aarch64_be"), ("aarch64", "aarch64")),
    *(("arm64", "aarch64"), ("arm", "arm"), ("thumb", "arm"), ("xscale", "arm")),
    *(("spirv32", "spirv32"), ("spirv64", "spirv64"), ("spirv", "spirv"), ("dxil", "dxil")),
    *(("mipsisa64", "mips64"), ("mips64", "mips64"), ("mipsn32", "mips64"), ("mips", "mips")),
    *(("powerpc64le", "ppc64le"), ("powerpc64", "ppc64"), ("ppu", "ppc64"), ("s390x", "systemz")),
    *(("powerpcle", "ppcle"), ("ppc32le", "ppcle"), ("powerpc", "ppc"), ("ppc32", "ppc")),
    *(("sparc64", "sparcv9"), ("riscv32", "riscv32"), ("riscv64", "riscv64")),
    *((f"i{generation}86", "x86") for generation in range(3, 10)),
)
_SYSTEMS = {
    **dict.fromkeys(("darwin", "macos", "ios", "tvos", "watchos", "xros"), "darwin"),
    **dict.fromkeys(("windows", "win32", "mingw", "cygwin", "uefi"), "windows"),
    **{name: name for name in ("linux", "freebsd", "netbsd", "openbsd", "solaris", "fuchsia")},
}


class Triple(NamedTuple):
    """The parts of a triple that matter to a link, each "" if it is not given."""

    architecture: str
    system: str
    has_short_pointers: bool

    @classmethod
    def parse(cls, text: str) -> Triple:
        name, *rest = text.split("-")
        family = next((family for start, family in _FAMILIES if name.startswith(start)), name)
        if family == "arm" and "eb" in name:
            family = "armeb"
        elif family.startswith("mips") and name.endswith("el"):
            family += "el"
        systems = (s for part in rest for start, s in _SYSTEMS.items() if part.startswith(start))
        is_short = text.endswith(("x32", "ilp32"))
        return cls("" if family == "unknown" else family, next(systems, ""), is_short)


def architecture(triple: str) -> str:
    """The first field, under one name for each family; "" if there is none."""
    name = triple.partition("-")[0]
    name = re.sub(r"^i[3-6]86$", "x86", _SYNONYMS.get(name, name))
    return re.sub(r"^(?:arm|thumb)(eb)?(?:v.*)?$", r"arm\1", name)


def is_elf(triple: str) -> bool:
    return not (triple.startswith(_FORMATS_OF_THEIR_OWN) or _SYSTEMS_WITHOUT_ELF.search(triple))
