"""Resolves the inputs as the linker does, then compiles each by itself: in parallel, and cached."""

from __future__ import annotations

import marshal
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, nullcontext, suppress
from importlib import import_module
from itertools import islice
from typing import NamedTuple

from irlink import driver
from irlink.ir import marks
from irlink.ir.syntax import lexer
from irlink.linker.inputs.input_module import InputModule, Taken
from irlink.linker.link import link as link_inputs
from irlink.linker.linked import Link
from irlink.linker.merge.isolate import Isolation
from irlink.linker.resolution.resolve import Rank
from irlink.llvm import native
from irlink.support import workers
from irlink.support.cache import Cache, key
from irlink.support.diagnostics import (
    Diagnostic,
    Error,
    Location,
    checkpoint,
    emit,
    error,
    listening,
    remark,
)
from irlink.support.options import Options, Source
from irlink.support.timing import phase

from .jit_object import SECTION_BOUNDS
from .settings import CodegenSettings, Unsupported

_SECONDS_BEFORE_PROGRESS = 1.0
# It only looks ahead, so that an "asm" inside some other string can't hide a real one.
_ASSEMBLY = r'asm(?=(?:[\sa-z]|;.*)*+("[^"]*"))'


class Job(NamedTuple):
    """One thing to compile. Its text is made only if the cache lacks the result."""

    name: str
    task: str  # "module:function", a function of the text and the settings that returns bytes
    identity: str  # stands for the text in the cache's key
    text: Callable[[], str]
    settings: CodegenSettings
    size: int = 0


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
            jobs.append(Job(unit.name, task, identity, isolation.text, own, len(unit.data)))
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


def _reads_files(text: str) -> bool:
    """Whether the assembler will read a file, whose contents no key of the cache covers."""
    pieces = (lexer.unescape(piece).lower() for piece in re.findall(_ASSEMBLY, text))
    return any(".incbin" in piece or ".include" in piece for piece in pieces)


def _perform(task: str, text: str, settings: CodegenSettings, folder: str) -> tuple[bytes, bool]:
    """The result, and whether it may be cached.

    Tasks go by name, so that a run with a warm cache never imports their code.
    """
    module, _, function = task.partition(":")
    work, reads_files = getattr(import_module(module), function), _reads_files(text)
    with chdir(folder) if reads_files and folder else nullcontext():  # a worker may be older
        return bytes(work(text, settings)), not reads_files


def _call(job: Job) -> tuple[str, str, CodegenSettings, str]:
    emit(remark(f"compiling {job.name}"))
    folder = ""
    with suppress(OSError):  # it may have been removed
        folder = os.getcwd()
    return job.task, job.text(), job.settings, folder


def _in_turn(
    tasks: Sequence[workers.Task[tuple[bytes, bool]]], sizes: Sequence[int], started: float
) -> Iterator[int]:
    """The index of each task once it is done. A terminal shows progress if that takes a while."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    deadline = started + _SECONDS_BEFORE_PROGRESS
    bar = None
    with ExitStack() as stack:
        for index, task in enumerate(tasks):
            while is_terminal and not task.wait(0.1):
                if bar is None and time.monotonic() > deadline:
                    from tqdm import tqdm

                    tqdm.monitor_interval = 0  # its thread would outlive the bar
                    shape = "compiling {percentage:3.0f}% |{bar}| {elapsed}"
                    bar = stack.enter_context(tqdm(total=sum(sizes), bar_format=shape, leave=False))
                if bar is not None:
                    done = (size for each, size in zip(tasks, sizes, strict=True) if each.wait(0))
                    bar.n = sum(done)
                    bar.refresh()
            yield index


def _failure(job: Job, fault: Exception) -> Iterator[Diagnostic]:
    if isinstance(fault, native.Rejected | workers.WorkerDied):
        reason = fault.message if isinstance(fault, native.Rejected) else fault.reason
        yield error("LLVM cannot compile this module", Location(job.name), reason[:600])
    elif isinstance(fault, Error):
        for each in fault.diagnostics:
            yield each._replace(location=Location(job.name))


def compile_all(jobs: Sequence[Job], options: Options, started: float = 0) -> list[bytes]:
    """The result of each job. All that fail are reported together."""
    started = started or time.monotonic()
    cache = Cache(options.cache)
    entries = [key("object", job.task, job.identity, repr(job.settings)) for job in jobs]
    results = {i: found for i, entry in enumerate(entries) if (found := cache.get(entry))}
    missed = sorted(set(range(len(jobs))) - set(results), key=lambda i: -jobs[i].size)
    failures: list[Diagnostic] = []
    kind = Error
    with phase("compile"), workers.Batch(options.jobs) as batch:
        # The first go together, so that their workers can be forked. They run while we go on.
        calls = (_call(jobs[i]) for i in missed)
        tasks = batch.submit_all(_perform, islice(calls, options.jobs or workers.default_jobs()))
        tasks += (batch.submit(_perform, *call) for call in calls)
        for turn in _in_turn(tasks, [jobs[i].size + 1 for i in missed], started):
            index = missed[turn]
            try:
                results[index], may_be_cached = tasks[turn].result()
                if may_be_cached:
                    cache.put(entries[index], results[index])
            except (native.Rejected, Error) as fault:
                failures += _failure(jobs[index], fault)
                kind = Unsupported if isinstance(fault, Unsupported) else kind
    if failures:
        raise kind(*failures)
    return [results[index] for index in range(len(jobs))]
