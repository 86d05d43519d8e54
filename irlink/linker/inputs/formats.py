"""Tells by its first bytes what a file is, where it is not IR."""

from __future__ import annotations

ELF_MAGIC = b"\x7fELF"
ELF = "a native ELF file"
# COFF has no magic number, but starts with its machine: x86-64, x86, ARM, ARM64, ARM64EC, ARM64X.
_COFF_MACHINES = (b"\x64\x86", b"\x4c\x01", b"\xc4\x01", b"\x64\xaa", b"\x41\xa6", b"\x4e\xa6")
_COFF_IMPORT_OR_BIG_OBJECT = b"\0\0\xff\xff"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xfe\xed\xfa", b"\xca\xfe\xba")
_MAGICS: dict[str, tuple[bytes, ...]] = {
    ELF: (ELF_MAGIC,),
    "a native Mach-O file": _MACH_O,
    "a native COFF file": (*_COFF_MACHINES, _COFF_IMPORT_OR_BIG_OBJECT),
    "a native Windows program": (b"MZ",),
    "a native WebAssembly file": (b"\0asm",),
    "a native XCOFF file": (b"\x01\xdf", b"\x01\xf7"),
    "a native GOFF file": (b"\x03\xf0\0",),
    "a SPIR-V module": (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03"),
    "a file compressed with gzip": (b"\x1f\x8b",),
    "a file compressed with xz": (b"\xfd7zXZ\0",),
    "a file compressed with zstd": (b"\x28\xb5\x2f\xfd",),
    "an AIX archive": (b"<bigaf>\n",),
    "an archive": (b"!<arch>\n", b"!<thin>\n"),
}


def foreign_kind(data: bytes) -> str | None:
    """What to call a file that is neither text nor bitcode."""
    if data[4:8] == b"LLVM" and b"\0" in data[:4]:
        return "a kernel executable"
    return next((kind for kind, magics in _MAGICS.items() if data.startswith(magics)), None)
