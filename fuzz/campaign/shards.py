"""A shard is a few seconds of one property with one seed: what a core or a cluster is handed.

Hypothesis runs in a worker process, and each case is checked in a worker of that one. So a check
that crashes or hangs is only another failure, which Hypothesis lives to shrink.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir

from irlink.fuzz.properties.cases import Case, Failure
from irlink.fuzz.properties.registry import find_property
from irlink.support import workers
from irlink.support.diagnostics import listening

# A check takes milliseconds. Its own CPU time tells a loop from a busy machine.
_CPU_SECONDS = 5
_WALL_SECONDS = 120
_MEMORY_BYTES = 4 * 2**30
# Hypothesis keeps the first tenth of its examples tiny, so a shard must get well past that.
_EXAMPLES = 40
_LOG = "check.log"


class Target(NamedTuple):
    """A property by name. A user's pass is looked for in `folders`, and from the first of them."""

    name: str
    folders: tuple[str, ...] = ()


class Shard(NamedTuple):
    target: Target
    seed: int
    seconds: float
    shrink_seconds: float
    campaign: bytes


class Finding(NamedTuple):
    target: Target
    case: Case
    failure: Failure


class Result(NamedTuple):
    examples: int = 0
    exercised: int = 0  # those that gave the code under test something to do
    finding: Finding | None = None
    skipped: str = ""


def _enter(target: Target) -> None:
    folders = list(filter(os.path.isdir, target.folders))
    sys.path += [folder for folder in folders if folder not in sys.path]
    if folders:
        os.chdir(folders[0])


@contextlib.contextmanager
def _confined(scratch: str) -> Iterator[None]:
    """Bound a check's time and memory, and keep its files and its last words in `scratch`."""
    tempfile.tempdir = os.environ["IRLINK_CACHE_DIR"] = scratch
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, hard))
    saved = os.dup(2)
    with open(os.path.join(scratch, _LOG), "wb") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGPROF, 2, all_threads=False, chain=True)
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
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
    return workers.call(_reason_to_skip_here, target, timeout=_WALL_SECONDS)


def _check_here(target: Target, case: Case, scratch: str) -> bool:
    _enter(target)
    check = find_property(target.name).check
    with _confined(scratch), listening(lambda _: None):
        try:
            return check(case) is not False
        except Failure:
            raise
        except (Exception, SystemExit) as fault:
            frames = traceback.extract_tb(fault.__traceback__)
            summary = f"{type(fault).__name__} is raised in {frames[-1].name}()"
            stack = "\n".join(f"in {f.name}, at {f.filename}:{f.lineno}" for f in frames[:0:-1])
            raise Failure(summary, f"{fault}\n{stack}") from None


def check(target: Target, case: Case, scratch: str) -> bool:
    """Check a case in a worker. Raises `Failure`, or says whether the case had any work in it."""
    try:
        return workers.call(_check_here, target, case, scratch, timeout=_WALL_SECONDS)
    except workers.WorkerDied as death:
        hangs = "SIGPROF" in death.reason or death.reason.startswith("no answer")
        log = Path(scratch, _LOG)
        last_words = log.read_text(errors="replace")[-4000:] if log.exists() else ""
        summary = "it hangs" if hangs else f"it crashes: {death.reason}"
        raise Failure(summary, last_words.strip()) from None


class _TimeIsUp(BaseException):
    """Hypothesis has no limit on time, but lets through what is no `Exception`."""


class _Search:
    def __init__(self, shard: Shard, scratch: str) -> None:
        self._shard, self._scratch = shard, scratch
        self._deadline = time.monotonic() + shard.seconds
        self._failures: dict[tuple[object, ...], Failure | None] = {}
        self.result = Result()

    def _failure(self, case: Case) -> Failure | None:
        """Many draws give one case, above all in shrinking, so each is checked only once."""
        identity = (*case.files.items(), repr(case.facts))
        if identity not in self._failures:
            is_exercised, self._failures[identity] = True, None
            try:
                is_exercised = check(self._shard.target, case, self._scratch)
            except Failure as failure:
                self._failures[identity] = failure
            if not self.result.finding:
                self.result = Result(self.result.examples + 1, self.result.exercised + is_exercised)
        return self._failures[identity]

    def try_case(self, case: Case) -> None:
        best = self.result.finding
        # The first example is always the simplest one, so a shard must not end with it.
        if time.monotonic() > self._deadline and (best or self.result.examples > 1):
            raise _TimeIsUp
        failure = self._failure(case)
        if failure is None or (best and failure.summary != best.failure.summary):
            return
        if best is None:
            self._deadline = time.monotonic() + self._shard.shrink_seconds
        if best is None or case.size <= best.case.size:
            self.result = self.result._replace(finding=Finding(self._shard.target, case, failure))
        raise Failure(failure.summary)


@lru_cache(maxsize=1)
def _renew_workers(campaign: bytes) -> None:
    """A cluster outlives a campaign, and by the next one the user's pass may have been edited."""
    workers.shut_down()


def _search(shard: Shard, scratch: str) -> Result:
    set_hypothesis_home_dir(scratch)
    _renew_workers(shard.campaign)
    if reason := reason_to_skip(shard.target):
        return Result(skipped=reason)
    search = _Search(shard, scratch)

    @hypothesis.seed(shard.seed)
    @hypothesis.settings(
        max_examples=_EXAMPLES,
        database=None,
        deadline=None,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        report_multiple_bugs=False,
    )
    @hypothesis.given(find_property(shard.target.name).cases())
    def holds(case: Case) -> None:
        search.try_case(case)

    with contextlib.suppress(_TimeIsUp, Failure):
        holds()
    return search.result


def run_shard(shard: Shard) -> Result:
    """Safe to call from any thread of any host, such as a Dask worker."""
    with tempfile.TemporaryDirectory(prefix="irlink-fuzz-", ignore_cleanup_errors=True) as scratch:
        limit = shard.seconds + shard.shrink_seconds + 3 * _WALL_SECONDS
        return workers.call(_search, shard, scratch, timeout=limit)
