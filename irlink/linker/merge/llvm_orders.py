"""Makes LLVM's linker follow a plan on modules that it holds in memory, or finds that it can't.

Of a loaded module, llvmlite can change only the names, linkages and visibilities of functions and
variables. So each definition that the plan keeps is made a strong one of a unique name, which LLVM
neither drops nor lets lose, and is changed back afterwards.
"""

from __future__ import annotations

from irlink.ir.syntax import lexer
from irlink.ir.target import Triple
from irlink.linker.index.summary import Symbol
from irlink.linker.inputs.outlined_module import NeedsText
from irlink.linker.resolution import appending
from irlink.linker.resolution.resolve import Entry, Rank, Resolution, is_shared
from irlink.llvm.module_linking import Change, Orders

from .edits import Edit
from .local_names import renamed_locals
from .plan import Plan, Planner

_REACHABLE_KINDS = ("function", "variable")
_KEPT_BY_LLVM = ("external", "appending")
_YIELDING = ("linkonce", "linkonce_odr", "weak", "weak_odr", "available_externally")


def _refuse_edits(plan: Plan, resolution: Resolution) -> None:
    if plan.copies or plan.followed:
        raise NeedsText("an alias or a block's address points into a definition that loses")
    for edit in plan.edits.values():
        # LLVM's linker merges constness too, and bindings are set afterwards.
        if edit._replace(binding=None, is_constant=None) != Edit():
            raise NeedsText("a symbol must be rewritten")
    if not all(resolution.lost_comdat(plan.unit, plan.unit.symbols[n]) for n in plan.unneeded):
        raise NeedsText("symbols are left out")


def _refuse_other_comdats(resolution: Resolution) -> None:
    """As a tree, LLVM's linker compares other pairs than irlink did."""
    for unit in resolution.units:
        if not unit.from_bitcode:  # only text can have a comdat with no member
            used = {symbol.comdat for symbol in unit.summary.symbols}
            if not used.issuperset(unit.summary.comdats):
                raise NeedsText("a comdat with no member might win")
        if not set(unit.summary.comdats.values()) <= {"any", "nodeduplicate"}:
            for name, selection in unit.summary.comdats.items():
                choice = resolution.comdats.get(name)
                if choice and choice.unit is not unit and selection != "nodeduplicate":
                    raise NeedsText("a comdat is chosen by its size or contents")


def _refuse_revivals(resolution: Resolution) -> None:
    """LLVM takes a member of a comdat that lost after all, if nothing else defines its name."""
    for name, entries in resolution.entries.items():
        is_open = len(entries) > 1 and resolution.winners[name].rank <= Rank.AVAILABLE_EXTERNALLY
        if is_open and any(entry.rank == Rank.DISCARDED for entry in entries):
            raise NeedsText("a symbol is defined only in a comdat that loses")


def _first_definition(entries: list[Entry]) -> Entry | None:
    return next((entry for entry in entries if entry.symbol.is_definition), None)


def _refuse_other_arrays(resolution: Resolution) -> None:
    """LLVM drops an element only if it is a constructor whose key yields to an earlier input's."""
    for name in resolution.appending:
        for part in appending.parts(resolution, name):
            unit = part.unit
            if name in appending.STRUCTORS:
                for key in map(unit.symbols.__getitem__, appending.structor_keys(part)):
                    if is_shared(key) and key.is_definition:
                        first = _first_definition(resolution.entries[key.name])
                        is_alike = first is resolution.winners[key.name]
                    else:
                        is_alike = key.is_definition and not resolution.lost_comdat(unit, key)
                    if not is_alike:
                        raise NeedsText("a constructor belongs to a global that is replaced")
            elif name in appending.USED_LISTS:
                kept = appending.kept_elements(resolution, part)
                if len(kept) < len(appending.all_elements(appending.array_header(part))):
                    raise NeedsText(f"'{name}' names a member of a comdat that loses")


def _refuse_other_aliases(resolution: Resolution, name: str) -> None:
    """llvmlite can't reach an alias or an ifunc, so LLVM must agree about it unaided."""
    winner = resolution.winners[name]
    definitions = [entry.symbol for entry in resolution.entries[name] if entry.symbol.is_definition]
    is_one_comdat = {symbol.comdat for symbol in definitions} == {winner.symbol.comdat or ""}
    if is_one_comdat:
        return
    if winner.symbol.shape.kind not in _REACHABLE_KINDS:
        linkage = winner.symbol.linkage
        if linkage != "external" and (len(definitions) > 1 or not linkage.startswith("weak")):
            raise NeedsText("LLVM might drop or replace an alias")


def _refuse_mixed_targets(resolution: Resolution) -> None:
    """An outline has its layout as it was written, and LLVM has upgraded it."""
    summaries = [unit.summary for unit in resolution.units]
    if len({summary.directives.get("datalayout", "") for summary in summaries} - {""}) > 1:
        raise NeedsText("their data layouts differ")
    in_text = [unit.summary for unit in resolution.units if not unit.from_bitcode]
    if resolution.datalayout and not all(text.directives.get("datalayout") for text in in_text):
        raise NeedsText("an input leaves its alignments to another's data layout")
    triples = {summary.directives.get("triple", "") for summary in summaries if summary.asm}
    if any(Triple.parse(triple).architecture in ("arm", "armeb") for triple in triples):
        raise NeedsText("ARM assembly must name its instruction set")


def _is_reachable(symbol: Symbol) -> bool:
    return symbol.shape.kind in _REACHABLE_KINDS and "\0" not in symbol.name


def _changes(planner: Planner, plan: Plan, renames: dict[str, str], orders: Orders) -> list[Change]:
    changes = []
    for symbol in plan.unit.summary.symbols:
        name, shape = symbol.name, symbol.shape
        linkage = shape.binding.linkage
        if not shape.is_definition:
            continue
        if name in plan.losers:
            if linkage not in _YIELDING and linkage != "appending" and _is_reachable(symbol):
                spelled = lexer.encode(name)
                changes.append((spelled, spelled, "linkonce"))
        elif linkage not in _KEPT_BY_LLVM and _is_reachable(symbol):
            if planner.resolution.lost_comdat(plan.unit, symbol):
                continue  # a local symbol, which LLVM keeps only if it is still used
            new_name = lexer.encode(renames.get(name, name))
            changes.append((lexer.encode(name), new_name, "external"))
            orders.linkages.append((new_name, linkage))
    return changes


def _bindings(planner: Planner) -> list[tuple[bytes, str, str]]:
    """LLVM's linker does not hear what a declaration says if it is unused."""
    bindings = []
    for plan in planner.plans.values():
        for name, edit in plan.edits.items():
            symbol = plan.unit.symbols[name]
            if edit.binding and edit.binding.visibility != symbol.shape.binding.visibility:
                if not _is_reachable(symbol):
                    raise NeedsText("an alias takes another visibility")
                bindings.append((lexer.encode(name), symbol.linkage, edit.binding.visibility))
    for name, entries in planner.resolution.entries.items():
        is_declared = len(entries) > 1 and planner.resolution.winners[name].rank == Rank.DECLARATION
        if is_declared and any(entry.rank == Rank.WEAK_DECLARATION for entry in entries):
            visibilities = {entry.symbol.shape.binding.visibility for entry in entries} - {""}
            bindings.append((lexer.encode(name), "external", min(visibilities, default="")))
    return bindings


def orders_for(planner: Planner) -> Orders:
    """Raises `NeedsText` if LLVM's result might differ from the splice's."""
    resolution = planner.resolution
    _refuse_mixed_targets(resolution)
    _refuse_other_comdats(resolution)
    _refuse_revivals(resolution)
    _refuse_other_arrays(resolution)
    for unit, plan in planner.plans.items():
        _refuse_edits(plan, resolution)
        for name in unit.summary.indirect:
            if is_shared(unit.symbols[name]):
                _refuse_other_aliases(resolution, name)
    source = resolution.units[0].summary.directives.get("source_filename")
    orders = Orders(
        header=lexer.encode(f"source_filename = {lexer.quote(source)}" if source else ""),
        triple=lexer.encode(resolution.triple),
        before=[],
        linkages=[],
        bindings=_bindings(planner),
    )
    for plan, renames in zip(planner.plans.values(), renamed_locals(planner), strict=True):
        orders.before.append(_changes(planner, plan, renames, orders))
    return orders
