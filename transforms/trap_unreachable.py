"""Makes a reached `unreachable` stop the program."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from irlink.ir import marks
from irlink.ir.entities import Function
from irlink.ir.fast_edits import insert_before_each
from irlink.ir.marks import UNREACHABLE_CODE
from irlink.ir.module import Module
from irlink.ir.syntax.calls import Call

from .base import Pass
from .device.stubs import trap_call
from .promises import withdraw_promises

_TRAPS = (marks.TRAP_FUNCTION, "llvm.trap", "llvm.ubsantrap")
# LLVM allows no other call between this and the `unreachable`.
_PINNED = "llvm.amdgcn.cs.chain"


def _never_returns(module: Module, call: Call) -> bool:
    callee = module.function(call.callee_name)
    if callee and (callee.name in _TRAPS or callee.name.startswith(_PINNED)):
        return True
    attributes = module.expand(call.attributes)
    return attributes.has("noreturn") or bool(callee and callee.attributes.has("noreturn"))


def debug_location(function: Function) -> str:
    """What a call that is added to this function must end in."""
    scope = dict(function.header.metadata).get("!dbg")
    return f", !dbg !DILocation(line: 0, scope: {scope})" if scope else ""


@dataclass(frozen=True)
class TrapUnreachable(Pass):
    """Trap where control reaches `unreachable`, instead of running into the next function."""

    name: ClassVar[str] = "trap-unreachable"
    idempotent: ClassVar[bool] = True
    code: int = UNREACHABLE_CODE

    def future_callees(self, symbols: Collection[str]) -> Iterable[str]:
        return [marks.TRAP_FUNCTION]

    def apply(self, module: Module) -> None:
        changed = []
        for function in module.definitions:
            if "unreachable" in (text := function.text):
                trapping = insert_before_each(text, "unreachable", partial(self._trap, function))
                if trapping != text:
                    function.text = trapping
                    changed.append(function.name)
        withdraw_promises(module, changed)

    def _trap(self, function: Function, previous: Call | None) -> str:
        if previous and _never_returns(function.module, previous):
            return ""
        # A naked function is all assembly, and the trap function must not call itself.
        if function.attributes.has("naked") or function.name == marks.TRAP_FUNCTION:
            return ""
        return trap_call(function.module, self.code) + debug_location(function)
