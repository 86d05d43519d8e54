"""What one call site proves about each of its arguments.

`noalias` has two proofs. Either the argument's object is local and has not escaped before the call,
so the callee can reach it only through its arguments; or everything that the callee touches is
accounted for, and is some other object. In both, no other argument that is used may lead to it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from irlink.analysis.constants import UNKNOWN, Cell, Known
from irlink.analysis.known_values import Values
from irlink.analysis.objects import Kind, promised
from irlink.analysis.pointer_flow import Node, Use, constant_node
from irlink.ir.instruction import Instruction
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.operations import Operand, Path, standard
from irlink.ir.syntax.types import Pointer, Type

# With these a parameter is more than its value, so nothing may be put in its place.
_SPECIAL = ("inalloca", "preallocated", "swifterror", "byref", "nest")


class Facts(NamedTuple):
    """About one argument. Each `Known` is just a constant, just a function, or just a scope."""

    fields: tuple[tuple[Path, Known], ...] = ()  # of the value; a scalar is its own one field
    memory: tuple[tuple[Cell, Known], ...] = ()  # of the descriptor that it points at
    attributes: tuple[str, ...] = ()


NO_FACTS = Facts()


class Site:
    """A call, in the function that `values` describes. `may_retype` allows facts about scopes."""

    def __init__(self, values: Values, instruction: Instruction, may_retype: bool) -> None:
        self.values, self.flow = values, values.flow
        self.instruction, self.may_retype = instruction, may_retype
        self.call = self.flow.calls[instruction]

    def facts(self, index: int, parameter: Parameter) -> Facts:
        argument = self.call.arguments[index]
        if parameter.attributes.only(_SPECIAL) or argument.attributes.only(_SPECIAL):
            return NO_FACTS
        is_copied = parameter.attributes.has("byval")
        if is_copied != argument.attributes.has("byval"):
            return NO_FACTS
        operand = Operand(argument.type, standard(argument.value))
        fields = () if is_copied else self._fields(operand, parameter)
        if not isinstance(operand.type, Pointer) or any(not known.scope for _, known in fields):
            return Facts(fields)
        pointer = self.values.of(operand)
        memory = tuple(
            (cell, fact)
            for cell in self.values.cells_behind(pointer)
            if (fact := self._as_fact(self.values.held(pointer, cell, self.instruction), cell.type))
        )
        attributes = () if is_copied else self._attributes(index, operand, parameter)
        return Facts(fields, memory, attributes)

    def _fields(self, operand: Operand, parameter: Parameter) -> tuple[tuple[Path, Known], ...]:
        found = []
        for path, type_ in (self.values.shapes.fields(operand.type) or {}).items():
            known = self.values.of(operand, path)
            if known == UNKNOWN and isinstance(type_, Pointer):
                known = Known(scope=self._scope_of_origins(constant_node(operand, path)))
            if fact := self._as_fact(known, type_):
                found.append((path, fact))
        is_result_slot = parameter.attributes.has("sret")
        return () if is_result_slot else tuple(found)

    def _as_fact(self, known: Known, type_: Type) -> Known | None:
        """Addresses of data are left out, so that calls on different arrays share a clone."""
        if known.text:
            return Known(known.text)
        if not isinstance(type_, Pointer):
            return None
        if known.base.startswith("@") and known.offset == 0 and not known.scope:
            function = self.values.program.module.function(lexer.name_of(known.base))
            if function and (function.header.address_space or 0) == type_.address_space:
                return known
        is_scoped = known.scope and not type_.address_space and self.may_retype
        return Known(scope=known.scope) if is_scoped else None

    def _scope_of_origins(self, node: Node) -> int:
        """For a pointer that a loop advances, whose value is beyond `Values`."""
        spaces = set()
        for value, path in self.flow.origins(node):
            if value.startswith("@"):
                symbol = self.values.program.module.symbols[lexer.name_of(value)]
                spaces.add(symbol.header.address_space or 0)
            elif value in self.flow.parameters and not path:
                type_ = self.flow.function.header.parameters[self.flow.parameters[value]].type
                spaces.add(type_.address_space if isinstance(type_, Pointer) else 0)
            else:
                return 0
        space, scopes = spaces.pop() if len(spaces) == 1 else 0, self.values.program.scopes
        may_leave = space in scopes.narrow and self.flow.may_stray(node)
        return space if space in scopes.all and not may_leave else 0

    def _attributes(self, index: int, operand: Operand, parameter: Parameter) -> tuple[str, ...]:
        """Those that the callee does not have already."""
        found, had = [], promised(parameter.attributes)
        if had.kind is not Kind.LOCAL and self._is_unaliased(index, constant_node(operand, ())):
            found.append("noalias")
        _, base, offset, _ = self.values.of(operand)
        if not base or offset is None:
            return tuple(found)
        target = self.values.object(base)
        if (align := math.gcd(target.align, offset)) > had.align:
            found.append(f"align {align}")
        size = target.size - offset if offset >= 0 else 0
        is_alive = not (target.may_be_freed and self._escapes(Node(base), or_during=True))
        if size > had.size and is_alive and not (target.may_be_null and offset):
            found.append(f"dereferenceable{'_or_null' * target.may_be_null}({size})")
        return tuple(found)

    def _escapes(self, origin: Node, or_during: bool = False) -> bool:
        return any(
            (or_during and escape is self.instruction)
            or self.flow.may_precede(escape, self.instruction)
            or self.values.returns_twice
            for escape in self.flow.instructions_that(Use.ESCAPE, origin)
        )

    def _is_unaliased(self, index: int, node: Node) -> bool:
        ours = self.flow.origins(node)
        kinds = {Kind.UNKNOWN if o.path else self.values.object(o.value).kind for o in ours}
        if Kind.UNKNOWN in kinds or self.call.bundles:
            return False
        others = {
            origin
            for access in self.flow.accesses[self.instruction]
            if access.argument != index
            for origin in self.flow.origins(access.node)
        }
        if not ours.isdisjoint(others):
            return False
        if kinds == {Kind.CONSTANT} or (
            kinds == {Kind.LOCAL} and not any(map(self._escapes, ours))
        ):
            return True
        return all(self.values.are_distinct(one, other) for one in ours for other in others)
