"""Resolves the inputs as the linker does, and makes a job that compiles each by itself."""

from __future__ import annotations

import marshal
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from irlink import driver
from irlink.ir import marks
from irlink.ir.syntax import lexer
from irlink.linker.inputs.input_module import InputModule, Taken
from irlink.linker.link import link as link_inputs
from irlink.linker.linked import Link
from irlink.linker.merge.isolate import Isolation
from irlink.linker.merge.plan import Plan
from irlink.linker.resolution.resolve import Rank
from irlink.support.cache import Cache, key
from irlink.support.diagnostics import (
    Diagnostic,
    checkpoint,
    listening,
)
from irlink.support.options import Options, Source

from .jit_object import SECTION_BOUNDS
from .jobs import Job
from .settings import CodegenSettings


def _code_size(plan: Plan) -> int:
    """The text of the functions that an input keeps. Its data and metadata compile quickly."""
    return sum(
        symbol.end - symbol.start
        for symbol in plan.unit.summary.symbols
        if symbol.shape.kind == "function" and symbol.is_definition and plan.keeps(symbol.name)
    )


class Resolved(NamedTuple):
    original: Link  # of the inputs as given; diagnostics cite this
    link: Link  # what is compiled: the same, or else one merged module
    stubs: dict[
        str, InputModule
    ]  # each function that has or gets only a stub, and the unit to hold it
    started: float  # by `time.monotonic`

    def tags(self) -> dict[InputModule, str]:
        """For each unit a word that no other has, and that stays when other inputs change."""
        tags, seen = {}, Counter[str]()
        for unit in self.link.units:
            seen[unit.digest] += 1
            tags[unit] = f"{unit.digest}.{seen[unit.digest]}"
        return tags

    def jobs(self, task: str, settings: CodegenSettings, beaten: Collection[str] = ()) -> list[Job]:
        """A job for each unit. The stubs named in `beaten` stay or become declarations."""
        jobs, tags = [], self.tags()
        for unit, plan in self.link.planner.plans.items():
            isolation = Isolation(self.link.planner, plan)
            held = sorted(name for name, holder in self.stubs.items() if holder is unit)
            new = [name for name in held if not unit.symbols[name].shape.is_stub]
            own = settings._replace(
                new_stubs=tuple(name for name in new if name not in beaten),
                dropped_stubs=tuple(name for name in held if name in beaten),
                tag=tags[unit],
            )
            identity = unit.digest + isolation.facts
            size = partial(_code_size, plan)
            jobs.append(Job(unit.name, task, identity, isolation.text, own, size))
        return jobs


def _native_code_needs_bounds(link: Link) -> bool:
    """Such as clang's profile runtime, which finds its counters so."""
    if not link.options.load or len(link.units) < 2:
        return False
    from irlink.linker.inputs.native_symbols import native_objects

    needed = (
        name.split("_", 3)[3]
        for native in native_objects([path for path in link.options.load if ".so" not in str(path)])
        for name in (*native.needs, *native.weak_needs)
        if name.startswith(SECTION_BOUNDS)
    )
    signs = {lexer.encode(f"section {lexer.quote(section)}") for section in needed}
    return any(sum(sign in unit.data for unit in link.units) > 1 for sign in signs)


def _must_merge(link: Link) -> bool:
    # A section's bounds mean something only if all of it is in one object.
    bounds = (name for name in link.resolution.winners if name.startswith(SECTION_BOUNDS))
    options = link.options
    return (
        _native_code_needs_bounds(link)
        or bool(options.pipeline or options.makes_local or options.engine != "text")
        or any(link.resolution.definition(name) is None for name in bounds)
    )


def _remembered(link: Link, what: str, work: Callable[[], bytes]) -> bytes:
    """The result of work on the whole link, from the cache if it has it."""
    options = link.options._replace(jobs=None, load=(), override=(), whole_archive=())
    units = ((unit.digest, unit.is_override) for unit in link.units)
    entry = key(what, repr((options, sorted(link.resolution.roots), *units)))
    cache = Cache(options.cache)
    is_cacheable = all(step.is_cacheable() for step in driver.passes_for(options, False))
    if not is_cacheable or (result := cache.get(entry)) is None:
        said: list[Diagnostic] = []
        try:
            with listening(said.append):
                result = work()
        finally:
            checkpoint(said)
        if not any(each.severity == "warning" for each in said):  # the next run must warn too
            cache.put(entry, result)
    return result


def _merged(link: Link) -> Link:
    text = _remembered(link, "merged", lambda: bytes(driver.finish(link, link.merge())))
    name = link.units[0].name if len(link.units) == 1 else "<linked>"
    unit = InputModule(
        name, text, link.units[0].cache, from_bitcode=True
    )  # its lines are no file's
    options = Options(native=True, cache=link.options.cache, allow_mismatch=True, verify=False)
    return link_inputs(Taken([unit]), options)


def _new_stubs(link: Link) -> list[str]:
    """The device functions that get a stub. A mark and a call may be in different inputs."""

    def work() -> bytes:
        from irlink.transforms.device import DeviceCall

        module = link.merge()
        declared = [function for function in module.functions if not function.is_definition]
        DeviceCall(link.options.insert_trap, tuple(link.options.device)).apply(module)
        return marshal.dumps([function.name for function in declared if function.is_definition])

    return list(marshal.loads(_remembered(link, "stubs", work))) if link.has_device_calls else []


def resolve(
    sources: Source | list[Source],
    options: Options,
    merge: bool = False,
    symbols: Mapping[str, object] | None = None,
) -> Resolved:
    """Read, verify and check the inputs. They are merged only if asked, or if they must be.

    `symbols` are those that a caller in Python will supply, which a kernel may call by their ids.
    """
    started = time.monotonic()
    link = driver.resolve(sources, options._replace(native=True))
    return from_link(link, started, merge, symbols)


def _check_vectors_for_libraries(link: Link, symbols: Collection[str]) -> None:
    names = [
        name
        for name, winner in link.resolution.winners.items()
        if winner.rank <= Rank.STUB and "{ ptr, i64 }" in winner.symbol.shape.signature
        if name not in symbols
    ]
    if names and not link.options.allow_mismatch:
        from irlink.linker.callables.vectors import unbridged

        checkpoint(unbridged(link.resolution, names))


def from_link(
    original: Link, started: float, merge: bool = False, symbols: Mapping[str, object] | None = None
) -> Resolved:
    if original.options.load:
        _check_vectors_for_libraries(original, symbols or {})
    acquire = original.resolution.winners.get(marks.ACQUIRE_FRAME)
    if acquire and not acquire.defines:
        from .frames import with_frames

        original = with_frames(original, symbols or {}, is_partial=merge)
    link = original
    if merge or _must_merge(link):
        link, new = _merged(link), []
    else:
        new = _new_stubs(link)
    winners = link.resolution.winners
    held = [n for n, w in winners.items() if w.rank == Rank.STUB]
    needed = (n for n in (*held, *new) if n not in link.planner.plans[winners[n].unit].unneeded)
    return Resolved(original, link, {name: winners[name].unit for name in needed}, started)
