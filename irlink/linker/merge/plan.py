"""Turns a resolution into what must happen to each input's symbols.

Valid inputs can join into an invalid module, so a plan also holds the repairs: a local copy of a
loser that an alias or a `blockaddress` still points at, and a location for a call whose callee
gains debug info. The text engine splices by these plans; `isolate` applies them to one input.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from irlink.ir import marks
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.headers import Binding
from irlink.ir.syntax.lexer import quote, referenced_names
from irlink.linker.index.summary import Symbol
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.runtime_roots import may_have_device_calls
from irlink.linker.resolution import appending
from irlink.linker.resolution.resolve import Entry, Rank, Resolution, is_shared
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Note, error, warning

from .edits import Edit

_VISIBILITIES = ("hidden", "protected", "")  # the first of these that any input asks for wins
_UNNAMED_ADDRS = ("", "local_unnamed_addr", "unnamed_addr")
_NO_EDIT = Edit()


def _source_name(name: str) -> str:
    return f"{marks.SOURCE_NAME}={quote(name)}"


@lru_cache(maxsize=2**10)
def _merged_binding(winner: Binding, bindings: frozenset[Binding]) -> Binding:
    return winner._replace(
        visibility=min((each.visibility for each in bindings), key=_VISIBILITIES.index),
        unnamed_addr=min((each.unnamed_addr for each in bindings), key=_UNNAMED_ADDRS.index),
    )


class _IdConflict(NamedTuple):
    offerer: int  # the place of the copy whose id loses
    offered_id: str
    holder: int | None  # the place of the copy whose id is kept, unless that is the winner's own
    held_id: str


@lru_cache(maxsize=2**10)
def _merged_marks(
    own: tuple[str, ...], *offers: tuple[str, ...]
) -> tuple[Attributes, list[_IdConflict]]:
    """The first value of each mark stays. Thousands of device functions share one answer."""
    held, holder, conflicts = Attributes(own), None, []
    for place, offered in enumerate(map(Attributes, offers)):
        ours, theirs = held.value(marks.FUNCTION_ID), offered.value(marks.FUNCTION_ID)
        if ours and theirs and ours != theirs:
            conflicts.append(_IdConflict(place, theirs, holder, ours))
        if theirs and not ours:
            holder = place
        held = offered.adding(*held)
    return held, conflicts


class Plan:
    """What happens to one input."""

    def __init__(self, unit: InputModule, number: int) -> None:
        self.unit = unit
        self.number = number
        # Another input's copy stands for these.
        self.losers: set[str] = set()
        # Nothing that is kept needs these, and no other copy stands for them.
        self.unneeded: set[str] = set()
        self.edits: dict[str, Edit] = {}
        # Losers that stay as local symbols too, each with the edit that makes it one.
        self.copies: dict[str, Edit] = {}
        # Losers whose aliases follow the winner.
        self.followed: set[str] = set()

    def edit(self, name: str, **changes: Any) -> None:
        earlier = self.edits.get(name)
        self.edits[name] = earlier._replace(**changes) if earlier else Edit(**changes)

    def keeps(self, name: str) -> bool:
        return name not in self.losers and name not in self.unneeded


class Planner:
    def __init__(self, resolution: Resolution) -> None:
        self.resolution = resolution
        self.findings: list[Diagnostic] = []
        self.plans = {unit: Plan(unit, number) for number, unit in enumerate(resolution.units)}
        self._made_up: set[str] = set()
        for name, entries in resolution.entries.items():
            winner = resolution.winners[name]
            if winner.rank == Rank.DISCARDED:
                self.plans[winner.unit].edit(name, declare=True)
            if len(entries) > 1:
                self._merge(winner, entries)
        if resolution.options.drops_unused:
            self._leave_out_unneeded()
        for plan in self.plans.values():
            self._leave_out_lost_locals(plan)
            self._keep_what_aliases_need(plan)
            self._keep_addressed_blocks(plan)
            self._locate_calls(plan)
        if may_have_device_calls(resolution.units, resolution.options):
            from .device_names import renamable_device_functions

            for unit, name in renamable_device_functions(resolution):
                self.plans[unit].edit(name, marks=(_source_name(name),))

    def fresh_name(self, plan: Plan, name: str) -> str:
        """A name that nothing has. It depends on the input's place, not on what others hold."""
        fresh = f"{name}.m{plan.number}"
        while (
            fresh in self._made_up or fresh in self.resolution.entries or fresh in plan.unit.symbols
        ):
            fresh += "_"
        self._made_up.add(fresh)
        return fresh

    def is_made_up(self, name: str) -> bool:
        return name in self._made_up

    def _merge(self, winner: Entry, entries: list[Entry]) -> None:
        """The winner takes on what the others say of the symbol."""
        name, shape = winner.symbol.name, winner.symbol.shape
        for entry in entries:
            if entry is not winner:
                self.plans[entry.unit].losers.add(name)
                if entry.defines and entry.symbol.comdat is not None:
                    self._keep_undeduplicated(entry)
        shapes = {entry.symbol.shape for entry in entries}
        if len(shapes) == 1 or name in self.resolution.appending:
            return
        plan = self.plans[winner.unit]
        binding = _merged_binding(shape.binding, frozenset([s.binding for s in shapes]))
        if binding != shape.binding:
            if binding.visibility:
                binding = binding._replace(dll_storage="")
            is_discarded = winner.rank == Rank.DISCARDED
            plan.edit(name, binding=binding.with_linkage("external") if is_discarded else binding)
        if winner.rank == Rank.COMMON:
            align = max(s.align for s in shapes if s.binding.linkage == "common")
            if align != shape.align:
                plan.edit(name, align=align)
        is_only_declared = not winner.defines and all(s.kind == "variable" for s in shapes)
        if is_only_declared and shape.is_constant and not all(s.is_constant for s in shapes):
            plan.edit(name, is_constant=False)
        if any(s.marks for s in shapes):
            self._inherit_marks(winner, entries)

    def _inherit_marks(self, winner: Entry, entries: list[Entry]) -> None:
        """An alias has no attributes, so the function behind it inherits in its place."""
        name, unit, heir = winner.symbol.name, winner.unit, winner.symbol
        if heir.shape.kind == "alias":
            heir = unit.symbols[unit.base_object(name)]
        if heir.shape.kind != "function":
            return
        plan = self.plans[unit]
        held = heir.shape.marks + plan.edits.get(heir.name, _NO_EDIT).marks
        if heir is not winner.symbol and not held:  # callers know it by the alias's name
            held = (_source_name(name),)
        held, conflicts = _merged_marks(held, *[entry.symbol.shape.marks for entry in entries])
        for offerer, theirs, holder, ours in conflicts:
            message = f"{describe(name)} has the id {theirs} here, but keeps the id {ours}"
            note = Note("that id is here", (winner if holder is None else entries[holder]).location)
            self.findings.append(warning(message, entries[offerer].location, note))
        if added := sorted(set(held) - set(heir.shape.marks)):
            plan.edit(heir.name, marks=tuple(added))

    def _copy(self, plan: Plan, symbol: Symbol, linkage: str = "internal") -> str:
        if symbol.name not in plan.copies:
            plan.copies[symbol.name] = Edit(
                binding=symbol.shape.binding.with_linkage(linkage),
                leave_comdat=self.resolution.lost_comdat(plan.unit, symbol),
                new_name=self.fresh_name(plan, symbol.name),
            )
        return plan.copies[symbol.name].new_name or ""

    def _keep_undeduplicated(self, loser: Entry) -> None:
        choice = self.resolution.comdats.get(loser.symbol.comdat or "")
        winner = self.resolution.winners[loser.symbol.name]
        if not (choice and choice.selection == "nodeduplicate" and winner.defines):
            return
        if loser.symbol.shape.kind == "variable":
            self._copy(self.plans[loser.unit], loser.symbol, "private")
        else:
            message = (
                f"{describe(loser.symbol.name)} is in a 'nodeduplicate' comdat and is defined "
                "twice, which only variables may be"
            )
            self.findings.append(error(message, loser.location, Note("also here", winner.location)))

    def _leave_out_unneeded(self) -> None:
        from irlink.linker.resolution.liveness import live_symbols

        live = live_symbols(self.resolution)
        for unit, plan in self.plans.items():
            for symbol in unit.summary.symbols:
                name = symbol.name
                holder = self.resolution.winners[name].unit if is_shared(symbol) else unit
                if (holder, name) not in live:
                    plan.unneeded.add(name)
                    plan.losers.discard(name)
                    plan.copies.pop(name, None)

    def _leave_out_lost_locals(self, plan: Plan) -> None:
        """A local symbol goes with its comdat, unless something that stays still uses it."""
        unit, resolution = plan.unit, self.resolution
        doomed = {s.name for s in resolution.unshared[unit] if resolution.lost_comdat(unit, s)}
        if not doomed or unit.is_outlined:  # LLVM's linker has the same rule
            return
        waiting: list[str] = []
        for name, used in unit.references.items():
            if name in resolution.appending:
                (entry,) = (e for e in resolution.entries[name] if e.unit is unit)
                kept = appending.kept_elements(resolution, entry) if entry.defines else []
                waiting += referenced_names(" ".join(kept))
            elif name not in doomed and self._keeps_body(plan, name):
                waiting += used
        while waiting:
            if (name := waiting.pop()) in doomed:
                doomed.remove(name)
                if self._was_replaced(plan, name):
                    plan.edit(name, declare=True)
                else:
                    waiting += unit.references[name]
        plan.unneeded |= doomed

    def _was_replaced(self, plan: Plan, name: str) -> bool:
        """`llvm-link` leaves only a declaration of a member whose comdat a later input takes."""
        owner = self.resolution.comdats[plan.unit.symbols[name].comdat or ""].unit
        return self.plans[owner].number > plan.number and not self.resolution.options.native

    def _keeps_body(self, plan: Plan, name: str) -> bool:
        return plan.keeps(name) and not plan.edits.get(name, Edit()).declare

    def _keep_what_aliases_need(self, plan: Plan) -> None:
        """As in LLVM, an alias keeps its own target when that yields to an earlier input's."""
        unit = plan.unit
        waiting = [name for name in unit.summary.indirect if self._keeps_body(plan, name)]
        while waiting:
            name = waiting.pop()
            copies = []
            for target in unit.summary.indirect[name]:
                symbol = unit.symbols[target]
                if not symbol.is_definition or self._keeps_body(plan, target):
                    continue
                winner = self.resolution.definition(target)
                is_later = winner and self.plans[winner.unit].number > plan.number
                may_follow = is_later and not self.resolution.options.native
                if winner and may_follow and _can_stand_in(winner.symbol, symbol):
                    plan.followed.add(target)
                    continue
                waiting += [target] * (
                    target in unit.summary.indirect and target not in plan.copies
                )
                copies.append((target, self._copy(plan, symbol)))
            if copies and name in plan.copies:
                plan.copies[name] = plan.copies[name]._replace(copies=tuple(copies))
            elif copies:
                plan.edit(name, copies=tuple(copies))

    def _keep_addressed_blocks(self, plan: Plan) -> None:
        unit = plan.unit
        for name, users in unit.summary.block_addresses.items():
            if self._keeps_body(plan, name):
                continue
            for user in users:
                if user and not self._keeps_body(plan, user):
                    continue
                if not user or is_shared(unit.symbols[user]):
                    message = (
                        f"{describe(user) if user else 'metadata'} holds the address of a block "
                        f"in {describe(name)}, but another definition of that function wins"
                    )
                    winner = Note("the winner is here", self.resolution.winners[name].location)
                    self.findings.append(error(message, unit.locate(user or name), winner))
                    continue
                copy = self._copy(plan, unit.symbols[name])
                plan.edit(user, copies=(*plan.edits.get(user, Edit()).copies, (name, copy)))
        for name, edit in plan.copies.items():
            if unit.symbols[name].shape.kind == "function":  # it may address its own blocks
                plan.copies[name] = edit._replace(copies=((name, edit.new_name or ""),))

    def _locate_calls(self, plan: Plan) -> None:
        for callee, callers in plan.unit.summary.unlocated_calls.items():
            if (
                callee in plan.losers
                and self.resolution.winners[callee].symbol.shape.has_debug_info
            ):
                for caller in callers:
                    edits = plan.copies if caller in plan.copies else plan.edits
                    edit = edits.get(caller, Edit())
                    edits[caller] = edit._replace(locate_calls=(*edit.locate_calls, callee))


def _can_stand_in(winner: Symbol, loser: Symbol) -> bool:
    """LLVM lets no alias point at an alias that could be replaced, and a resolver is a function."""
    is_replaceable_alias = winner.shape.kind == "alias" and winner.linkage in ("weak", "linkonce")
    is_function = loser.shape.kind == "function"
    return not is_replaceable_alias and (winner.shape.kind == "function" or not is_function)
