"""Makes a reached `unreachable` stop the program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from irlink.ir import marks
from irlink.ir.body import Instruction
from irlink.ir.module import Module

from .base import Pass
from .device_call import UNREACHABLE_CODE, trap_call

_TRAPS = (marks.TRAP_FUNCTION, "llvm.trap", "llvm.ubsantrap")
# LLVM allows no other call between this and the `unreachable`.
_PINNED = "llvm.amdgcn.cs.chain"


def _follows_noreturn_call(end: Instruction) -> bool:
    previous = end.previous
    if previous is None or previous.opcode != "call":
        return False
    module, call = end.function.module, previous.call
    callee = module.function(call.callee_name)
    if callee and (callee.name in _TRAPS or callee.name.startswith(_PINNED)):
        return True
    if callee and callee.attributes.has("noreturn"):
        return True
    return module.expand(call.attributes).has("noreturn")


@dataclass(frozen=True)
class TrapUnreachable(Pass):
    """Trap where control reaches `unreachable`, instead of running into the next function."""

    name: ClassVar[str] = "trap-unreachable"
    idempotent: ClassVar[bool] = True
    code: int = UNREACHABLE_CODE

    def apply(self, module: Module) -> None:
        for function in module.definitions:
            for end in function.instructions("unreachable"):
                # A naked function is all assembly, and the trap function must not call itself.
                if function.name == marks.TRAP_FUNCTION or function.attributes.has("naked"):
                    break
                if not _follows_noreturn_call(end):
                    end.insert_before(trap_call(module, self.code) + debug_location(end))


def debug_location(model: Instruction) -> str:
    """What a call that is put beside `model` must end in, where its function has debug info."""
    scope = dict(model.function.header.metadata).get("!dbg")
    if scope is None:
        return ""
    return f", !dbg {model.attachment('!dbg') or f'!DILocation(line: 0, scope: {scope})'}"
