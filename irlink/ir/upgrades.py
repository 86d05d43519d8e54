"""What LLVM 22 changes in a module as a whole when it reads one that an older LLVM wrote.

An upgrade looks at one module's flags, metadata or layout, so it goes wrong on a splice of old and
new text: the linker applies these to each input first, and `--for-llvm` undoes them. In each row,
`version` is the first LLVM that writes the newer form.

LLVM's other upgrades (of intrinsics, TBAA tags, loop properties, attributes and Objective-C's
section names) look at one entity alone, and so mean the same before and after a splice.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from .target import Triple


class Behaviour(IntEnum):
    """How two values of a module flag merge."""

    ERROR = 1
    WARNING = 2
    REQUIRE = 3
    OVERRIDE = 4
    APPEND = 5
    APPEND_UNIQUE = 6
    MAX = 7
    MIN = 8


class LayoutField(NamedTuple):
    version: int
    architectures: tuple[str, ...]  # as `Triple` names them
    field: str
    older: str = ""  # the field whose place it took


class RenamedFlag(NamedTuple):
    version: int
    older: str
    name: str


class FlagBehaviour(NamedTuple):
    version: int
    prefix: str  # of the flag's name
    older: tuple[Behaviour, ...]
    behaviour: Behaviour


class ProtectionFlag(NamedTuple):
    """An ARM module flag whose value 1 once stood for an attribute of every function.

    Back ends from `version` on read only the attribute. LLVM 22 adds it to each definition that
    lacks it, and sets the flag to `FLAG_WAS_COPIED`.
    """

    version: int
    flag: str
    attribute: str
    value: str = ""
    known_since: int = 0  # the first LLVM to have this protection, if that is after 14


class Annotation(NamedTuple):
    """A key of `!nvvm.annotations`, and what the function itself says in its place."""

    version: int
    key: str
    becomes: str
    place: str = "function"  # the attribute's holder: or "parameter", or else "convention"
    dimension: int | None = None  # its index in a value such as "x,y,z"
    known_since: int = 0  # the first LLVM to read the key, if that is after 14
    is_synonym: bool = False  # of another key, which is the one to write


_X86 = ("x86", "x86_64")
_AARCH64 = ("aarch64", "aarch64_be", "aarch64_32")
_PPC64 = ("ppc64", "ppc64le")
_MIPS64 = ("mips64", "mips64el")
_SPARC = ("sparc", "sparcel", "sparcv9")
_NVPTX = ("nvptx", "nvptx64")

LAYOUT_FIELDS = (
    LayoutField(10, _X86, "p270:32:32"),
    LayoutField(10, _X86, "p271:32:32"),
    LayoutField(10, _X86, "p272:64:64"),
    LayoutField(12, ("amdgcn", "r600"), "G1"),
    LayoutField(16, ("riscv64",), "n32:64", older="n64"),
    LayoutField(16, ("systemz",), "v128:64"),
    LayoutField(17, ("amdgcn",), "p7:160:256:256:32"),
    LayoutField(17, ("amdgcn",), "p8:128:128"),
    LayoutField(17, ("amdgcn",), "ni:7:8", older="ni:7"),
    LayoutField(17, ("ppc", "ppcle", "ppc64le"), "Fn32"),
    LayoutField(17, ("ppc64",), "Fi64"),
    LayoutField(18, ("amdgcn",), "ni:7:8:9", older="ni:7:8"),
    LayoutField(18, ("amdgcn",), "p9:192:256:256:32"),
    LayoutField(18, _X86, "i128:128"),
    LayoutField(19, _AARCH64, "Fn32"),
    LayoutField(19, ("loongarch64",), "n32:64", older="n64"),
    LayoutField(20, _AARCH64, "p270:32:32"),
    LayoutField(20, _AARCH64, "p271:32:32"),
    LayoutField(20, _AARCH64, "p272:64:64"),
    LayoutField(20, (*_MIPS64, *_PPC64, *_SPARC, "wasm32", "wasm64"), "i128:128"),
    LayoutField(21, ("amdgcn",), "p8:128:128:128:48", older="p8:128:128"),
    LayoutField(21, _NVPTX, "p6:32:32"),
    LayoutField(21, ("nvptx",), "p7:32:32"),
    LayoutField(22, ("avr",), "n8:16", older="n8"),
    LayoutField(22, ("amdgcn", "r600"), "m:e"),
    LayoutField(22, _NVPTX, "i256:256"),
)

CODE_OBJECT_FLAG = "amdhsa_code_object_version"
RENAMED_FLAGS = (RenamedFlag(19, "amdgpu_code_object_version", CODE_OBJECT_FLAG),)

FLAG_BEHAVIOURS = (
    FlagBehaviour(5, "PIE Level", (Behaviour.ERROR,), Behaviour.MAX),
    FlagBehaviour(15, "branch-target-enforcement", (Behaviour.ERROR,), Behaviour.MIN),
    FlagBehaviour(15, "sign-return-address", (Behaviour.ERROR,), Behaviour.MIN),
    FlagBehaviour(16, "PIC Level", (Behaviour.ERROR, Behaviour.MAX), Behaviour.MIN),
)

# LLVM respells, splits and completes these flags, for modules from before LLVM 11.
OBJECTIVE_C_FLAG_PREFIX = "Objective-C"

PROTECTED_ARCHITECTURES = (*_AARCH64, "arm", "armeb")
FLAG_WAS_COPIED = 2
PROTECTION_FLAGS = (
    ProtectionFlag(19, "branch-target-enforcement", "branch-target-enforcement"),
    ProtectionFlag(19, "branch-protection-pauth-lr", "branch-protection-pauth-lr", known_since=18),
    ProtectionFlag(19, "guarded-control-stack", "guarded-control-stack", known_since=18),
    ProtectionFlag(19, "sign-return-address", "sign-return-address", "non-leaf"),
    ProtectionFlag(19, "sign-return-address-all", "sign-return-address", "all"),
    ProtectionFlag(19, "sign-return-address-with-bkey", "sign-return-address-key", "b_key"),
)

# Before LLVM 22 these had a result.
CORO_END = ("llvm.coro.end", "llvm.coro.end.async")

NVVM_METADATA = "nvvm.annotations"
KERNEL_CONVENTION = "ptx_kernel"
NVVM_ANNOTATIONS = (
    Annotation(20, "kernel", KERNEL_CONVENTION, place="convention"),
    Annotation(21, "align", "alignstack", place="parameter"),
    Annotation(21, "maxclusterrank", "nvvm.maxclusterrank", known_since=18),
    Annotation(21, "cluster_max_blocks", "nvvm.maxclusterrank", is_synonym=True),
    Annotation(21, "minctasm", "nvvm.minctasm"),
    Annotation(21, "maxnreg", "nvvm.maxnreg"),
    *(
        Annotation(21, key + axis, attribute, dimension=dimension, known_since=known_since)
        for key, attribute, known_since in (
            ("maxntid", "nvvm.maxntid", 0),
            ("reqntid", "nvvm.reqntid", 0),
            ("cluster_dim_", "nvvm.cluster_dim", 20),
        )
        for dimension, axis in enumerate("xyz")
    ),
    Annotation(22, "grid_constant", "nvvm.grid_constant", place="parameter", known_since=19),
)


def current_flag_name(name: str) -> str:
    return next((row.name for row in RENAMED_FLAGS if row.older == name), name)


def flag_name_in(version: int, name: str) -> str:
    """What that LLVM calls the flag that LLVM 22 calls `name`."""
    return next((r.older for r in RENAMED_FLAGS if r.name == name and version < r.version), name)


def upgraded_flag(name: str, behaviour: int) -> tuple[str, int]:
    """The name and the behaviour that LLVM 22 gives a module flag."""
    name = current_flag_name(name)
    for row in FLAG_BEHAVIOURS:
        if name.startswith(row.prefix) and behaviour in row.older:
            return name, row.behaviour
    return name, behaviour


def protections_to_copy(flags: Mapping[str, int]) -> list[ProtectionFlag]:
    """What LLVM 22 copies to the functions of an ARM module whose flags have these values."""
    if any(flags.get(row.flag) == FLAG_WAS_COPIED for row in PROTECTION_FLAGS):
        return []
    return [row for row in PROTECTION_FLAGS if flags.get(row.flag) == 1]


def missing_layout_fields(layout: str, triple: str) -> list[LayoutField]:
    """What the target's layout has gained since this one. No triple stands for any target."""
    architecture, fields = Triple.parse(triple).architecture, layout.split("-")
    heads = {field.partition(":")[0] for field in fields}
    missing = []
    for row in LAYOUT_FIELDS:
        is_absent = row.older in fields or row.field.partition(":")[0] not in heads
        if is_absent and architecture in ("", *row.architectures):
            missing.append(row)
            fields.append(row.field)  # a later row may replace it in turn
    return missing


def upgraded_layout(layout: str, triple: str) -> str:
    """A layout with the sizes and alignments that LLVM 22's back end will use in any case."""
    missing = missing_layout_fields(layout, triple)
    older = {row.older for row in missing}
    fields = [*layout.split("-"), *(row.field for row in missing)]
    return "-".join(field for field in fields if field not in older)
