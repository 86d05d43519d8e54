"""Gives each input the names and numbers that it will have in the spliced module."""

from __future__ import annotations

import re

from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import CONSTANT_WORDS, elements, typed_value
from irlink.ir.syntax.types import Array, Named, Pointer, Struct, Type, Vector
from irlink.linker.index.summary import Trait

from .local_names import renamed_locals
from .plan import Plan, Planner
from .renaming import Renaming, dense_numbers
from .type_table import TypeTable

# Prefixes have up to four digits and numbers up to six, which fits in 32 bits up to 4293.
_MOST_INPUTS_WITH_PREFIXES = 3000
_TAKE_A_NAME = ("no_cfi", "dso_local_equivalent")


def _members(plan: Plan, aggregate: Type, count: int) -> list[tuple[Plan, Type]]:
    body = plan.unit.module.resolve(aggregate)
    if isinstance(body, (Array, Vector)):
        return [(plan, body.element)] * count
    assert isinstance(body, Struct)
    return [(plan, field) for field in body.fields]


def with_casts_outside(text: str, renaming: Renaming) -> str:
    """`no_cfi` and `dso_local_equivalent` take only a bare name, so a cast must go around them."""
    if not any(word in text for word in _TAKE_A_NAME):
        return text
    for name, cast in renaming.symbols.items():
        if cast[0] != "@":
            before, reference, after = cast.rpartition(f" {lexer.spell('@', name)} to ")
            pattern = rf"({'|'.join(_TAKE_A_NAME)})(?:\s|{lexer.COMMENT})*{re.escape(cast)}"
            parts = re.split(pattern, text)
            parts[1::2] = [f"{before} {word}{reference}{after}" for word in parts[1::2]]
            text = "".join(parts)
    return text


class Naming:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._resolution = planner.resolution
        self._is_typed = planner.resolution.has_typed_pointers
        plans = list(planner.plans.values())
        self.types = TypeTable(self._resolution.units)
        self.locals = renamed_locals(planner)
        self._counts = {"!": 0, "#": 0}
        self._is_dense = len(plans) > _MOST_INPUTS_WITH_PREFIXES or any(
            Trait.IRREGULAR_NUMBERS in plan.unit.summary.traits for plan in plans
        )
        self._first_prefix = 1
        while len(plans) + 1 > 9 * self._first_prefix:
            self._first_prefix *= 10
        self.renamings = {plan.unit: self._renaming(plan) for plan in plans}

    def node(self, index: int) -> str:
        """A reference for a node that the link itself makes."""
        if self._is_dense:
            return f"!{self._counts['!'] + index}"
        return f"!{self._first_prefix + len(self.locals)}{index}"

    def _renaming(self, plan: Plan) -> Renaming:
        symbols = {old: lexer.spell("@", new) for old, new in self.locals[plan.number].items()}
        symbols |= self._casts(plan)
        types = {old: lexer.spell("%", new) for old, new in self.types.renames[plan.number].items()}
        if self._is_dense:
            return Renaming("", dense_numbers(plan.unit.text, self._counts), symbols, types)
        return Renaming(str(self._first_prefix + plan.number), {}, symbols, types)

    def final_type(self, plan: Plan, type_: Type) -> Type:
        if isinstance(type_, Named):
            return Named(self.types.renames[plan.number].get(type_.name, type_.name))
        return type_.map(lambda inner: self.final_type(plan, inner))

    def converted(self, value: str, source: tuple[Plan, Type], target: tuple[Plan, Type]) -> str:
        """A constant of one input's type, as one of another's type of the same structure."""
        old, new = self.final_type(*source), self.final_type(*target)
        if old == new or value in CONSTANT_WORDS:
            return value
        if isinstance(new, Pointer):
            return f"bitcast ({old} {value} to {new})" if self._is_typed else value
        if value[0] not in "{[<":
            return value
        given = [typed_value(each)[1] for each in elements(value)]
        ours, theirs = (_members(*each, len(given)) for each in (source, target))
        members = ", ".join(
            f"{self.final_type(*to)} {self.converted(member, of, to)}"
            for member, of, to in zip(given, ours, theirs, strict=True)
        )
        body = target[0].unit.module.resolve(target[1])
        if isinstance(body, Struct):
            return f"<{{ {members} }}>" if body.packed else f"{{ {members} }}"
        return f"[{members}]" if isinstance(body, Array) else f"<{members}>"

    def _pointer(self, plan: Plan, name: str) -> Pointer:
        symbol = plan.unit.symbols[name]
        if not self._is_typed:
            return Pointer(symbol.shape.address_space)
        value_type = plan.unit.header(symbol).value_type
        return Pointer(symbol.shape.address_space, self.final_type(plan, value_type))

    def _casts(self, plan: Plan) -> dict[str, str]:
        """Where a winner has another type or address space than an input expects, it is cast."""
        casts = {}
        winners, symbols = self._resolution.winners, plan.unit.symbols
        for name in plan.losers:
            winner = winners[name]
            same_space = winner.symbol.shape.address_space == symbols[name].shape.address_space
            if (same_space and not self._is_typed) or name in self._resolution.appending:
                continue
            actual = self._pointer(self._planner.plans[winner.unit], name)
            if actual != (expected := self._pointer(plan, name)):
                cast = "bitcast" if same_space else "addrspacecast"
                casts[name] = f"{cast} ({actual} {lexer.spell('@', name)} to {expected})"
        return dict(sorted(casts.items()))
