"""What one call site proves about each of its arguments.

`noalias` has two proofs. Either the argument's object is local and has not escaped before the call,
so the callee can reach it only through its arguments; or everything that the callee touches is
accounted for, and is some other object. In both, no other argument that is used may lead to it.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

from irlink.analysis import Node, order, pointer_flow
from irlink.analysis.calls import has_bundles
from irlink.analysis.constants import UNKNOWN, Cell, Known
from irlink.analysis.effects import Access
from irlink.analysis.known_values import KnownValues
from irlink.analysis.objects import Kind, promised
from irlink.ir import Argument, Function, Global, Instruction, Pointer, Type, Value
from irlink.ir.data_layout import Path

# With these a parameter is more than its value, so nothing may be put in its place.
_SPECIAL = ("inalloca", "preallocated", "swifterror", "byref", "nest")
_MOST_ESCAPES = 64  # that are examined for one argument


class Facts(NamedTuple):
    """About one argument. Each `Known` is just a constant, just a function, or just a scope."""

    fields: tuple[tuple[Path, Known], ...] = ()  # of the value; a scalar is its own one field
    memory: tuple[tuple[Cell, Known], ...] = ()  # of the descriptor that it points at
    attributes: tuple[str, ...] = ()


NO_FACTS = Facts()


class Site:
    """A direct call of `callee`, in the function that `known` describes."""

    def __init__(self, known: KnownValues, call: Instruction, callee: Function) -> None:
        self.known, self.call, self.callee = known, call, callee
        self.flow = pointer_flow(call.function)

    def facts(self) -> tuple[Facts, ...]:
        return tuple(map(self._facts, self.callee.arguments))

    def _facts(self, parameter: Argument) -> Facts:
        given = self.call.call.arguments[parameter.index].attributes
        if parameter.attributes.only(_SPECIAL) or given.only(_SPECIAL):
            return NO_FACTS
        is_copied = parameter.attributes.has("byval")
        if is_copied != given.has("byval"):
            return NO_FACTS
        value = self.call.arguments[parameter.index]
        if parameter.attributes.has("sret"):  # what it holds so far is of no interest
            return Facts(attributes=self._attributes(value, parameter))
        fields = () if is_copied else self._fields(value)
        if not isinstance(parameter.type, Pointer) or any(not known.scope for _, known in fields):
            return Facts(fields)
        pointer = self.known.of(value)
        memory = tuple(
            (cell, fact)
            for cell in self.known.cells_behind(pointer)
            if (fact := self._as_fact(self.known.held(pointer, cell, self.call), cell.type))
        )
        return Facts(fields, memory, () if is_copied else self._attributes(value, parameter))

    def _fields(self, value: Value) -> tuple[tuple[Path, Known], ...]:
        found = []
        for path, type_ in (self.known.target.layout.fields(value.type) or {}).items():
            known = self.known.of(value, path)
            if known == UNKNOWN and isinstance(type_, Pointer):
                known = Known(scope=self._scope_of_origins(value, path))
            if fact := self._as_fact(known, type_):
                found.append((path, fact))
        return tuple(found)

    def _as_fact(self, known: Known, type_: Type) -> Known | None:
        """Addresses of data are left out, so that calls on different arrays share a clone."""
        if known.value is not None:
            return Known(known.value)
        if not isinstance(type_, Pointer):
            return None
        if isinstance(known.base, Function) and known.offset == 0 and not known.scope:
            return known if known.base.type.address_space == type_.address_space else None
        is_scoped = known.scope and not type_.address_space and self._may_retype
        return Known(scope=known.scope) if is_scoped else None

    @cached_property
    def _may_retype(self) -> bool:
        """A `musttail` call needs the same parameters on both sides."""
        onward = self.callee.calls() if "musttail" in self.callee.text else ()
        return all(call.call.tail != "musttail" for call in (self.call, *onward))

    def _scope_of_origins(self, value: Value, path: Path) -> int:
        """For a pointer that a loop advances, whose value is beyond `KnownValues`."""
        spaces = set()
        for origin, field in self.flow.origins(value, path):
            if field or not isinstance(origin, (Global, Argument)):
                return 0
            spaces.add(origin.type.address_space if isinstance(origin.type, Pointer) else 0)
        space, target = spaces.pop() if len(spaces) == 1 else 0, self.known.target
        may_leave = space in target.narrow_scopes and self.flow.may_stray(value, path)
        return space if space in target.scopes and not may_leave else 0

    def _attributes(self, value: Value, parameter: Argument) -> tuple[str, ...]:
        """Those that the callee does not have already."""
        found, had = [], promised(parameter.attributes)
        if had.kind is not Kind.LOCAL and self._is_unaliased(value, parameter.index):
            found.append("noalias")
        _, base, offset, _ = self.known.of(value)
        if base is None or offset is None:
            return tuple(found)
        target = self.known.object(base)
        if (align := math.gcd(target.align, offset)) > had.align:
            found.append(f"align {align}")
        size = target.size - offset if offset >= 0 else 0
        if size <= had.size or (target.may_be_null and offset):
            return tuple(found)
        if not (target.may_be_freed and self._may_have_escaped(base, or_during=True)):
            name = "dereferenceable_or_null" if target.may_be_null else "dereferenceable"
            found.append(f"{name}({size})")
        return tuple(found)

    def _may_have_escaped(self, start: Value, or_during: bool = False) -> bool:
        ordering = order(self.call.function)
        return any(
            (or_during and escape is self.call)
            or number >= _MOST_ESCAPES
            or ordering.may_precede(escape, self.call)
            or self.known.returns_twice
            for number, escape in enumerate(self.known.escapes(start))
        )

    @cached_property
    def _accesses(self) -> list[Access]:
        return self.known.effects.accesses(self.call)

    def _is_unaliased(self, value: Value, index: int) -> bool:
        ours = self.flow.origins(value)
        kinds = set(map(self.known.kind, ours))
        if Kind.UNKNOWN in kinds or has_bundles(self.call):
            return False
        others: set[Node] = set()
        for access in self._accesses:
            if access.operand != index + 1:
                others |= self.flow.origins(*access.node)
        if not ours.isdisjoint(others):
            return False
        if kinds == {Kind.CONSTANT}:
            return True
        if all(self.known.are_distinct(one, other) for one in ours for other in others):
            return True
        return kinds == {Kind.LOCAL} and not any(self._may_have_escaped(start) for start, _ in ours)
