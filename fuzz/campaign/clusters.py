"""Where shards run: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import NamedTuple

from irlink.support import workers
from irlink.support.diagnostics import Error, error

from .shards import Result, Shard, run_shard

TICK_SECONDS = 0.25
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
                futures.wait(list(running), TICK_SECONDS)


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
