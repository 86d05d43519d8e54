"""Compiles many tiny inputs as a few modules. Each object costs 4 ms, however little is in it."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import NamedTuple

from irlink.ir import marks
from irlink.ir.syntax import lexer
from irlink.linker.index.summary import Trait
from irlink.linker.inputs.back_end_calls import back_end_calls
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.linked import Link
from irlink.linker.merge.plan import Planner
from irlink.linker.resolution.flags import FlagMerger
from irlink.linker.resolution.resolve import Resolution
from irlink.support.cache import Cache
from irlink.support.options import Options

from .jobs import Job

_TINY_BYTES = 8000
# With fewer there is little to win. With more, an edit of one costs too much.
_FEWEST_MEMBERS, _MOST_MEMBERS = 16, 64
_LONE_TRAITS = frozenset((Trait.INLINE_ASSEMBLY, Trait.DEVICE_CALLS))
# The order of constructors and of a section's parts depends on where each input stands.
_SIGNS_OF_ORDER = (b"appending", b"section")


class Group(NamedTuple):
    """The inputs that become one object."""

    units: list[InputModule]
    job: Job


def _kind(unit: InputModule, job: Job) -> Hashable | None:
    """Equal for inputs whose code is the same merged as apart. None for one that stays apart."""
    settings, summary = job.settings, unit.summary
    if (
        len(unit.data) > _TINY_BYTES
        or settings.level is not None  # the optimiser would see across the inputs
        or settings.new_stubs
        or settings.dropped_stubs
        or summary.asm
        or summary.traits & _LONE_TRAITS
        or any(sign in unit.data for sign in _SIGNS_OF_ORDER)
    ):
        return None
    flags = tuple((flag.name, flag.value.meaning) for flag in summary.flags)
    target = summary.directives.get("triple"), summary.directives.get("datalayout")
    return target, flags, b"optnone" in unit.data, Trait.TYPED_POINTERS in summary.traits


def _local_names(single: Group) -> set[str]:
    return {symbol.name for symbol in single.units[0].summary.symbols if symbol.is_local}


def _without_catchers(alike: list[Group]) -> list[Group]:
    """A local `memset` would catch the calls that the code generator makes for other members."""
    units = [single.units[0] for single in alike]
    names = {name for single in alike for name in _local_names(single)}
    catching = {*back_end_calls(units, names), marks.TRAP_FUNCTION}
    return [single for single in alike if catching.isdisjoint(_local_names(single))]


def _isolated(member: Group, no_cache: Cache) -> InputModule:
    """The cache keeps the group's object, so nothing that is worked out for it need be kept."""
    (unit,), data = member.units, lexer.encode(member.job.text())
    isolated = InputModule(unit.name, data, no_cache)
    if data == unit.data:
        isolated.summary = unit.summary
    return isolated


def _merged(members: list[Group]) -> Group:
    jobs = [member.job for member in members]

    @cache
    def link() -> Link:
        no_cache = Cache(False)
        units = [_isolated(member, no_cache) for member in members]
        resolution = Resolution(units, Options(native=True, allow_mismatch=True))
        return Link(Planner(resolution), FlagMerger(units), [])

    def keywords() -> dict[str, object]:
        tags = {unit: job.settings.tag for unit, job in zip(link().units, jobs, strict=True)}
        origins = {new: (tags[unit], old) for new, (unit, old) in link().local_origins.items()}
        return {"members": [unit.data for unit in link().units], "origins": origins}

    job = Job(
        name=", ".join(job.name for job in jobs),
        task="irlink.jit.codegen.objects:compile_group",
        identity=repr([(job.identity, job.settings.tag) for job in jobs]),
        text=lambda: lexer.decode(b"".join(link().pieces())),
        settings=jobs[0].settings,
        size=lambda: sum(job.size() for job in jobs),
        keywords=keywords,
    )
    return Group([member.units[0] for member in members], job)


def grouped(singles: list[Group]) -> list[Group]:
    """Those that stay single keep their order, and come first."""
    kinds: dict[Hashable, list[Group]] = {}
    for single in singles:
        if (kind := _kind(single.units[0], single.job)) is not None:
            kinds.setdefault(kind, []).append(single)
    plentiful = (alike for alike in kinds.values() if len(alike) >= _FEWEST_MEMBERS)
    merged = [
        _merged(alike[start : start + _MOST_MEMBERS])
        for alike in map(_without_catchers, plentiful)
        for start in range(0, len(alike), _MOST_MEMBERS)
    ]
    taken = {unit for group in merged for unit in group.units}
    return [*(single for single in singles if single.units[0] not in taken), *merged]
