"""Finds what `--only-needed`, `--gc` and `--export` leave out, and why the rest is kept."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from irlink.ir.syntax.headers import LOCAL_LINKAGES
from irlink.ir.syntax.lexer import referenced_names
from irlink.linker.index.summary import Symbol
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.runtime_roots import future_callees

from . import appending
from .resolve import Resolution, is_shared

DISCARDABLE = LOCAL_LINKAGES | {"linkonce", "linkonce_odr", "available_externally"}

# One input's copy of a symbol.
Place = tuple[InputModule, str]


def _is_root(resolution: Resolution, unit: InputModule, symbol: Symbol) -> bool:
    options = resolution.options
    if symbol.linkage == "appending" or (
        symbol.name in resolution.roots
        and (is_shared(symbol) or symbol.name not in resolution.entries)
    ):
        return True
    if options.export or not symbol.is_definition or resolution.lost_comdat(unit, symbol):
        return False
    is_first = unit in resolution.first_input
    if options.only_needed and not is_first:
        return False
    will_be_local = options.internalize and not is_first
    return not (options.gc and (symbol.linkage in DISCARDABLE or will_be_local))


def _standing(resolution: Resolution, unit: InputModule, name: str) -> Place:
    """The copy that a use of `name` in `unit` reaches."""
    return (resolution.winners[name].unit if is_shared(unit.symbols[name]) else unit), name


def _associates(unit: InputModule, symbol: Symbol) -> set[str]:
    """What `!associated` names. Unlike other metadata, it can't do without its global."""
    if "!associated" not in unit.text_of(symbol):
        return set()
    node = dict(getattr(unit.header(symbol), "metadata", ())).get("!associated")
    return set(referenced_names(unit.module.metadata.text(node))) if node else set()


def _uses(resolution: Resolution, unit: InputModule, name: str) -> Iterator[Place]:
    symbol = unit.symbols[name]
    if symbol.linkage == "appending" and is_shared(symbol):
        for part in appending.parts(resolution, name):
            names = referenced_names(" ".join(appending.kept_elements(resolution, part)))
            yield from (_standing(resolution, part.unit, used) for used in sorted(names))
    elif not is_shared(symbol) or not resolution.lost_comdat(unit, symbol):
        for used in unit.references[name]:
            yield _standing(resolution, unit, used)
            # A loser may live on as a local copy, for an alias or a block's address.
            if name in unit.summary.indirect or name in unit.summary.block_addresses.get(used, ()):
                yield unit, used


def live_symbols(resolution: Resolution) -> dict[Place, Place | None]:
    """Each symbol that is needed, with the one that first needed it; None for a root."""
    kept_by: dict[Place, Place | None] = {}
    members: dict[tuple[InputModule, str | None], list[Place]] = {}
    for unit in resolution.units:
        for symbol in unit.summary.symbols:
            if _is_root(resolution, unit, symbol):
                kept_by[_standing(resolution, unit, symbol.name)] = None
            if symbol.comdat is not None and not resolution.lost_comdat(unit, symbol):
                place = _standing(resolution, unit, symbol.name)
                members.setdefault((unit, symbol.comdat), []).append(place)
    for name in future_callees(resolution.units, resolution.options):
        if hook := resolution.definition(name):
            kept_by[hook.unit, name] = None
    if resolution.options.export:
        from irlink.linker.inputs.exports import used_through_sections

        for unit, name in used_through_sections(resolution.units):
            if not resolution.lost_comdat(unit, unit.symbols[name]):
                kept_by[_standing(resolution, unit, name)] = None
    with_associates = {unit for unit in resolution.units if b"!associated" in unit.data}
    waiting = deque(kept_by)
    while waiting:
        unit, name = user = waiting.popleft()
        siblings = members.pop((unit, unit.symbols[name].comdat), [])
        if unit in with_associates:
            associates = sorted(_associates(unit, unit.symbols[name]))
            siblings += [_standing(resolution, unit, each) for each in associates]
        for place in (*_uses(resolution, unit, name), *siblings):
            if place not in kept_by:
                kept_by[place] = user
                waiting.append(place)
    return kept_by
