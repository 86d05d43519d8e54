"""Reads target triples."""

from __future__ import annotations

from typing import NamedTuple

# Each family of architectures, and what its members' names start with. The first that fits counts.
_FAMILIES = {
    "x86_64": ("x86_64", "amd64"),
    "x86": tuple(f"i{generation}86" for generation in range(3, 10)),
    "aarch64_32": ("aarch64_32", "arm64_32"),
    "aarch64_be": ("aarch64_be",),
    "aarch64": ("aarch64", "arm64"),
    "arm": ("arm", "thumb", "xscale"),
    "spirv32": ("spirv32",),
    "spirv64": ("spirv64",),
    "spirv": ("spirv",),
    "dxil": ("dxil",),
    "mips64": ("mips64", "mipsisa64", "mipsn32"),
    "mips": ("mips",),
    "ppc64le": ("powerpc64le",),
    "ppc64": ("powerpc64", "ppu"),
    "ppcle": ("powerpcle", "ppc32le"),
    "ppc": ("powerpc", "ppc32"),
    "systemz": ("s390x",),
    "sparcv9": ("sparc64",),
    "riscv32": ("riscv32",),
    "riscv64": ("riscv64",),
    "": ("unknown",),
}
_SYSTEMS = {
    "darwin": ("darwin", "macos", "ios", "tvos", "watchos", "xros"),
    "windows": ("windows", "win32", "mingw", "cygwin", "uefi"),
    "linux": ("linux",),
    "freebsd": ("freebsd", "kfreebsd"),
    "netbsd": ("netbsd",),
    "openbsd": ("openbsd",),
    "solaris": ("solaris",),
    "fuchsia": ("fuchsia",),
    "aix": ("aix",),
}
_OTHER_SYSTEMS = ("none", "wasi", "emscripten", "cuda", "amdhsa")
_SYSTEMS_WITHOUT_ELF = ("darwin", "windows", "aix")
_ARCHITECTURES_WITHOUT_ELF = ("nvptx", "wasm", "spir", "dxil")
_GPUS = ("nvptx", "amdgcn", "spir")


def _family(name: str, families: dict[str, tuple[str, ...]]) -> str | None:
    return next((family for family, starts in families.items() if name.startswith(starts)), None)


class Triple(NamedTuple):
    """`architecture` and `system` have one name for each family, and are "" if not given."""

    architecture: str
    system: str
    has_short_pointers: bool
    is_elf: bool
    is_thumb: bool  # ARM's other instruction set, in the family "arm" or "armeb"
    is_hard_float: bool  # ARM's floats travel in their own registers

    @classmethod
    def parse(cls, text: str) -> Triple:
        name, *rest = text.split("-")
        family = _family(name, _FAMILIES)
        architecture = name if family is None else family
        if architecture == "arm" and "eb" in name:
            architecture = "armeb"
        elif architecture.startswith("mips") and name.endswith("el"):
            architecture += "el"
        system = next(filter(None, (_family(part, _SYSTEMS) for part in rest)), "")
        if text.endswith(("elf", "macho", "coff")):
            is_elf = text.endswith("elf")
        else:
            is_elf = not (
                system in _SYSTEMS_WITHOUT_ELF or name.startswith(_ARCHITECTURES_WITHOUT_ELF)
            )
        has_short_pointers = bool(rest) and text.endswith(("x32", "ilp32"))
        is_thumb = name.startswith("thumb")
        is_hard_float = architecture in ("arm", "armeb") and any("eabihf" in part for part in rest)
        return cls(architecture, system, has_short_pointers, is_elf, is_thumb, is_hard_float)

    @property
    def is_gpu(self) -> bool:
        return self.architecture.startswith(_GPUS)

    @property
    def is_nvptx(self) -> bool:
        return self.architecture in ("nvptx", "nvptx64")

    @property
    def is_wasm(self) -> bool:
        return self.architecture in ("wasm32", "wasm64")


def architecture(triple: str) -> str:
    return Triple.parse(triple).architecture


def is_elf(triple: str) -> bool:
    return Triple.parse(triple).is_elf


def with_each_part_in_place(triple: str) -> str:
    """LLVM reads by position, and would miss the system and the ABI of `arm-linux-gnueabihf`."""
    parts = triple.split("-")
    if len(parts) in (2, 3) and (
        _family(parts[1], _SYSTEMS) or parts[1].startswith(_OTHER_SYSTEMS)
    ):
        parts.insert(1, "unknown")
    if len(parts) in (2, 3) and parts[-1].startswith("eabi"):
        parts[-1:-1] = ["unknown"] * (4 - len(parts))
    return "-".join(parts)


def merged_triple(triples: list[str]) -> str:
    """The first that is given; among Apple's, that with the newest system, as in LLVM."""

    def system_version(triple: str) -> list[int]:
        system = triple.split("-")[2:3]
        digits = system[0].lstrip("abcdefghijklmnopqrstuvwxyz") if system else ""
        return [int(part) for part in digits.split(".") if part.isdecimal()]

    merged = ""
    for triple in filter(None, triples):
        if not merged or ("-apple-" in triple and system_version(triple) > system_version(merged)):
            merged = triple
    return merged
