"""The `llvm` engine: LLVM's own linker merges the inputs, once each obeys the resolution."""

from __future__ import annotations

from ..diagnostics import Error
from ..ir import lexer
from ..ir.module import Module
from ..llvm import native, workers
from .isolate import Isolation
from .plan import Plan, Planner

_KEEP = "irlink.keep"


def _anchored(planner: Planner, plan: Plan) -> bytes:
    """LLVM links a discardable definition only if something needs it, so name each in an array."""
    text = Isolation(planner, plan).text()
    anchors = []
    for symbol in Module(text).symbols.values():
        if symbol.is_definition and symbol.linkage != "appending":
            known = plan.unit.symbols.get(symbol.name)
            space = symbol.header.address_space or (known and known.shape.address_space) or 0
            value = f"addrspacecast (ptr addrspace({space}) {symbol.reference} to ptr)"
            anchors.append(f"ptr {value if space else symbol.reference}")
    array = f"[{len(anchors)} x ptr] [{', '.join(anchors)}]"
    return lexer.encode(f"{text}\n@{_KEEP} = appending global {array}\n")


def merge(planner: Planner) -> str:
    inputs = [_anchored(planner, plan) for plan in planner.plans.values()]
    try:
        module = Module(workers.call(native.link, inputs))
    except native.Rejected as fault:
        raise Error(f"LLVM's linker refused: {fault.message}") from None
    module.remove(module.symbols[_KEEP])
    return str(module)
