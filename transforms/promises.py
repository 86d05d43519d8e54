"""Takes back the attributes that a new trap makes untrue, under which LLVM would delete it."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from irlink.analysis.graphs import closure
from irlink.ir.entities import Function
from irlink.ir.fast_edits import attribute_signs, plain_calls
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax.lexer import mask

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


def _calls(function: Function) -> list[tuple[str | None, str]]:
    """Each callee, with masked text that has the call's attributes.

    The JIT comes here for most modules, and parsing them would take a tenth of its time.
    """
    if (plain := plain_calls(function.text)) is not None:
        return plain
    return [(target, mask(call.text)) for call in function.calls() for target in _targets(call)]


def _may_trap(
    module: Module, calls: Mapping[str, list[tuple[str | None, str]]], trapping: Collection[str]
) -> set[str | None]:
    callers: dict[str | None, list[str | None]] = {}
    for name, made in calls.items():
        for callee, _ in made:
            callers.setdefault(callee, []).append(name)
    aliases = [alias for alias in module.aliases if alias.header.keyword == "alias"]
    for alias in aliases:
        for target in alias.references:
            callers.setdefault(target, []).append(alias.name)
    known = {function.name for function in module.functions} | {alias.name for alias in aliases}
    unknown = [name for name in callers if name not in known]
    return set(closure([*trapping, _ANY_FUNCTION, *unknown], lambda name: callers.get(name, ())))


def withdraw_promises(module: Module, trapping: Collection[str]) -> None:
    """From these functions, all that may call them however indirectly, and those calls."""
    if not trapping:
        return
    groups = module.attribute_groups.items()
    keys = [name for name, group in groups if group.attributes.only(UNTRUE_OF_A_TRAP)]
    may_promise = attribute_signs([*keys, *UNTRUE_OF_A_TRAP]).search
    calls = {function.name: _calls(function) for function in module.definitions}
    may_trap = _may_trap(module, calls, trapping)
    suspects = [function for function in module.definitions if function.name in may_trap]
    for function in suspects:
        if any(callee in may_trap and may_promise(text) for callee, text in calls[function.name]):
            _withdraw_from_calls(function, may_trap)
    for function in suspects:
        if may_promise(mask(function.text)):
            function.remove_attributes(*UNTRUE_OF_A_TRAP)


def _withdraw_from_calls(function: Function, may_trap: set[str | None]) -> None:
    for call in function.calls():
        if not may_trap.isdisjoint(_targets(call)) and call.attributes.only(UNTRUE_OF_A_TRAP):
            kept = call.attributes.without(*UNTRUE_OF_A_TRAP)
            call.call = call.call._replace(attributes=function.module.group(kept))
