"""Takes back the attributes that a new trap makes untrue, under which LLVM would delete it."""

from __future__ import annotations

from collections.abc import Collection

from irlink.analysis.graphs import closure
from irlink.ir.entities import Alias, Function
from irlink.ir.fast_edits import may_have_attribute
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module

# With these, a call whose result is not needed is dropped or moved, and stores before it are too.
UNTRUE_OF_A_TRAP = (
    "willreturn",
    "speculatable",
    "memory",
    "readnone",
    "readonly",
    "writeonly",
    "argmemonly",
    "inaccessiblememonly",
    "inaccessiblemem_or_argmemonly",
)
# In the place of a callee's name: a call through a pointer may reach any function.
_ANY_FUNCTION = None


def _targets(call: Instruction) -> list[str | None]:
    return [] if call.call.callee.startswith("asm") else [call.call.callee_name]


def _callees(module: Module, name: str | None) -> list[str | None]:
    symbol = module.symbols.get(name or "")
    if isinstance(symbol, Function):
        return [target for call in symbol.calls() for target in _targets(call)]
    if isinstance(symbol, Alias) and symbol.header.keyword == "alias":
        return list(symbol.references)
    return [_ANY_FUNCTION]


def _promising(module: Module) -> tuple[list[Function], list[Instruction]]:
    """The definitions and the calls that make a promise.

    The JIT comes here for most modules, and parsing only what may hold one is much faster.
    """
    groups = module.attribute_groups.items()
    keys = [name for name, group in groups if group.attributes.only(UNTRUE_OF_A_TRAP)]
    keys += UNTRUE_OF_A_TRAP
    suspects = [f for f in module.definitions if may_have_attribute(f.text, keys)]
    calls = [call for f in suspects for call in f.calls() if may_have_attribute(call.text, keys)]
    return (
        [function for function in suspects if function.attributes.only(UNTRUE_OF_A_TRAP)],
        [call for call in calls if call.attributes.only(UNTRUE_OF_A_TRAP)],
    )


def withdraw_promises(module: Module, trapping: Collection[str]) -> None:
    """From these functions, all that may call them however indirectly, and those calls."""
    if not trapping:
        return
    functions, calls = _promising(module)
    callers: dict[str | None, list[str | None]] = {}

    def note_callees(name: str | None) -> list[str | None]:
        callees = _callees(module, name)
        for callee in callees:
            callers.setdefault(callee, []).append(name)
        return callees

    # Only what lies below a promise matters, and that is a small part of most modules.
    called = [target for call in calls for target in _targets(call)]
    closure([*(function.name for function in functions), *called], note_callees)
    may_trap = set(closure([*trapping, _ANY_FUNCTION], lambda name: callers.get(name, ())))
    for call in calls:
        if not may_trap.isdisjoint(_targets(call)):
            kept = call.attributes.without(*UNTRUE_OF_A_TRAP)
            call.call = call.call._replace(attributes=module.group(kept))
    for function in functions:
        if function.name in may_trap:
            function.remove_attributes(*UNTRUE_OF_A_TRAP)
