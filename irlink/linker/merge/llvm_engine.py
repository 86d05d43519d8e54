"""The `llvm` engine: LLVM's own linker merges the inputs, once each obeys the resolution."""

from __future__ import annotations

from irlink.ir.items import Comdat, directive_text
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.llvm import native
from irlink.support import workers
from irlink.support.diagnostics import Error

from .isolate import Isolation
from .plan import Plan, Planner

_KEEP = "irlink.keep"
_GUEST = ".irlink.guest."


def _rename_comdats(module: Module, names: dict[str, str]) -> None:
    for symbol in module.symbols.values() if names else ():
        if symbol.header.comdat in names:
            symbol.update(comdat=names[symbol.header.comdat])
    declared = {item.name for item in module.items_of(Comdat)}
    for item in module.items_of(Comdat):
        if names.get(item.name) in declared:
            module.remove(item)
        elif item.name in names:
            item.text = f"{lexer.spell('$', names[item.name])} = comdat {item.selection}"
            declared.add(names[item.name])


def _prepared(planner: Planner, plan: Plan) -> bytes:
    """One input, in a form that leaves LLVM's linker nothing to decide."""
    module = Module(Isolation(planner, plan).text())
    # What stays in another input's comdat goes under a name of its own until after the merge.
    owners = planner.resolution.comdats
    guests = (item.name for item in module.items_of(Comdat))
    _rename_comdats(
        module,
        {
            name: f"{name}{_GUEST}{plan.number}"
            for name in guests
            if owners[name].unit is not plan.unit
        },
    )
    # LLVM links a discardable definition only if something needs it, so an array names each.
    anchors = []
    for symbol in module.symbols.values():
        if symbol.is_definition and symbol.linkage != "appending":
            known = plan.unit.symbols.get(symbol.name)
            space = symbol.header.address_space or (known and known.shape.address_space) or 0
            value = f"addrspacecast (ptr addrspace({space}) {symbol.reference} to ptr)"
            anchors.append(f"ptr {value if space else symbol.reference}")
    module.add(f"@{_KEEP} = appending global [{len(anchors)} x ptr] [{', '.join(anchors)}]")
    return bytes(module)


def merge(planner: Planner) -> str:
    inputs = [_prepared(planner, plan) for plan in planner.plans.values()]
    # Into an empty module, as `llvm-link` does, so that the first input is like the rest.
    empty = directive_text("datalayout", planner.resolution.datalayout).encode()
    try:
        module = Module(workers.call(native.link, [empty, *inputs]))
    except native.Rejected as fault:
        raise Error(f"LLVM's linker refused: {fault.message}") from None
    module.remove(module.symbols[_KEEP])
    guests = (item.name for item in module.items_of(Comdat) if _GUEST in item.name)
    _rename_comdats(module, {name: name.rpartition(_GUEST)[0] for name in guests})
    return str(module)
