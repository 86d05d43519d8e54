"""Decides, once, which definition of each symbol wins.

Comdats are chosen first, and a definition in a copy that lost counts only as a declaration.
Of what remains for a name, the highest rank wins; among equals the first does, except that the
largest common wins and that two strong definitions are an error. Checks, explanations, both
merge engines and the JIT all read the result.
"""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property, partial
from typing import NamedTuple

from irlink.ir.marks import QIR_PREFIX
from irlink.ir.syntax.headers import LOCAL_LINKAGES
from irlink.ir.syntax.lexer import UNNAMED
from irlink.ir.target import merged_triple
from irlink.ir.upgrades import missing_layout_fields, upgraded_layout
from irlink.linker.index.summary import Symbol, Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Location, Note, error, warning
from irlink.support.options import Options

from .comdats import Choice, choose_comdats


class Rank(IntEnum):
    DISCARDED = 0  # a definition in a comdat that lost
    WEAK_DECLARATION = 1
    DECLARATION = 2
    AVAILABLE_EXTERNALLY = 3
    STUB = 4
    LINKONCE = 5
    WEAK = 6
    COMMON = 7
    STRONG = 8
    OVERRIDE = 9


_RANKS = {
    "extern_weak": Rank.WEAK_DECLARATION,
    "available_externally": Rank.AVAILABLE_EXTERNALLY,
    "linkonce": Rank.LINKONCE,
    "linkonce_odr": Rank.LINKONCE,
    "weak": Rank.WEAK,
    "weak_odr": Rank.WEAK,
    "common": Rank.COMMON,
    "external": Rank.STRONG,
    "appending": Rank.STRONG,
}


class Entry(NamedTuple):
    """One input's declaration or definition of a name."""

    unit: InputModule
    symbol: Symbol
    rank: Rank

    @property
    def defines(self) -> bool:
        """Whether it has a body or a value that could be used."""
        return self.rank >= Rank.AVAILABLE_EXTERNALLY

    @property
    def location(self) -> Location:
        return self.unit.locate(self.symbol.name)


def is_shared(symbol: Symbol) -> bool:
    """Whether other modules can name it."""
    return symbol.shape.binding.linkage not in LOCAL_LINKAGES and symbol.name[:1] != UNNAMED


class Resolution:
    def __init__(self, units: list[InputModule], options: Options) -> None:
        self.units = units
        self.options = options
        self.findings: list[Diagnostic] = []
        self.comdats: dict[str, Choice] = choose_comdats(units, self.findings)
        self._lost_comdats = {unit: self._comdats_lost_by(unit) for unit in units}
        # Every mention of each shared name, in input order.
        self.entries: dict[str, list[Entry]] = {}
        # The definition that wins or, where there is none, the declaration that stands for all.
        self.winners: dict[str, Entry] = {}
        # Names of appending arrays, which are joined instead.
        self.appending: list[str] = []
        # The symbols that no other input can name.
        self.unshared: dict[InputModule, list[Symbol]] = {unit: [] for unit in units}
        self._collect()
        for name, entries in self.entries.items():
            self.winners[name] = entries[0] if len(entries) == 1 else self._choose(name, entries)
        self.exports = self._find_exports() if options.export else set()
        # What is needed from outside the link, and so is neither dropped nor made local.
        self.roots = {*options.roots, *options.undefined, *self.exports}
        if options.drops_unused or options.makes_local or options.pipeline:
            from .unseen_uses import replaced_allocator, unseen_uses

            self.roots |= unseen_uses(units, options)
            if options.export and "main" in self.roots:
                self.roots |= replaced_allocator(units)
        for name in options.undefined:
            if self.definition(name) is None and not _is_in_assembly(units, name):
                self.findings.append(warning(f"-u names {describe(name)}, which no input defines"))

    def _find_exports(self) -> set[str]:
        from irlink.linker.inputs.exports import exported_names, unmatched

        found = exported_names(self.units, self.options.export)
        self.findings += [unmatched(self.units, glob) for glob in found if not found[glob]]
        return {name for names in found.values() for name in names}

    def lost_comdat(self, unit: InputModule, symbol: Symbol) -> bool:
        return symbol.comdat in self._lost_comdats[unit]

    def _comdats_lost_by(self, unit: InputModule) -> set[str]:
        return {
            name
            for name in unit.summary.comdats
            if (choice := self.comdats.get(name))
            and choice.unit is not unit
            and choice.selection != "nodeduplicate"
        }

    def _collect(self) -> None:
        entries, appending = self.entries, dict[str, None]()
        new_entry = partial(tuple.__new__, Entry)  # half the cost of calling the class
        for unit in self.units:
            lost = self._lost_comdats[unit]
            for symbol in unit.summary.symbols:
                name, shape, comdat, _, _ = symbol
                rank = _RANKS.get(shape.binding.linkage)
                if rank is None or name[:1] == UNNAMED:
                    self.unshared[unit].append(symbol)
                    continue
                if not shape.is_definition:
                    rank = min(rank, Rank.DECLARATION)
                elif comdat in lost:
                    rank = Rank.DISCARDED
                elif shape.is_stub:
                    rank = Rank.STUB
                elif shape.binding.linkage == "appending":
                    appending[name] = None
                elif unit.is_override and rank > Rank.AVAILABLE_EXTERNALLY:
                    rank = Rank.OVERRIDE
                entries.setdefault(name, []).append(new_entry((unit, symbol, rank)))
        self.appending += appending

    def _choose(self, name: str, entries: list[Entry]) -> Entry:
        winner = entries[0]
        for entry in entries[1:]:
            if entry.rank < winner.rank or not (entry.defines or entry.rank > winner.rank):
                continue
            if entry.rank == Rank.OVERRIDE:
                winner = entry
            elif self.options.only_needed and winner.rank > Rank.STUB:
                continue  # it is defined already, so nothing later is needed
            elif entry.rank > winner.rank:
                winner = entry
            elif entry.rank == Rank.COMMON:
                winner = entry if entry.symbol.shape.size > winner.symbol.shape.size else winner
            elif entry.rank == Rank.STRONG and name not in self.appending:
                if self.options.allow_multiple_definition:
                    continue
                first = Note("the first definition is here", winner.location)
                message = f"{describe(name)} is defined more than once"
                way_out = "--allow-multiple-definition keeps the first, and --override FILE another"
                self.findings.append(error(message, entry.location, first, way_out))
        return winner

    def wins(self, unit: InputModule, symbol: Symbol) -> bool:
        """Whether this is the copy that stands for its name. A local symbol always is."""
        return not is_shared(symbol) or self.winners[symbol.name].unit is unit

    def definition(self, name: str) -> Entry | None:
        """The definition that the program will use, if the inputs have one."""
        winner = self.winners.get(name)
        return winner if winner and winner.rank > Rank.AVAILABLE_EXTERNALLY else None

    @cached_property
    def first_input(self) -> set[InputModule]:
        """What `--only-needed` and `--internalize` spare: all the modules of one file."""
        return {unit for unit in self.units if unit.input_number == self.units[0].input_number}

    @cached_property
    def has_typed_pointers(self) -> bool:
        """Whether the result will have typed pointers alone, so that an older LLVM may read it."""
        traits = set[str]().union(*(unit.summary.traits for unit in self.units))
        return Trait.OPAQUE_POINTERS not in traits and Trait.TYPED_POINTERS in traits

    @cached_property
    def is_qir(self) -> bool:
        flags = (flag.name for unit in self.units for flag in unit.summary.flags)
        return "qir_major_version" in flags or QIR_PREFIX in "\n".join(self.entries)

    @cached_property
    def triple(self) -> str:
        return merged_triple([unit.summary.directives.get("triple", "") for unit in self.units])

    @cached_property
    def datalayout(self) -> str:
        layout = merged_layout(self.units)
        # What a pass works out from an older layout would be wrong under the back end's.
        is_compiled = self.options.native and layout and self.triple
        return upgraded_layout(layout, self.triple) if is_compiled else layout


def _is_in_assembly(units: list[InputModule], name: str) -> bool:
    from irlink.linker.inputs.object_names import defined_in_assembly

    return any(name in defined_in_assembly(unit) for unit in units)


def merged_layout(units: list[InputModule]) -> str:
    """The first that is given, unless another is the target's layout in a newer LLVM."""
    directives = [unit.summary.directives for unit in units]
    layouts = dict.fromkeys(filter(None, (given.get("datalayout") for given in directives)))
    triple = next(filter(None, (given.get("triple") for given in directives)), "")
    return min(layouts, key=lambda layout: len(missing_layout_fields(layout, triple)), default="")


class Copy(NamedTuple):
    """One input's declaration or definition of a symbol."""

    unit: InputModule
    symbol: Symbol


def aliasee(unit: InputModule, symbol: Symbol) -> Symbol:
    """What an alias points into, in its own input. Any other symbol stands for itself."""
    return unit.symbols[unit.base_object(symbol.name)]


def winning_copy(resolution: Resolution, unit: InputModule, name: str) -> Copy:
    """The copy that stands for `name`, as `unit` means it."""
    symbol = unit.symbols[name]
    return Copy(*resolution.winners[name][:2]) if is_shared(symbol) else Copy(unit, symbol)


def final_target(resolution: Resolution, copy: Copy) -> Copy:
    """The function or variable that a use of this copy ends at, through any aliases."""
    unit, base = copy.unit, aliasee(*copy)
    winner = resolution.definition(base.name) if base is not copy.symbol else None
    if winner and is_shared(base) and not resolution.options.native:
        # An alias follows its target's name only to a later input; see `Planner`.
        order = resolution.units
        if order.index(winner.unit) > order.index(unit):
            return Copy(winner.unit, aliasee(winner.unit, winner.symbol))
    return Copy(unit, base)
