"""A shard is what a core or a cluster is handed: some examples of one property, or one program.

Hypothesis runs in a worker process, and each case is checked in a worker of that one. So a check
that crashes or hangs is only another failure, which Hypothesis lives to shrink.
"""

from __future__ import annotations

import contextlib
import math
import tempfile
import time
from functools import lru_cache
from typing import NamedTuple

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers

from irlink.fuzz.oracles.refinement import Counterexample
from irlink.fuzz.properties.cases import Case, Failure, Unusable
from irlink.fuzz.properties.registry import find_property
from irlink.support import workers

from . import checking, corpus
from .budgets import ShrinkBudget
from .checking import Finding as Finding
from .checking import Target as Target
from .corpus import UsersProgram
from .probing import Probing, takes_probes

# Hypothesis keeps the first tenth of its examples tiny, so a shard must get well past that.
EXAMPLES = 40
# Some draws give a case that was seen, so a shard that must reach a count draws again.
_ROUNDS = 10
# Of probes, in a shard that goes by the clock.
_MOST_BATCHES = 200


class Shard(NamedTuple):
    target: Target
    seed: int
    seconds: float
    shrink_seconds: float | None  # None for a budget that is counted
    campaign: bytes
    examples: int | None = None  # exactly so many, whatever they take
    program: UsersProgram | None = None


class Result(NamedTuple):
    examples: int = 0
    exercised: int = 0  # those that gave the code under test something to do
    finding: Finding | None = None
    skipped: str = ""  # why the property, or the shard's program, can't be checked
    judged: int = 0  # probes that the pass changed, and in which no fault was found
    disputed: tuple[Counterexample, ...] = ()  # set aside, since LLVM itself gets them wrong
    unsupported: tuple[str, ...] = ()  # for each probe that could not be judged, why


class _Enough(BaseException):
    """Hypothesis has no limit on time, but lets through what is no `Exception`."""


class _Search:
    def __init__(self, shard: Shard, scratch: str) -> None:
        self._shard, self._scratch = shard, scratch
        self._deadline = time.monotonic() + shard.seconds
        self._shrinking: ShrinkBudget | None = None
        self._failures: dict[tuple[object, ...], Failure | None] = {}
        self._programs = 0
        self.result = Result()

    def _failure(self, case: Case) -> Failure | None:
        """Many draws give one case, above all in shrinking, so each is checked only once."""
        identity = (*case.files.items(), repr(case.facts))
        if identity not in self._failures:
            is_exercised, self._failures[identity] = True, None
            try:
                is_exercised = checking.check(self._shard.target, case, self._scratch)
            except Failure as failure:
                self._failures[identity] = failure
            if self._shrinking:
                self._shrinking.charge(self._failures[identity])
            else:
                self._programs += 1
                self._count(is_exercised)
        return self._failures[identity]

    def _count(self, is_exercised: bool) -> None:
        self.result = self.result._replace(
            examples=self.result.examples + 1,
            exercised=self.result.exercised + is_exercised,
        )

    @property
    def _has_had_enough(self) -> bool:
        if self._shrinking:
            return self._shrinking.is_spent
        if self.result.examples >= (self._shard.examples or math.inf):
            return True
        # The first example is always the simplest one, so a shard must not end with it.
        return time.monotonic() > self._deadline and self._programs > 1

    def probe(self) -> None:
        """Probes take their share of the shard first. Whole programs get the rest."""
        shard = self._shard
        probing = Probing(shard.target, shard.seed, self._scratch)
        deadline = self._deadline - shard.seconds / 4 if shard.seconds < math.inf else math.inf
        for _ in range(shard.examples // 2 if shard.examples else _MOST_BATCHES):
            verdict = probing.try_batch(shard.shrink_seconds)
            if isinstance(verdict, Finding):
                self._count(is_exercised=True)
                self.result = self.result._replace(finding=verdict)
                return
            self._count(verdict.has_changed)
            self.result = self.result._replace(
                judged=self.result.judged + verdict.judged,
                disputed=self.result.disputed + verdict.disputed,
                unsupported=self.result.unsupported + verdict.unsupported,
            )
            if time.monotonic() > deadline:
                return

    def try_case(self, case: Case) -> None:
        if self._has_had_enough:
            raise _Enough
        best, failure = self.result.finding, self._failure(case)
        if failure is None or (best and failure.summary != best.failure.summary):
            return
        if best is None:
            self._shrinking = ShrinkBudget(self._shard.shrink_seconds)
        if best is None or case.size <= best.case.size:
            self.result = self.result._replace(finding=Finding(self._shard.target, case, failure))
        raise Failure(failure.summary)


@lru_cache(maxsize=1)
def _renew_workers(campaign: bytes) -> None:
    """A cluster outlives a campaign, and by the next one the user's pass may have been edited."""
    workers.shut_down()


def draw_by_the_seed_alone() -> None:
    """Hypothesis also draws the literals of whatever modules this process has imported by now."""
    if hasattr(providers, "_get_local_constants"):
        none = type(providers._local_constants)()
        providers._get_local_constants = lambda: none
        providers.CONSTANTS_CACHE.cache.clear()


def _explore(search: _Search, shard: Shard, seed: int) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        report_multiple_bugs=False,
    )
    @hypothesis.given(find_property(shard.target.name).cases())
    def holds(case: Case) -> None:
        search.try_case(case)

    holds()


def _search(shard: Shard, scratch: str) -> Result:
    set_hypothesis_home_dir(scratch)
    draw_by_the_seed_alone()
    search = _Search(shard, scratch)
    if takes_probes(shard.target):
        search.probe()
    if search.result.finding:
        return search.result
    with contextlib.suppress(_Enough, Failure):
        for round_ in range(_ROUNDS if shard.examples else 1):
            _explore(search, shard, shard.seed + round_)
    return search.result


def _check_program(shard: Shard, program: UsersProgram, scratch: str) -> Result:
    try:
        verdict = corpus.check_program(shard.target, program, shard.shrink_seconds, scratch)
    except Unusable as reason:
        return Result(skipped=str(reason))
    return Result(1, 1, verdict) if isinstance(verdict, Finding) else Result(1, verdict)


def _run_here(shard: Shard, scratch: str) -> Result:
    _renew_workers(shard.campaign)
    if reason := checking.reason_to_skip(shard.target):
        return Result(skipped=reason)
    if shard.program:
        return _check_program(shard, shard.program, scratch)
    return _search(shard, scratch)


def run_shard(shard: Shard) -> Result:
    """Safe to call from any thread of any host, such as a Dask worker. Each check has a limit."""
    with tempfile.TemporaryDirectory(prefix="irlink-fuzz-", ignore_cleanup_errors=True) as scratch:
        return workers.call(_run_here, shard, scratch)
