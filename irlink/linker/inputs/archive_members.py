"""Chooses the members of archives that a link needs."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from irlink.support.cache import Cache
from irlink.support.options import Options, Source

from .input_module import InputModule
from .reading import read_units

if TYPE_CHECKING:
    from irlink.linker.index.summary import Symbol


def _satisfies(symbol: Symbol) -> bool:
    """Whether there is no reason to look further once this definition is in the link."""
    is_only_a_copy = symbol.linkage == "available_externally"
    return symbol.is_definition and not (symbol.is_local or symbol.shape.is_stub or is_only_a_copy)


def _wants(unit: InputModule) -> Iterator[str]:
    """As in a native link, a weak reference or an unused declaration pulls nothing in."""
    used = {name for names in unit.references.values() for name in names}
    for symbol in unit.summary.symbols:
        is_wanted = symbol.shape.is_stub or (symbol.name in used and not symbol.is_local)
        if is_wanted and symbol.linkage != "extern_weak" and not _satisfies(symbol):
            yield symbol.name


def needed_units(units: list[InputModule], options: Options) -> list[InputModule]:
    """The plain inputs, and the members that they need, whatever the order of the archives.

    With nothing but archives and no entry point, every member is taken.
    """
    members = [unit for unit in units if unit.is_archive_member]
    roots = [*options.roots, *options.undefined]
    if not members or (len(members) == len(units) and not (roots or options.export)):
        return units
    from .runtime_roots import future_callees

    if options.export:
        from .exports import exported_names

        roots += [
            name for names in exported_names(units, options.export).values() for name in names
        ]
    modules_of: dict[tuple[int, int], list[InputModule]] = {}
    for member in members:
        modules_of.setdefault((member.input_number, member.member_number), []).append(member)
    providers: dict[str, InputModule] = {}
    for is_suitable in (_satisfies, lambda symbol: symbol.shape.is_stub):
        for member in members:
            for symbol in filter(is_suitable, member.summary.symbols):
                providers.setdefault(symbol.name, member)
    # A member of an `--override` archive is needed for what it replaces, too.
    overriders = {
        symbol.name: member
        for member in members
        if member.is_override
        for symbol in filter(_satisfies, member.summary.symbols)
    }
    providers |= overriders
    chosen: set[InputModule] = set()
    defined: set[str] = set()
    wanted = deque(roots)

    def take(unit: InputModule) -> None:
        chosen.add(unit)
        names = [symbol.name for symbol in unit.summary.symbols if _satisfies(symbol)]
        defined.update(names)
        wanted.extend(name for name in names if name in overriders)
        wanted.extend(_wants(unit))

    def take_providers() -> None:
        while wanted:
            name = wanted.popleft()
            provider = providers.get(name)
            is_needed = name not in defined or name in overriders
            if is_needed and provider and provider not in chosen:
                for module in modules_of[provider.input_number, provider.member_number]:
                    module.needed_for = name
                    take(module)

    for unit in units:
        if not unit.is_archive_member:
            take(unit)
    take_providers()
    asked: set[str] = set()
    while hooks := [name for name in future_callees(chosen, options) if name not in asked]:
        asked.update(hooks)
        wanted.extend(hooks)
        take_providers()
    return [unit for unit in units if unit in chosen]


def taken_units(sources: Source | list[Source], options: Options) -> list[InputModule]:
    """Read the inputs, and choose the members of archives."""
    units = needed_units(read_units(sources, options), options)
    return units or [InputModule("<empty>", b"", Cache(False))]  # archives that gave up nothing
