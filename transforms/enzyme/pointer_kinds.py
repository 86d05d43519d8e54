"""Which pointers Enzyme takes for active, and which for const.

A pointer has the kind of the one that it was computed or loaded from. Local memory is active, and
globals are const.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from irlink.analysis import call_graph, calls_any, dependents, stack_slots
from irlink.ir import Function, Instruction, Value
from irlink.ir.syntax.attributes import NO_ATTRIBUTES

from .call import Request
from .queries import gives_pointer, holds_pointer, is_address, names_global
from .region import PREFIX

_ACTIVE, _CONST = "active", "const"
_STEPS = ("load", "freeze", "extractvalue", "insertvalue", "extractelement", "insertelement")
_Pointers = dict[str, set[Value]]  # by kind


class _Context(NamedTuple):
    """A function, and for each argument whether it is an active pointer, a const one or neither."""

    function: Function
    kinds: tuple[str | None, ...]


def _allocates(instruction: Instruction) -> bool:
    if not instruction.is_call:
        return instruction.opcode == "alloca"
    callee = call_graph(instruction.function.module).target(instruction)
    declared = callee.header.result_attributes if callee else NO_ATTRIBUTES
    return declared.has("noalias") or instruction.call.result_attributes.has("noalias")


def _is_step(instruction: Instruction) -> bool:
    return (instruction.opcode in _STEPS or is_address(instruction)) and gives_pointer(instruction)


def _kind_of(value: Value, pointers: _Pointers) -> str | None:
    if names_global(value):
        return _CONST
    return next((kind for kind in (_CONST, _ACTIVE) if value in pointers[kind]), None)


class _Search:
    """Goes over each function once for each way it is called, until no result changes."""

    def __init__(
        self, body: Function, request: Request, is_const: Callable[[Instruction], bool]
    ) -> None:
        self._body, self._request, self._is_const = body, request, is_const
        self._graph = call_graph(body.module)
        self._returned: dict[_Context, set[str]] = {}
        self._callers: dict[_Context, dict[_Context, None]] = {}
        self._pending: dict[_Context, None] = {}

    @cached_property
    def _reachable(self) -> list[Function]:
        given = (primal.value for _, primal, _ in self._request.inputs)
        symbols = self._graph.reachable(self._body, *filter(names_global, given))
        return [symbol for symbol in symbols if isinstance(symbol, Function)]

    def _targets(self, call: Instruction) -> list[Function]:
        if target := self._graph.target(call):
            return [target] if target.is_definition else []
        type_ = None if calls_any(call, "llvm.") else call.function_type
        return [f for f in self._reachable if f.is_definition and f.header.value_type == type_]

    def _enter(self, context: _Context) -> set[str]:
        if context not in self._returned:
            self._returned[context], self._callers[context] = set(), {}
            self._pending[context] = None
        return self._returned[context]

    def _seeds(self, context: _Context) -> _Pointers:
        function, slots = context.function, stack_slots(context.function)
        seeds: _Pointers = {_ACTIVE: set(), _CONST: set()}
        for argument, kind in zip(function.arguments, context.kinds, strict=False):
            if kind:
                seeds[kind].add(argument)
        for instruction in function.instructions():
            if slots.slot_of(instruction):
                if instruction.opcode == "store" and names_global(instruction.value):
                    seeds[_CONST].update(slots.reached(instruction))
            elif _allocates(instruction):
                if instruction not in slots:
                    seeds[_ACTIVE].add(instruction)
            elif self._is_const(instruction) or (
                _is_step(instruction) and any(map(names_global, instruction.operands))
            ):
                seeds[_CONST].add(instruction)
        return seeds

    def _pointers(self, context: _Context) -> _Pointers:
        seeds, slots = self._seeds(context), stack_slots(context.function)
        calls = [(call, f) for call in context.function.calls() for f in self._targets(call)]
        while True:
            found = {kind: dependents(seeds[kind], _is_step, slots) for kind in seeds}
            is_complete = True
            for call, target in calls:
                inner = _Context(target, tuple(_kind_of(value, found) for value in call.arguments))
                for kind in self._enter(inner):
                    is_complete &= call in found[kind]
                    seeds[kind].add(call)
                self._callers[inner][context] = None
            if is_complete:
                return found

    def __iter__(self) -> Iterator[tuple[Function, _Pointers]]:
        module = self._body.module
        kinds = tuple(
            (_CONST if activity == "const" else _ACTIVE)
            if holds_pointer(module, primal.type)
            else None
            for activity, primal, _ in self._request.inputs
        )
        self._enter(_Context(self._body, kinds))
        while self._pending:
            context, _ = self._pending.popitem()
            function, found = context.function, self._pointers(context)
            yield function, found
            if holds_pointer(module, function.header.result):
                ends = function.instructions("ret")
                returned = {kind for end in ends if (kind := _kind_of(end.operands[0], found))}
                if not returned <= self._returned[context]:
                    self._returned[context] |= returned
                    self._pending |= self._callers[context]


def mixes_pointers(body: Function, request: Request) -> bool:
    """Whether some pointer, also in a callee, is active on one path and const on another.

    The optimiser makes `*(c ? p : q)` of `c ? *p : *q`. Enzyme then takes the const memory for its
    own shadow, in silence, unless it is told to check at run time.
    """
    search = _Search(body, request, lambda _: False)
    return any(found[_ACTIVE] & found[_CONST] for _, found in search)


def _is_foreign(instruction: Instruction) -> bool:
    """Whether it gives a pointer from where nothing is known, and so no shadow either."""
    if not instruction.is_call:
        return instruction.opcode == "inttoptr"
    callee = call_graph(instruction.function.module).target(instruction)
    is_known = (callee and callee.is_definition) or calls_any(instruction, PREFIX)
    return not is_known and gives_pointer(instruction)


def _may_keep_in_memory(function: Function, pointers: set[Value]) -> bool:
    slots = stack_slots(function)
    stored = (store.value for store in function.instructions("store") if not slots.slot_of(store))
    if any(value in pointers or names_global(value) for value in stored):
        return True
    copies = (call for call in function.calls() if calls_any(call, "llvm.memcpy", "llvm.memmove"))
    return any(call.arguments[1] in pointers or names_global(call.arguments[1]) for call in copies)


def const_pointers(body: Function, request: Request) -> dict[Function, set[Value]]:
    """The values that may point to const memory, in the body and in each function that it calls."""

    def search(is_const: Callable[[Instruction], bool]) -> dict[Function, set[Value]]:
        pointers: dict[Function, set[Value]] = {}
        for function, found in _Search(body, request, is_const):
            pointers.setdefault(function, set()).update(found[_CONST])
        return pointers

    pointers = search(_is_foreign)
    if any(_may_keep_in_memory(function, const) for function, const in pointers.items()):
        return search(lambda i: _is_foreign(i) or (i.opcode == "load" and gives_pointer(i)))
    return pointers
