"""Worker processes, in which LLVM meets users' input.

LLVM aborts on many bad inputs and holds one global lock, so it runs elsewhere: a death becomes
`WorkerDied`, and several workers give real parallelism. A task is a module-level function with
picklable arguments. One thread a worker feeds it, so the caller is free until it asks for a result.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, cast

from .diagnostics import Error
from .worker_process import DESCRIPTORS_HELD, Process, Reply, Request
from .worker_process import WorkerDied as WorkerDied
from .worker_process import ending as ending
from .worker_process import messages as messages
from .worker_process import signal_name as signal_name

T = TypeVar("T")

# For the files that this process opens meanwhile, and for the ends that a new worker takes.
_SPARE_DESCRIPTORS = 16
_MOST_LEAKED_BYTES = 100_000_000


def default_jobs() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_jobs(jobs: int | None) -> int:
    """As many as are asked for, or one a core, but no more than there are descriptors for."""
    try:
        limit = os.sysconf("SC_OPEN_MAX")
        free = limit - len(os.listdir("/dev/fd")) - _SPARE_DESCRIPTORS
    except OSError:
        return jobs or default_jobs()
    room = free // DESCRIPTORS_HELD + len(_pool.processes)
    return max(1, min(jobs or default_jobs(), room))


def _cannot_start(fault: Exception) -> Error:
    return Error(f"cannot start a worker: {getattr(fault, 'strerror', None) or fault}")


class Task(Generic[T]):
    def __init__(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
        self.request = (function, arguments)
        self.timeout: float | None = None
        self.cancelled = False
        self.is_in_reserve = False  # its forked worker sleeps until the result is asked for
        self._process: Process | None = None
        self._done = threading.Event()
        self._outcome: Reply = (False, None)

    def finish(self, outcome: Reply) -> None:
        self._outcome, self._process, self.request = outcome, None, (self.request[0], ())
        self._done.set()

    def wait(self, seconds: float | None = None) -> bool:
        """Whether the task has finished. An interrupt cancels it."""
        try:
            return self._done.wait(seconds)
        except BaseException:
            self.cancel()
            raise

    def result(self) -> T:
        """Wait, then return what the function returned or raise what it raised."""
        if self.is_in_reserve and (process := self._process):
            self.is_in_reserve = False
            process.wake()
        self.wait()
        succeeded, value = self._outcome
        if not succeeded:
            raise value
        return cast(T, value)

    def cancel(self) -> None:
        """Drop the task if it is waiting, and kill its worker if it is running."""
        self.cancelled = True
        if process := self._process:
            process.kill()


class _Pool:
    """The workers of this process. They start on demand and stay until it ends."""

    def __init__(self) -> None:
        self.may_fork = False
        self.lock = threading.Lock()
        self.idle: list[Process] = []
        self.processes: set[Process] = set()

    @property
    def can_fork(self) -> bool:
        """A fork saves starting Python and sending the task, but is safe only with one thread."""
        return self.may_fork and threading.active_count() == 1

    def fork_for(self, tasks: list[Task[Any]], reserve: Task[Any] | None) -> None:
        if not self.can_fork:
            return
        for task in tasks[len(self.idle) :]:
            try:
                task._process = self.start(task.request, task is reserve)
            except OSError:
                return  # the rest wait for a worker to be free
            task.is_in_reserve = task is reserve

    def start(self, inherited: Request | None = None, is_in_reserve: bool = False) -> Process:
        process = Process(inherited, is_in_reserve)
        self.processes.add(process)
        return process

    def take(self) -> Process:
        """An idle worker, or else a new one."""
        with self.lock:
            while self.idle:
                process = self.idle.pop()
                if not process.has_spoken():  # an idle worker's pipe stirs only when it has died
                    return process
                self.discard(process)
            return self.start()

    def discard(self, process: Process) -> None:
        self.processes.discard(process)
        process.stop()

    def run(self, task: Task[Any]) -> Reply:
        has_it = task._process is not None
        process = task._process = task._process or self.take()
        try:
            if not has_it:
                process.send(task.request)
            outcome = process.receive(task.timeout)
        except BaseException:
            self.discard(process)
            raise
        task._process = None
        if task.cancelled:  # the kill may have come just after the answer
            self.discard(process)
        else:
            self.idle.append(process)
        return outcome


_pool = _Pool()


def allow_fork() -> None:
    """For a program that owns its process, as the command does. Never for a library's host."""
    _pool.may_fork = True


def will_fork() -> bool:
    """Whether a new batch's first tasks all get forks, which can share memory with each other."""
    return _pool.can_fork and not _pool.idle


def dismiss() -> None:
    """Kill the idle workers without waiting: a large one takes a while to go."""
    with _pool.lock:
        for process in _pool.idle:
            process.kill()


def shut_down() -> None:
    """Stop every worker. Later tasks start new ones."""
    with _pool.lock:
        idle, _pool.idle = _pool.idle, []
        for process in list(_pool.processes):
            process.kill()
        _pool.processes.difference_update(idle)
    for process in idle:
        process.stop()


def _forget_parents_workers() -> None:
    global _pool
    for process in _pool.processes:
        process.disown()
    _pool = _Pool()


atexit.register(shut_down)
os.register_at_fork(after_in_child=_forget_parents_workers)


class Batch:
    """Tasks that run at most `jobs` at a time. Leaving the `with` block cancels what is left."""

    def __init__(self, jobs: int | None = None) -> None:
        self._jobs = usable_jobs(jobs)
        self._lock = threading.Lock()
        self._waiting: deque[Task[Any]] = deque()
        self._tasks: list[Task[Any]] = []
        self._feeders = 0

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._tasks:
            if not task.wait(0):
                task.cancel()

    def submit(
        self, function: Callable[..., T], *arguments: Any, timeout: float | None = None
    ) -> Task[T]:
        return self.submit_all(function, [arguments], timeout)[0]

    def submit_all(
        self,
        function: Callable[..., T],
        calls: Iterable[tuple[Any, ...]],
        timeout: float | None = None,
        last_in_reserve: bool = False,
        goes_first: bool = False,
    ) -> list[Task[T]]:
        """Start tasks in this order, so put the longest first. `goes_first` jumps the queue.

        A task in reserve, if it gets a fork, leaves its core to the caller until `result`.
        """
        tasks = [Task(function, arguments) for arguments in calls]
        for task in tasks:
            task.timeout = timeout
        _pool.fork_for(tasks[: self._jobs], tasks[-1] if last_in_reserve else None)
        with self._lock:
            self._tasks += tasks
            self._waiting += tasks
            if goes_first:
                self._waiting.rotate(len(tasks))
            for _ in range(min(self._jobs - self._feeders, len(self._waiting))):
                try:
                    threading.Thread(target=self._feed, daemon=True).start()
                except RuntimeError as fault:  # the limit on processes counts threads too
                    if not self._feeders:
                        raise _cannot_start(fault) from None
                    break
                self._feeders += 1
        return tasks

    def _take(self) -> Task[Any] | None:
        with self._lock:
            if not self._waiting:
                self._feeders -= 1
            return self._waiting.popleft() if self._waiting else None

    def _hand_back(self, task: Task[Any]) -> bool:
        """Leave the task to the feeders that have a worker, if there are any."""
        with self._lock:
            if self._feeders == 1:
                return False
            self._feeders -= 1
            self._waiting.appendleft(task)
            return True

    def _feed(self) -> None:
        while task := self._take():
            try:
                is_dropped = task.cancelled and task._process is None
                task.finish((False, WorkerDied("cancelled")) if is_dropped else _pool.run(task))
            except OSError as fault:
                if self._hand_back(task):
                    return
                task.finish((False, _cannot_start(fault)))
            except Exception as fault:
                task.finish((False, fault))


class Session:
    """One worker, kept for tasks that share its memory. They run in the order of `submit`."""

    def __init__(self, function: Callable[..., object], *arguments: Any) -> None:
        """Start on the first task."""
        request = (function, arguments)
        try:
            if will_fork():
                self._process = _pool.start(request)
            else:
                self._process = _pool.take()
                self._process.send(request)
        except OSError as fault:
            raise _cannot_start(fault) from None
        self._unanswered = 1

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        if self._unanswered or self._process.leaked_bytes > _MOST_LEAKED_BYTES:
            _pool.discard(self._process)
        else:
            _pool.idle.append(self._process)

    def submit(self, function: Callable[..., object], *arguments: Any) -> None:
        self._unanswered += 1
        self._process.send((function, arguments))

    def expect_leak(self, size: int) -> None:
        """The tasks can't free about so many bytes. A worker that has lost too many is replaced."""
        self._process.leaked_bytes += size

    def result(self) -> Any:
        """Of the last task. The first that fails raises."""
        value = None
        while self._unanswered:
            succeeded, value = self._process.receive()
            self._unanswered -= 1
            if not succeeded:
                raise value
        return value


def call(function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
    """Run one task and wait for it."""
    with Batch(1) as batch:
        return batch.submit(function, *arguments, timeout=timeout).result()
