"""Checks one case in a worker process, so that a crash or a hang is only another failure."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import resource
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from irlink.fuzz.properties.cases import Case, Failure, Unusable, cpu_seconds
from irlink.fuzz.properties.corpus import check_corpus
from irlink.fuzz.properties.probes import check_probes
from irlink.fuzz.properties.registry import find_property
from irlink.support import workers
from irlink.support.diagnostics import listening

T = TypeVar("T")

# For each second of CPU time that a check may use. This limit is for one that only waits.
_WALL_SECONDS = 24
_LOADING_SECONDS = 120
_MEMORY_BYTES = 4 * 2**30
_LOG = "check.log"
_CACHE = "IRLINK_CACHE_DIR"


class Target(NamedTuple):
    """A property by name. A user's pass is looked for in `folders`, and from the first of them."""

    name: str
    folders: tuple[str, ...] = ()

    @property
    def is_a_users(self) -> bool:
        return bool(self.folders)


class Finding(NamedTuple):
    target: Target
    case: Case
    failure: Failure


def _enter(target: Target) -> None:
    folders = list(filter(os.path.isdir, target.folders))
    sys.path += [folder for folder in folders if folder not in sys.path]
    if folders:
        os.chdir(folders[0])


@contextlib.contextmanager
def _with_files_in(scratch: str) -> Iterator[None]:
    """The worker outlives the folder, and its next task may be no check."""
    folder, cache = tempfile.tempdir, os.environ.get(_CACHE)
    tempfile.tempdir = os.environ[_CACHE] = scratch
    try:
        yield
    finally:
        tempfile.tempdir = folder
        if cache is None:
            os.environ.pop(_CACHE, None)
        else:
            os.environ[_CACHE] = cache


@contextlib.contextmanager
def _confined(scratch: str, seconds: float) -> Iterator[None]:
    """Bound a check's time and memory, and keep its files and its last words in `scratch`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, hard))
    saved = os.dup(2)
    with open(os.path.join(scratch, _LOG), "wb") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGPROF, 2, all_threads=False, chain=True)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with _with_files_in(scratch):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        for descriptor in (1, 2):
            os.dup2(saved, descriptor)
        os.close(saved)


def _reason_to_skip_here(target: Target) -> str | None:
    _enter(target)
    return find_property(target.name).reason_to_skip()


def reason_to_skip(target: Target) -> str | None:
    return workers.call(_reason_to_skip_here, target, timeout=_LOADING_SECONDS)


def _call_here(task: Callable[[Case], T], target: Target, case: Case, scratch: str) -> T:
    _enter(target)
    with _confined(scratch, cpu_seconds(case.size)), listening(lambda _: None):
        try:
            return task(case)
        except (Failure, Unusable):
            raise
        except (Exception, SystemExit) as fault:
            frames = traceback.extract_tb(fault.__traceback__)
            summary = f"{type(fault).__name__} is raised in {frames[-1].name}()"
            stack = "\n".join(f"in {f.name}, at {f.filename}:{f.lineno}" for f in frames[:0:-1])
            raise Failure(summary, f"{fault}\n{stack}") from None


def call(task: Callable[[Case], T], target: Target, case: Case, scratch: str) -> T:
    """Run a task in a worker. Whatever goes wrong there raises `Failure`."""
    # Each run of a user's program has a limit of its own, and there are many.
    limit = _WALL_SECONDS * cpu_seconds(case.size) * (10 if "corpus" in case.facts else 1)
    try:
        return cast(T, workers.call(_call_here, task, target, case, scratch, timeout=limit))
    except workers.WorkerDied as death:
        log = Path(scratch, _LOG)
        last_words = log.read_text(errors="replace")[-4000:] if log.exists() else ""
        summary = "it hangs" if death.is_hang else f"it crashes: {death.reason}"
        raise Failure(summary, last_words.strip()) from None


def check(target: Target, case: Case, scratch: str) -> bool:
    """Raises `Failure`, or says whether the case had any work in it."""
    task = find_property(target.name).check
    if "corpus" in case.facts:
        task = check_corpus
    elif "probes" in case.facts:
        task = check_probes
    return call(task, target, case, scratch) is not False
