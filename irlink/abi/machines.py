"""Picks the model of a target."""

from __future__ import annotations

from irlink.ir.target import Triple

from .aarch64 import AArch64
from .arm import Arm
from .i386 import I386
from .placement import Machine
from .riscv import RiscV
from .wasm import Wasm
from .windows_x64 import WindowsX64
from .x86_64 import X86


def machine_for(text: str, abi: str = "") -> Machine | None:
    """The model for a triple and a `target-abi` flag, if there is one. No triple means x86-64."""
    triple = Triple.parse(text)
    if triple.has_short_pointers:
        return None
    is_darwin, is_windows = triple.system == "darwin", triple.system == "windows"
    match triple.architecture:
        case "" | "x86_64":
            return WindowsX64() if is_windows else X86(is_darwin)
        case "aarch64" if not is_windows:
            return AArch64(is_darwin)
        case "x86" if not is_darwin and "iamcu" not in text:
            return I386(is_windows and "cyg" not in text)
        case "arm" if triple.is_elf and "eabi" in text and not abi.startswith("apcs"):
            return Arm(triple.is_hard_float)
        case "riscv32" | "riscv64" as name:
            return RiscV(int(name[-2:]), abi)
        case "wasm32" | "wasm64" as name:
            return Wasm(int(name[-2:]))
    return None
