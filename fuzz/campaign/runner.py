"""A campaign hands out shards until its budget is spent. A user's programs come first.

By the clock, the next shard is of the property that has had the least time. By count, the shards
are fixed beforehand and their results are taken in order, so neither load nor cores change any.
A property that fails gets no more, and the others go on.
"""

from __future__ import annotations

import math
import os
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple

from irlink.fuzz.oracles.interpreter.values import Unsupported
from irlink.fuzz.oracles.refinement import Counterexample
from irlink.fuzz.properties.cases import Unusable
from irlink.fuzz.properties.registry import pass_spelling

from .clusters import TICK_SECONDS, Cluster
from .corpus import read_program
from .shards import EXAMPLES, Finding, Result, Shard, Target

_SHARD_SECONDS = 3.0


class Budget(NamedTuple):
    seconds: float  # may be infinite, if there are `examples`
    examples: int | None  # for each property
    shrink_seconds: float | None


@dataclass
class Count:
    examples: int = 0
    exercised: int = 0  # for a pass, those that it changed


@dataclass
class Tally:
    """How one property has fared."""

    target: Target
    shards: int = 0
    seconds: float = 0.0
    generated: Count = field(default_factory=Count)
    corpus: Count = field(default_factory=Count)
    finding: Finding | None = None
    skipped: str = ""
    judged: int = 0  # this and the rest are of probes
    disputed: list[Counterexample] = field(default_factory=list)
    unsupported: Counter[str] = field(default_factory=Counter)

    @property
    def examples(self) -> int:
        return self.generated.examples + self.corpus.examples

    @property
    def exercised(self) -> int:
        return self.generated.exercised + self.corpus.exercised

    @property
    def is_open(self) -> bool:
        return not (self.finding or self.skipped)

    @property
    def has_unjudged_probes(self) -> bool:
        return bool(self.disputed or self.unsupported)

    @property
    def is_inconclusive(self) -> bool:
        """A user's pass that changed nothing, or little that was judged, has not been tested."""
        is_untested = not self.exercised or (self._is_mostly_unjudged and not self.corpus.exercised)
        return self.target.is_a_users and self.is_open and is_untested

    @property
    def _is_mostly_unjudged(self) -> bool:
        """A call of a library is mostly instrumentation, which whole programs test well."""
        counts = self.unsupported.items()
        return sum(n for why, n in counts if not why.startswith(Unsupported.CALL)) > self.judged


class _Job(NamedTuple):
    tally: Tally
    planned_end: float
    program: str  # or "", for generated ones


class Campaign:
    def __init__(
        self, targets: Sequence[Target], budget: Budget, seed: int, corpus: Sequence[Path] = ()
    ) -> None:
        self.tallies = [Tally(target) for target in targets]
        self.unusable: dict[str, str] = {}  # the programs that were skipped, and why
        self.budget, self._seed = budget, seed
        self._identity = os.urandom(8)
        passes = [tally for tally in self.tallies if pass_spelling(tally.target.name)]
        self._programs = deque((tally, path) for tally in passes for path in corpus)

    def _shard(self, tally: Tally, seconds: float, examples: int | None = None) -> Shard:
        seed = Random(f"{self._seed} {tally.target.name} {tally.shards}").getrandbits(64)
        return Shard(
            tally.target, seed, seconds, self.budget.shrink_seconds, self._identity, examples
        )

    def _next_program(self) -> tuple[Tally, Shard] | None:
        while self._programs:
            tally, path = self._programs.popleft()
            if tally.is_open and str(path) not in self.unusable:
                try:
                    return tally, self._shard(tally, 0)._replace(program=read_program(path))
                except Unusable as reason:
                    self.unusable[str(path)] = str(reason)
        return None

    def _next_search(self, left: float, slots: int) -> tuple[Tally, Shard] | None:
        """Each property gets one shard, however short the campaign is."""
        wanted = [t for t in self.tallies if t.is_open and (left > 0 or not t.shards)]
        if examples := self.budget.examples:
            wanted = [tally for tally in wanted if tally.shards * EXAMPLES < examples]
        if not wanted:
            return None
        if examples:
            tally = min(wanted, key=lambda tally: tally.shards)
            shard = self._shard(tally, left, min(EXAMPLES, examples - tally.shards * EXAMPLES))
        else:
            tally = min(wanted, key=lambda tally: tally.seconds)
            least = min(left, _SHARD_SECONDS / 3) * tally.shards
            share = max(left * slots / len(self.tallies), least)
            shard = self._shard(tally, max(min(_SHARD_SECONDS, share, left), 1e-3))
            tally.seconds += shard.seconds
        tally.shards += 1
        return tally, shard

    def _take(self, job: _Job, result: Result) -> Finding | None:
        tally = job.tally
        if not tally.is_open:
            return None
        if job.program and result.skipped:
            self.unusable[job.program] = result.skipped
            return None
        if not job.program and math.isfinite(job.planned_end):
            tally.seconds += time.monotonic() - job.planned_end
        count = tally.corpus if job.program else tally.generated
        count.examples += result.examples
        count.exercised += result.exercised
        tally.judged += result.judged
        tally.disputed += result.disputed
        tally.unsupported.update(result.unsupported)
        tally.skipped, tally.finding = result.skipped, result.finding
        return result.finding

    def run(self, cluster: Cluster) -> Iterator[Finding | None]:
        """Yields each property's first finding, and None several times a second."""
        end = time.monotonic() + self.budget.seconds
        jobs: dict[futures.Future[Result], _Job] = {}
        while True:
            slots = cluster.slots()
            running = [future for future in jobs if not future.done()]
            while len(running) < slots and not any(map(_has_finding, jobs)):
                chosen = self._next_program() or self._next_search(end - time.monotonic(), slots)
                if chosen is None:
                    break
                tally, shard = chosen
                running.append(future := cluster.submit(shard))
                name = shard.program.name if shard.program else ""
                jobs[future] = _Job(tally, time.monotonic() + shard.seconds, name)
            if not jobs or not any(tally.is_open for tally in self.tallies):
                return
            futures.wait(running, TICK_SECONDS, futures.FIRST_COMPLETED)
            for future in list(jobs):
                if future.done():
                    if finding := self._take(jobs.pop(future), future.result()):
                        yield finding
                elif self.budget.examples and jobs[future].tally.is_open:
                    break
            yield None


def _has_finding(future: futures.Future[Result]) -> bool:
    """Until it is taken, more shards of its property would only find it again."""
    return future.done() and future.result().finding is not None
