"""Runs compilations in workers, unless the cache has their results."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, closing, nullcontext, suppress
from importlib import import_module
from itertools import islice
from math import ceil
from typing import Any, NamedTuple

from irlink.ir.syntax import lexer
from irlink.llvm import native
from irlink.support import workers
from irlink.support.cache import Cache, key
from irlink.support.diagnostics import Diagnostic, Error, Location, emit, error, remark
from irlink.support.options import Options
from irlink.support.timing import phase

from .progress import Progress
from .settings import CodegenSettings, Parts, Unsupported

# It only looks ahead, so that an "asm" inside some other string can't hide a real one.
_ASSEMBLY = r'asm(?=(?:[\sa-z]|;.*)*+("[^"]*"))'
_LEAST_BYTES_IN_A_PART = 150_000
# Dividing a job costs about a tenth of its time, so one that is just over its share stays whole.
_TOLERATED_EXCESS = 0.1

# A task's result, and whether it may be cached.
Outcome = workers.Task[tuple[Any, bool]]


class Job(NamedTuple):
    """One thing to compile. What is given as a function is worked out only on a cache miss."""

    name: str
    task: str  # "module:function", a function of the text and the settings that returns bytes
    identity: str  # stands for the text and the keywords in the cache's key
    text: Callable[[], str]
    settings: CodegenSettings
    size: Callable[[], int] = int  # of its code, in bytes of text
    keywords: Callable[[], Mapping[str, object]] = dict  # further arguments of the task
    is_divisible: bool = False  # the task takes a number of `parts`, and may then return `Parts`


def _reads_files(text: str) -> bool:
    """Whether the assembler will read a file, whose contents no key of the cache covers."""
    pieces = (lexer.unescape(piece).lower() for piece in re.findall(_ASSEMBLY, text))
    return any(".incbin" in piece or ".include" in piece for piece in pieces)


def _named(task: str) -> Any:
    """Tasks go by name, so that a run with a warm cache never imports their code."""
    module, _, function = task.partition(":")
    return getattr(import_module(module), function)


def _perform(
    task: str, text: str, settings: CodegenSettings, keywords: dict[str, object], folder: str
) -> tuple[Any, bool]:
    if reads_files := _reads_files(text):
        keywords.pop("parts", None)
    with chdir(folder) if reads_files and folder else nullcontext():  # a worker may be older
        return _named(task)(text, settings, **keywords), not reads_files


def _perform_step(task: str, *arguments: object) -> tuple[Any, bool]:
    return _named(task)(*arguments), True


def _call(job: Job, parts: int = 1) -> tuple[object, ...]:
    emit(remark(f"compiling {job.name}"))
    folder = ""
    with suppress(OSError):  # it may have been removed
        folder = os.getcwd()
    keywords = dict(job.keywords(), parts=parts) if parts > 1 else dict(job.keywords())
    return job.task, job.text(), job.settings, keywords, folder


def _part_count(size: int, total: int, worker_count: int) -> int:
    """More than one for a job that the other workers would otherwise wait for."""
    shares = ceil(size * worker_count / total - _TOLERATED_EXCESS)
    return min(shares, size // _LEAST_BYTES_IN_A_PART)


class _Schedule:
    """The largest jobs start first. `outcomes` has the last task of each."""

    def __init__(self, jobs: Mapping[int, Job], batch: workers.Batch, started: float) -> None:
        self._jobs, self._batch = jobs, batch
        self._sizes = {index: job.size() + 1 for index, job in jobs.items()}
        self.progress = Progress(sum(self._sizes.values()), started)
        self.outcomes: dict[int, Outcome] = {}

    def start(self, worker_count: int) -> None:
        jobs, sizes, total = self._jobs, self._sizes, sum(self._sizes.values())
        order = sorted(jobs, key=lambda index: -sizes[index])
        counts = {
            i: _part_count(sizes[i], total, worker_count) for i in order if jobs[i].is_divisible
        }
        calls = (_call(jobs[index], counts.get(index, 1)) for index in order)
        # The first go together, so that their workers can be forked. They run while we go on.
        tasks = self._batch.submit_all(_perform, islice(calls, worker_count))
        tasks += (self._batch.submit(_perform, *call) for call in calls)
        self.outcomes = dict(zip(order, tasks, strict=True))
        whole = (index for index in order if counts.get(index, 1) <= 1)
        self.progress.sizes = {self.outcomes[index]: sizes[index] for index in whole}
        divided = [self._divided(index) for index, count in counts.items() if count > 1]
        while divided:
            divided = [steps for steps in divided if next(steps, False)]

    def _divided(self, index: int) -> Iterator[bool]:
        """It yields before each wait, so that the parts of other jobs can start."""
        job, batch, progress = self._jobs[index], self._batch, self.progress
        try:
            parts = progress.result(self.outcomes[index])[0]
            if not isinstance(parts, Parts):
                return
            emit(remark(f"dividing {job.name} into {len(parts.steps)} parts"))
            tasks = batch.submit_all(_perform_step, parts.steps, goes_first=True)
            progress.sizes |= dict.fromkeys(tasks, self._sizes[index] // len(tasks))
            yield True
            last_step = (*parts.last_step, [progress.result(task)[0] for task in tasks])
            (self.outcomes[index],) = batch.submit_all(_perform_step, [last_step], goes_first=True)
            yield True
            progress.result(self.outcomes[index])
        except (native.Rejected, Error):  # only the whole module can say whether it is at fault
            self.outcomes[index] = batch.submit(_perform, *_call(job))


def _failure(job: Job, fault: Exception) -> Iterator[Diagnostic]:
    if isinstance(fault, native.Rejected | workers.WorkerDied):
        reason = fault.message if isinstance(fault, native.Rejected) else fault.reason
        yield error("LLVM cannot compile this module", Location(job.name), reason[:600])
    elif isinstance(fault, Error):
        for each in fault.diagnostics:
            yield each._replace(location=Location(job.name))


def compile_all(jobs: Sequence[Job], options: Options, started: float = 0) -> list[bytes]:
    """The result of each job. All that fail are reported together."""
    cache = Cache(options.cache)
    entries = [key("object", job.task, job.identity, repr(job.settings)) for job in jobs]
    results = {i: found for i, entry in enumerate(entries) if (found := cache.get(entry))}
    missed = {index: job for index, job in enumerate(jobs) if index not in results}
    failures: list[Diagnostic] = []
    kind = Error
    with phase("compile"), workers.Batch(options.jobs) as batch:
        schedule = _Schedule(missed, batch, started or time.monotonic())
        with closing(schedule.progress):
            schedule.start(options.jobs or workers.default_jobs())
            for index, outcome in schedule.outcomes.items():
                try:
                    results[index], may_be_cached = schedule.progress.result(outcome)
                    if may_be_cached:
                        cache.put(entries[index], results[index])
                except (native.Rejected, Error) as fault:
                    failures += _failure(jobs[index], fault)
                    kind = Unsupported if isinstance(fault, Unsupported) else kind
    if failures:
        raise kind(*failures)
    return [results[index] for index in range(len(jobs))]
