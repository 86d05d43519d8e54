"""Makes AArch64's code for a thread-local call our runtime. See objects.py for the scheme.

LLVM writes the left column, with a relocation on each line, and it becomes the right one:

    adrp x0, :tlsdesc:x               adrp x0, :got:x
    ldr  x1, [x0, :tlsdesc_lo12:x]    ldr  x1, [x0, :got_lo12:x]
    add  x0, x0, :tlsdesc_lo12:x      bl   irlink.thread_local_offset
    blr  x1                           nop

The code after it adds x0 to the thread pointer, and expects all other registers to be as they were.
"""

from __future__ import annotations

from irlink.support import elf

from .jit_object import THREAD_LOCAL_ADDRESS

_OFFSET = "irlink.thread_local_offset"
_TLSDESC_PAGE, _TLSDESC_LOAD, _TLSDESC_ADD, _TLSDESC_CALL = 562, 563, 564, 569
_GOT_PAGE, _GOT_LOAD, _CALL = 311, 312, 283
_BL, _NOP = bytes.fromhex("00000094"), bytes.fromhex("1f2003d5")


def offset_function() -> str:
    """IR for a function that turns the control block in x1 into an offset in x0."""
    pairs = [(f"x{n}", f"x{n + 1}", 16) for n in range(1, 19, 2)]
    pairs += [(f"q{n}", f"q{n + 1}", 32) for n in range(0, 32, 2)]
    lines = [
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        *(f"stp {first}, {second}, [sp, #-{size}]!" for first, second, size in pairs),
        "sub x0, x29, #16",  # where x1 was saved
        f"bl {THREAD_LOCAL_ADDRESS}",
        "mrs x1, tpidr_el0",
        "sub x0, x0, x1",
        *(f"ldp {first}, {second}, [sp], #{size}" for first, second, size in reversed(pairs)),
        "ldp x29, x30, [sp], #16",
        "ret",
    ]
    assembly = r"\0A".join(lines)
    return f"""define internal void @{_OFFSET}() naked nounwind {{
          call void asm sideeffect "{assembly}", ""()
          unreachable
        }}"""


def redirect_descriptors(file: elf.ObjectFile) -> None:
    callee = next(n for n, symbol in enumerate(file.symbols) if symbol.name == _OFFSET)
    file.retype_relocations(_TLSDESC_PAGE, _GOT_PAGE)
    file.retype_relocations(_TLSDESC_LOAD, _GOT_LOAD)
    file.retype_relocations(_TLSDESC_ADD, _CALL, symbol=callee, code=_BL)
    # ORC knows no R_AARCH64_NONE, but does nothing for this one.
    file.retype_relocations(_TLSDESC_CALL, _TLSDESC_CALL, code=_NOP)
