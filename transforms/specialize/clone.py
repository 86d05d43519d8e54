"""Copies a function under a set of facts, and makes a call of it into a call of the copy.

The copy keeps every parameter, so a call changes little. A scope is different: the optimiser
undoes a cast to an address space and back, so only a parameter's type can carry one. A pointer
parameter is retyped, and each scoped pointer inside an aggregate or a descriptor is passed once
more, after the other arguments.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from irlink.analysis import Effects, calls_any, pointer_flow, until_edited
from irlink.analysis.constants import Cell, Contents, Known
from irlink.analysis.graphs import closure
from irlink.analysis.known_values import FOLDABLE, KnownValues
from irlink.analysis.objects import promised
from irlink.analysis.target_facts import TargetFacts
from irlink.ir import (
    Argument,
    Builder,
    Constant,
    Function,
    FunctionType,
    Instruction,
    Integer,
    Module,
    Pointer,
    Type,
    Value,
)
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import string_attribute
from irlink.ir.syntax.headers import Parameter

from .facts import NO_FACTS, Facts

# Address 0 may be valid in a scope, and the result no longer has the parameter's type.
_GENERIC_ONLY = ("nonnull", "returned", "dereferenceable_or_null")
# With one more pointer parameter, what counts as an argument's memory changes.
_MEMORY_CLAIMS = ("memory", "argmemonly", "inaccessiblemem_or_argmemonly")
_REPLACED = FOLDABLE - {"getelementptr", "insertvalue"}
_BYTE = Integer(8)


class Clone(NamedTuple):
    function: Function
    contents: Contents  # what its descriptors hold
    affected: frozenset[Instruction]  # all that may be different from the original


def _in_scope(generic: Type, scope: int) -> Pointer:
    return Pointer(scope, generic.pointee if isinstance(generic, Pointer) else None)


def _as_value(known: Known, type_: Type, module: Module) -> Value | None:
    """The constant or the function that it must be, as a value of this type."""
    if isinstance(known.value, Constant):
        return Constant(type_, known.value.text, module)
    function = known.base
    if known.value or not isinstance(function, Function) or known.offset != 0 or known.scope:
        return known.value
    if not isinstance(type_, Pointer) or function.type.address_space != type_.address_space:
        return None
    if module.is_same_type(function.type, type_):
        return function
    return Constant(type_, f"bitcast ({function.type} {function} to {type_})", module)


@until_edited
def _affected_places(function: Function) -> Callable[[int], list[int]]:
    """For an argument's index: the places, among the function's instructions, of the results and
    the calls that depend on it or on what it points at. All its clones share the answers.
    """
    places: dict[Value, int] = {found: at for at, found in enumerate(function.instructions())}
    flow = pointer_flow(function)

    def onward(value: Value) -> Iterator[Value]:
        for user in value.users if isinstance(value, (Argument, Instruction)) else ():
            if user.opcode in FOLDABLE or user.is_call:
                yield user
            if user.opcode == "store" and user.value is value:
                yield from (origin for origin, _ in flow.origins(user.pointer))
            elif calls_any(user, "llvm.mem"):
                yield from (origin for origin, _ in flow.origins(user.arguments[0]))

    @functools.cache
    def affected_by(index: int) -> list[int]:
        found: list[Value] = closure([function.arguments[index]], onward)
        return [places[value] for value in found if value in places]

    return affected_by


class _Cloner:
    def __init__(self, clone: Function) -> None:
        self.clone, self.module = clone, clone.module
        self.prologue = Builder.at_start(clone.blocks[0])
        self.generics: list[Value] = []  # the scoped parameters, cast back
        self.contents: dict[Value, dict[Cell, Known]] = {}

    def _extra(self, hint: str, generic: Type, scope: int) -> Value:
        name = self.clone.fresh_local(f"{hint}.scoped")
        extra = Parameter(_in_scope(generic, scope), value=name)
        self.clone.update(parameters=(*self.clone.header.parameters, extra))
        return self._generic(hint, extra, generic)

    def _generic(self, hint: str, scoped: Parameter, generic: Type) -> Value:
        # As text, since a parameter that is retyped keeps its old type until its uses are replaced.
        cast = self.prologue.emit(f"addrspacecast {scoped} to {generic}", f"{hint}.generic")
        self.generics.append(cast)
        return cast

    def bind(self, argument: Argument, facts: Facts) -> Parameter:
        """Put what is known in the place of an argument, and return it as the clone declares it."""
        type_, attributes = argument.type, argument.attributes.adding(*facts.attributes)
        hint = argument.name or f"v{argument.index}"
        value: Value = argument
        for path, known in facts.fields:
            member = self.module.layout.member(argument.type, path)
            if known.scope and not path:
                type_ = _in_scope(member, known.scope)
                attributes = attributes.without(*_GENERIC_ONLY)
                value = self._generic(hint, Parameter(type_, value=str(argument)), member)
                continue
            field = _as_value(known, member, self.module) or self._extra(hint, member, known.scope)
            if path:
                field = self.prologue.insertvalue(value, field, *path, name=f"{hint}.known")
            value = field
        self._replace(argument, value)
        for cell, known in facts.memory:
            if known.scope:
                passed = self._extra(hint, self.module.pointer_to(_BYTE), known.scope)
                known = known._replace(value=passed)
            self.contents.setdefault(argument, {})[cell] = known
        return argument.parameter._replace(type=type_, attributes=attributes)

    def _replace(self, old: Value, new: Value) -> None:
        subprogram = dict(self.clone.header.metadata).get("!dbg")
        if subprogram and new is not old:
            # A direct call of a function with debug info must have a location.
            for user in old.users:
                if user.is_call and not user.attachment("!dbg"):
                    nowhere = self.module.metadata.add(f"!DILocation(line: 0, scope: {subprogram})")
                    user.text += f", !dbg {nowhere}"
        old.replace_all_uses_with(new)

    def fold(self, affected: list[Instruction], effects: Effects, target: TargetFacts) -> None:
        """Replace each value that is now certain. This is what makes indirect calls direct."""
        known_values = KnownValues(self.clone, effects, target, self.contents)
        for generic in self.generics:
            known_values.holds_everywhere(generic)
        certain = {}
        for result in (found for found in affected if found.opcode in _REPLACED):
            value = _as_value(known_values.of(result), result.type, self.module)
            if value is not None and value is not result:
                certain[result] = value
        for result, value in certain.items():
            if not self.module.is_same_type(result.type, value.type):  # with typed pointers
                value = self.prologue.bitcast(value, result.type, name="typed")
            self._replace(result, value)
        for result in certain:
            result.remove()


def make_clone(
    function: Function, facts: Sequence[Facts], effects: Effects, target: TargetFacts
) -> Clone:
    """Add an internal copy of `function` for these facts."""
    stem = "function" if function.name.startswith(lexer.UNNAMED) else function.name
    clone = function.clone(f"{stem}.scoped")
    affected_by, instructions = _affected_places(function), clone.instructions()
    places = {at for i, fact in enumerate(facts) if fact != NO_FACTS for at in affected_by(i)}
    # In the order written, as a long chain is too deep to be worked out from its far end.
    affected = [instructions[place] for place in sorted(places)]
    cloner = _Cloner(clone)
    parameters = [cloner.bind(*pair) for pair in zip(list(clone.arguments), facts, strict=True)]
    extras = clone.header.parameters[len(facts) :]
    clone.update(parameters=(*parameters, *extras))
    # clang puts `optnone` on all that it compiles at -O0, and it would make the clone pointless.
    attributes = clone.attributes.without("optnone")
    if extras:
        attributes = attributes.without(*_MEMORY_CLAIMS)
    clone.set_attributes(attributes.adding(string_attribute("scoped", "1")))
    if any(fact.fields or fact.memory for fact in facts):
        cloner.fold(affected, effects, target)
    contents = {
        argument: {cell: Known(scope=k.scope) if k.scope else k for cell, k in cells.items()}
        for argument, cells in cloner.contents.items()
    }
    return Clone(clone, contents, frozenset(affected))


def redirect(instruction: Instruction, clone: Function, facts: Sequence[Facts]) -> None:
    """Call `clone` instead."""
    module, call, before = clone.module, instruction.call, Builder.before(instruction)
    arguments, extras = list(call.arguments), list[Parameter]()

    def scoped(generic: Value, scope: int) -> Parameter:
        cast = before.addrspacecast(generic, _in_scope(generic.type, scope), name="scoped")
        return Parameter(cast.type, value=str(cast))

    for index, (fields, memory, _) in enumerate(facts):
        value = instruction.arguments[index]
        for path, known in fields:
            if known.scope and path:
                extras.append(scoped(before.extractvalue(value, *path, name="field"), known.scope))
            elif known.scope:
                kept = arguments[index].attributes.without(*_GENERIC_ONLY)
                arguments[index] = scoped(value, known.scope)._replace(attributes=kept)
        for cell, known in memory:
            if known.scope:
                align = math.gcd(promised(clone.arguments[index].attributes).align, cell.offset)
                address = before.getelementptr(_BYTE, value, cell.offset, name="cell")
                field = before.load(module.pointer_to(_BYTE), address, align=align, name="field")
                extras.append(scoped(field, known.scope))
    arguments[len(facts) : len(facts)] = extras
    if extras and instruction.attributes.only(_MEMORY_CLAIMS):
        call = call._replace(
            attributes=module.group(instruction.attributes.without(*_MEMORY_CLAIMS))
        )
    instruction.call = call._replace(
        callee=clone.reference,
        type=clone.header.value_type if isinstance(call.type, FunctionType) else call.type,
        arguments=tuple(arguments),
    )
