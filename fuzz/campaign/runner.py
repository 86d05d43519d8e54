"""A campaign hands out shards until its time is up, to local cores or to a Dask cluster.

The next shard is always of the property that has had the least time. A property that fails gets
no more, and the others go on.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from irlink.support import workers
from irlink.support.diagnostics import Error, error

from .shards import Finding, Result, Shard, Target, run_shard

_SHARD_SECONDS = 3.0
_TICK_SECONDS = 0.25
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30


class Cluster(NamedTuple):
    submit: Callable[[Shard], futures.Future[Result]]
    slots: Callable[[], int]


@contextmanager
def local_cluster(jobs: int) -> Iterator[Cluster]:
    """The threads only wait: each shard runs in a worker process."""
    running: set[futures.Future[Result]] = set()

    def submit(shard: Shard) -> futures.Future[Result]:
        running.add(future := threads.submit(run_shard, shard))
        future.add_done_callback(running.discard)
        return future

    with futures.ThreadPoolExecutor(jobs) as threads:
        try:
            yield Cluster(submit, lambda: jobs)
        finally:
            while running:
                workers.shut_down()
                futures.wait(list(running), _TICK_SECONDS)


@contextmanager
def dask_cluster(address: str) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise Error("--scheduler needs Dask: pip install 'irlink[dask]'") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as fault:
        raise Error(f"cannot reach a Dask scheduler at '{address}': {fault}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise Error(f"the Dask scheduler at '{address}' has no workers") from None
        try:
            client.run(exec, "import irlink.fuzz.campaign.shards")
        except ImportError as fault:
            hint = "install this version of irlink on each worker"
            raise Error(error(f"a Dask worker can't run shards: {fault}", None, hint)) from None
        executor = client.get_executor(pure=False)

        def slots() -> int:
            if not (threads := sum(client.nthreads().values())):
                raise Error(f"the Dask scheduler at '{address}' has lost all its workers")
            return int(threads)

        lost = (distributed.KilledWorker, distributed.comm.CommClosedError, futures.CancelledError)
        try:
            yield Cluster(lambda shard: executor.submit(run_shard, shard), slots)
        except lost as fault:
            raise Error(f"the Dask cluster at '{address}' failed: {fault}") from None


@dataclass
class Tally:
    """How one property has fared."""

    target: Target
    shards: int = 0
    seconds: float = 0.0
    examples: int = 0
    exercised: int = 0
    finding: Finding | None = None
    skipped: str = ""


class Campaign:
    def __init__(
        self, targets: Sequence[Target], seconds: float, seed: int, shrink_seconds: float
    ) -> None:
        self.tallies = [Tally(target) for target in targets]
        self._seconds, self._seed, self._shrink_seconds = seconds, seed, shrink_seconds
        self._identity = os.urandom(8)

    def _next(self, left: float) -> Tally | None:
        """Each property gets one shard, however short the campaign is."""
        open_ = (t for t in self.tallies if not (t.finding or t.skipped))
        wanted = (tally for tally in open_ if left > 0 or not tally.shards)
        return min(wanted, key=lambda tally: tally.seconds, default=None)

    def _shard(self, tally: Tally, left: float, slots: int) -> Shard:
        share = max(left * slots / len(self.tallies), min(left, _SHARD_SECONDS / 3) * tally.shards)
        seconds = max(min(_SHARD_SECONDS, share, left), 1e-3)
        seed = Random(f"{self._seed} {tally.target.name} {tally.shards}").getrandbits(64)
        return Shard(tally.target, seed, seconds, self._shrink_seconds, self._identity)

    def run(self, cluster: Cluster) -> Iterator[Finding | None]:
        """Yields each property's first finding, and None several times a second."""
        end = time.monotonic() + self._seconds
        running: dict[futures.Future[Result], tuple[Tally, float]] = {}
        while True:
            slots = cluster.slots()
            while len(running) < slots and (tally := self._next(left := end - time.monotonic())):
                shard = self._shard(tally, left, slots)
                tally.shards += 1
                tally.seconds += shard.seconds
                running[cluster.submit(shard)] = tally, time.monotonic() + shard.seconds
            if not running:
                return
            for future in futures.wait(running, _TICK_SECONDS, futures.FIRST_COMPLETED).done:
                tally, planned_end = running.pop(future)
                result = future.result()
                tally.seconds += time.monotonic() - planned_end
                tally.examples += result.examples
                tally.exercised += result.exercised
                tally.skipped = result.skipped
                if result.finding and not tally.finding:
                    tally.finding = result.finding
                    yield result.finding
            yield None
