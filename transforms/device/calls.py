"""The caller's side: an id for each device function, or a stub for one that is missing."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar

from irlink.ir import Function, Module, marks
from irlink.ir.syntax.attributes import string_attribute
from irlink.support.diagnostics import checkpoint
from irlink.transforms.base import Pass
from irlink.transforms.promises import withdraw_promises

from .ids import collisions, function_id
from .marked import called_device_functions, unmatched_globs
from .stubs import keep_calls_of, make_stub, mark_cudaqs_stubs


def _is_unresolved(function: Function) -> bool:
    """A weak declaration may be missing by design: its callers test for null."""
    return function.linkage == ("available_externally" if function.is_definition else "external")


@dataclass(frozen=True)
class DeviceCall(Pass):
    """Give each called device function its "cudaq-fnid". With insert-trap, one that has no body
    gets a stub that traps instead. device=GLOB marks more functions by name."""

    name: ClassVar[str] = "device-call"
    idempotent: ClassVar[bool] = True
    insert_trap: bool = False
    device: tuple[str, ...] = ()

    def future_callees(self, symbols: Collection[str]) -> Iterable[str]:
        return [marks.TRAP_FUNCTION] if self.insert_trap else []

    def apply(self, module: Module) -> None:
        checkpoint(unmatched_globs(module, self.device))
        mark_cudaqs_stubs(module)
        stubs = []
        for function in called_device_functions(module, self.device):
            if self.insert_trap and _is_unresolved(function):
                make_stub(function)
                stubs.append(function)
            elif not function.attributes.only((marks.STUB, marks.FUNCTION_ID)):
                function.add_attributes(string_attribute("cudaq-fnid", function_id(function)))
        keep_calls_of(module, stubs)
        withdraw_promises(module, {stub.name for stub in stubs})
        checkpoint(collisions(f for f in module.functions if f.attributes.has(marks.FUNCTION_ID)))
