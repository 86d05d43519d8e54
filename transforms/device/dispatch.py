"""The provider's side: a handler that calls each device function by its id."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from irlink.ir import Function, Module, marks
from irlink.support.demangle import spellings
from irlink.support.diagnostics import Error, checkpoint, error
from irlink.transforms.base import Pass

from .ids import Unserviceable, source_name
from .marked import device_functions, unmatched_globs
from .stubs import mark_cudaqs_stubs


def _check_target(module: Module) -> None:
    if module.layout.pointer_bits(0) != 64 or "E" in module.datalayout.split("-"):
        raise Error("the pass 'device-dispatch' needs a little-endian target with 64-bit pointers")


@dataclass(frozen=True)
class DeviceDispatch(Pass):
    """Add a handler for CUDA-Q's realtime requests, which calls each device function by its MD5
    or its FNV-1a id. handler=NAME names it, and device=GLOB marks more functions."""

    name: ClassVar[str] = "device-dispatch"
    handler: str = "irlink_device_dispatch"
    device: tuple[str, ...] = ()

    def apply(self, module: Module) -> None:
        # Every link with device calls imports this file, and few run the pass.
        from .code import add_code
        from .handler import Served, handler_code
        from .signatures import declaration_of, declarations

        _check_target(module)
        mark_cudaqs_stubs(module)
        declared = declarations(module)
        served = [
            Served.function(function, declaration_of(source_name(function), declared))
            for function in self._functions(module)
            if not function.attributes.has(marks.STUB)
        ]
        known = {key for f in module.functions for key in spellings(source_name(f)) if declared}
        served += (Served.elsewhere(n, declared[n]) for n in declared if n not in known)
        if not served:
            how = "mark them with IRLINK_DEVICE_CALL, IRLINK_DEVICE_DECLARE or --device GLOB"
            raise Unserviceable(
                error("the pass 'device-dispatch' finds no device function", None, how)
            )
        self._free_the_name(module)
        add_code(module, handler_code(self.handler, served), [each.callee for each in served])

    def _functions(self, module: Module) -> list[Function]:
        from .requests import is_requested, requested_ids

        checkpoint(unmatched_globs(module, self.device))
        marked, ids = set(device_functions(module, self.device)), requested_ids(module)
        return [f for f in module.functions if f in marked or is_requested(source_name(f), ids)]

    def _free_the_name(self, module: Module) -> None:
        """A transport among the inputs declares the handler."""
        present = module.symbols.get(self.handler)
        if present is None:
            return
        if present.is_definition:
            message = f"the module already defines '{self.handler}'"
            raise Error(error(message, present.location, "give device-dispatch<handler=NAME>"))
        module.declare(f"declare void {present.reference}(ptr, ptr, i64)")  # refuses another type
        module.remove(present)
