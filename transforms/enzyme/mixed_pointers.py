"""Finds a pointer that is active on one path and const on another.

The optimiser makes `*(c ? p : q)` of `c ? *p : *q`. Enzyme then takes the const memory for its own
shadow, in silence, unless it is told to check at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from irlink.analysis import call_graph, def_use
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import NO_ATTRIBUTES
from irlink.transforms.enzyme import old_flow as stack_slots
from irlink.transforms.enzyme.old_flow import Flow

from .call import Request

_ACTIVE, _CONST = "active", "const"
_STEPS = ("load", "freeze", "extractvalue", "insertvalue", "extractelement", "insertelement")

_Kinds = tuple[str | None, ...]


class _Context(NamedTuple):
    """A function, and for each argument whether it is an active pointer, a const one or neither."""

    function: Function
    kinds: tuple[str | None, ...]


def _gives_pointer(each: Instruction) -> bool:
    return def_use.holds_pointer(each.function.module, def_use.result_type(each))


def _allocates(each: Instruction) -> bool:
    if not each.is_call:
        return each.opcode == "alloca"
    callee = each.function.module.function(each.call.callee_name)
    declared = callee.header.result_attributes if callee else NO_ATTRIBUTES
    return declared.has("noalias") or each.call.result_attributes.has("noalias")


class _Search:
    """Goes over each function once for each way it is called, until no result changes."""

    def __init__(self, body: Function, is_const: Callable[[Instruction], bool]) -> None:
        self._body, self._is_const = body, is_const
        self._returned: dict[_Context, set[str]] = {}
        self._callers: dict[_Context, dict[_Context, None]] = {}
        self._pending: dict[_Context, None] = {}

    @cached_property
    def _reachable(self) -> list[Function]:
        reached = call_graph.reached_from(self._body.module, [self._body.name])
        return [f for f in self._body.module.definitions if f.name in reached]

    def _targets(self, call: Instruction) -> list[Function]:
        if not stack_slots.is_indirect(call):
            return list(filter(None, [call_graph.definition_called(call)]))
        return [f for f in self._reachable if f.header.value_type == call.call.function_type]

    def _enter(self, context: _Context) -> set[str]:
        if context not in self._returned:
            self._returned[context], self._callers[context] = set(), {}
            self._pending[context] = None
        return self._returned[context]

    def _pointers(self, context: _Context) -> dict[str, set[str]]:
        """The function's pointers of each kind."""
        function, flow = context.function, Flow(context.function)
        steps = {
            each
            for each in flow.instructions
            if (each.opcode in _STEPS or def_use.is_address(each)) and _gives_pointer(each)
        }
        seeds = {
            _ACTIVE: {def_use.name(i) for i in flow.instructions if _allocates(i)}
            - {*flow.variables},
            _CONST: {def_use.name(each) for each in steps if lexer.referenced_names(each.text)},
        }
        seeds[_CONST].update(
            def_use.name(each)
            for each in flow.instructions
            if each.result and def_use.name(each) not in flow.reads and self._is_const(each)
        )
        for parameter, kind in zip(stack_slots.parameters(function), context.kinds, strict=False):
            if kind:
                seeds[kind].add(parameter)
        calls = [(call, target) for call in function.calls() for target in self._targets(call)]
        while True:
            found = {kind: flow.spread(seeds[kind], steps.__contains__) for kind in seeds}
            for call, target in calls:
                kinds = tuple(_kind_of(value, found) for value in stack_slots.arguments(call))
                inner = _Context(target, kinds)
                for kind in self._enter(inner):
                    seeds[kind].add(def_use.name(call))
                self._callers[inner][context] = None
            if all(seeds[kind] <= found[kind] for kind in seeds):
                return found

    def pointers(self, kinds: _Kinds) -> Iterator[tuple[Function, dict[str, set[str]]]]:
        self._enter(_Context(self._body, kinds))
        while self._pending:
            context, _ = self._pending.popitem()
            found = self._pointers(context)
            yield context.function, found
            returned = _returned_kinds(context.function, found)
            if not returned <= self._returned[context]:
                self._returned[context] |= returned
                self._pending |= self._callers[context]


def _kind_of(value: str, found: dict[str, set[str]]) -> str | None:
    if lexer.referenced_names(value):
        return _CONST
    return next((kind for kind in (_CONST, _ACTIVE) if value in found[kind]), None)


def _returned_kinds(function: Function, found: dict[str, set[str]]) -> set[str]:
    if not def_use.holds_pointer(function.module, function.header.result):
        return set()
    ends = function.instructions("ret")
    results = [*def_use.used_by(ends), *(end.text for end in ends)]
    return {kind for value in results if (kind := _kind_of(value, found))}


def mixes_pointers(body: Function, request: Request) -> bool:
    """Whether the body has such a pointer, or any function that it calls has."""
    kinds = tuple(
        (_CONST if activity == "const" else _ACTIVE)
        if def_use.holds_pointer(body.module, primal.type)
        else None
        for activity, primal, _ in request.arguments
    )
    search = _Search(body, lambda _: False)
    return any((found[_ACTIVE] & found[_CONST]) - {""} for _, found in search.pointers(kinds))


def _is_foreign(instruction: Instruction) -> bool:
    """Whether it gives a pointer from where nothing is known, and so no shadow either."""
    if instruction.is_call and not call_graph.definition_called(instruction):
        is_marker = def_use.calls_any(instruction, "irlink.ad.")
        return _gives_pointer(instruction) and not (_allocates(instruction) or is_marker)
    return instruction.opcode == "inttoptr"


def _keeps_const_pointer(function: Function, const: set[str]) -> bool:
    variables = Flow(function).variables
    for store in function.instructions("store"):
        stored, address = def_use.operation(store).operands
        is_const = stored.value in const or lexer.referenced_names(stored.value)
        if is_const and address.value not in variables:
            return True
    return any(def_use.calls_any(call, "llvm.memcpy", "llvm.memmove") for call in function.calls())


def const_pointers(body: Function, request: Request) -> dict[Function, set[str]]:
    """The values that may point to const memory, in the body and in each function that it calls."""
    kinds = tuple(
        _CONST if activity == "const" and def_use.holds_pointer(body.module, primal.type) else None
        for activity, primal, _ in request.arguments
    )

    def search(is_const: Callable[[Instruction], bool]) -> dict[Function, set[str]]:
        pointers: dict[Function, set[str]] = {}
        for function, found in _Search(body, is_const).pointers(kinds):
            pointers.setdefault(function, set()).update(found[_CONST])
        return pointers

    pointers = search(_is_foreign)
    if any(_keeps_const_pointer(*pair) for pair in pointers.items()):
        return search(lambda i: _is_foreign(i) or (i.opcode == "load" and _gives_pointer(i)))
    return pointers
