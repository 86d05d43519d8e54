"""Chooses the members of archives that a link needs."""

from __future__ import annotations

from irlink.support.cache import Cache
from irlink.support.options import Options, Source

from .input_module import InputModule
from .reading import print_bitcode, read_as_given


def needed_units(units: list[InputModule], options: Options) -> list[InputModule]:
    """The plain inputs, and the members that they need, whatever the order of the archives.

    With nothing but archives and no entry point, every member is taken.
    """
    members = [unit for unit in units if unit.is_archive_member]
    roots = [*options.roots, *options.undefined]
    if not members or (len(members) == len(units) and not (roots or options.export)):
        return units
    from .member_search import MemberSearch

    if options.export:
        from .exports import exported_names

        roots += [
            name for names in exported_names(units, options.export).values() for name in names
        ]
    elif not (options.native or options.only_needed):
        roots.append("main")  # a program's start-up code will need it
    search = MemberSearch(units, options)
    search.run(roots)
    return [unit for unit in units if unit in search.chosen]


def taken_units(sources: Source | list[Source], options: Options) -> list[InputModule]:
    """Read the inputs, and choose the members of archives."""
    return taken_from(read_as_given(sources, options), options)


def taken_from(given: list[InputModule], options: Options) -> list[InputModule]:
    print_bitcode(given, options.jobs)
    units = needed_units(given, options)
    return units or [InputModule("<empty>", b"", Cache(False))]  # archives that gave up nothing
