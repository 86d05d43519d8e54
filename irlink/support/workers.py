"""Worker processes, in which LLVM meets users' input.

LLVM aborts on many bad inputs and holds one global lock, so it runs elsewhere: a death becomes
`WorkerDied`, and several workers give real parallelism. A task is a module-level function with
picklable arguments. One thread a worker feeds it, so the caller is free until it asks for a result.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import os
import pickle
import select
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar, cast

from .diagnostics import Error

T = TypeVar("T")

_PIPE_BYTES = 2**20
_LIFELINE = 3  # a worker's descriptor, after the standard streams
_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from irlink.support.workers import serve; serve()"


class WorkerDied(Error):
    """LLVM took its process down. `reason` is what it said, or else how it ended."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"LLVM stopped: {reason}")
        self.args = (reason,)
        self.reason = reason


def default_jobs() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def messages() -> str:
    """In a task: what LLVM has written to standard error since the task began."""
    return _read_log(2)


def _read_log(descriptor: int) -> str:
    return os.pread(descriptor, 2**16, 0).decode(errors="replace").strip()


def _out_of_the_way(descriptor: int) -> int:
    """A worker reassigns descriptors 0 to 3, so its pipes must not have those here."""
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _LIFELINE + 1)
    finally:
        os.close(descriptor)


def _scratch_file() -> int:
    if hasattr(os, "memfd_create"):
        return _out_of_the_way(os.memfd_create("irlink-worker"))
    import tempfile

    with tempfile.TemporaryFile() as file:
        return _out_of_the_way(os.dup(file.fileno()))


def _pipe() -> tuple[int, int]:
    reader, writer = map(_out_of_the_way, os.pipe())
    with contextlib.suppress(OSError, AttributeError):
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return reader, writer


def _die_if_orphaned() -> None:
    """A parent that is killed outright can't stop us, and LLVM may be busy for minutes.

    Nothing is ever written to the lifeline, so it stirs only when the parent has gone, and SIGIO
    then ends this process. A thread could watch instead, but would make malloc a tenth slower.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    os.set_inheritable(_LIFELINE, False)
    fcntl.fcntl(_LIFELINE, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(_LIFELINE, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([_LIFELINE], [], [], 0)[0]:
        os._exit(0)


def serve(inherited: Task[Any] | None = None) -> None:
    """A worker's life: answer requests on standard input until the parent closes it.

    A forked worker starts on a task that it has in memory already.
    """
    import resource

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _die_if_orphaned()
    if inherited and inherited.is_in_reserve and not requests.read(1):
        return
    while inherited or requests.peek(1):
        os.ftruncate(2, 0)
        os.lseek(2, 0, os.SEEK_SET)
        try:
            function, arguments = inherited.request if inherited else pickle.load(requests)
            reply = (True, function(*arguments))
        except MemoryError:
            reply = (False, WorkerDied("out of memory"))
        except Exception as fault:
            reply = (False, fault)
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        inherited, arguments, reply = None, (), (False, None)


class _Process:
    def __init__(self, forked_for: Task[Any] | None = None) -> None:
        (child_in, parent_out), (parent_in, child_out) = _pipe(), _pipe()
        self._log = _scratch_file()
        lifeline, self._lifeline = map(_out_of_the_way, os.pipe())
        streams = (child_in, child_out, self._log, lifeline)
        self._pid = _fork(streams, forked_for) if forked_for else _spawn(streams)
        for descriptor in (child_in, child_out, lifeline):
            os.close(descriptor)
        self._requests, self._replies = os.fdopen(parent_out, "wb"), os.fdopen(parent_in, "rb")
        self._alive = True

    def call(self, task: Task[Any], has_it: bool) -> tuple[bool, Any]:
        try:
            if not has_it:
                # In one write, since a busy caller is slow to give the interpreter's lock back.
                self._requests.write(pickle.dumps(task.request, pickle.HIGHEST_PROTOCOL))
                self._requests.flush()
            if not self.has_spoken(task.timeout):
                self.stop()
                raise WorkerDied(f"no answer within {task.timeout:.0f} seconds")
            return cast(tuple[bool, Any], pickle.load(self._replies))
        except (EOFError, OSError, pickle.UnpicklingError):
            said = _read_log(self._log)
            raise WorkerDied(_last_words(said, self.stop())) from None

    def has_spoken(self, seconds: float | None) -> bool:
        watcher = select.poll()
        watcher.register(self._replies, select.POLLIN)
        return bool(watcher.poll(seconds and seconds * 1000))

    def wake(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # it may have died
            self._requests.write(b"\0")
            self._requests.flush()

    def kill(self) -> None:
        if self._alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def stop(self) -> int:
        """End the process, and return its exit code as `subprocess` would."""
        self.kill()
        self._alive = False
        self.close_descriptors()
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        except ChildProcessError:  # the host reaps its children itself
            return 0

    def close_descriptors(self) -> None:
        for stream in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                stream.close()
        os.close(self._log)
        os.close(self._lifeline)

    def disown(self) -> None:
        """In a fork of the host: let go of the pipes, without touching locks or buffers."""
        if self._alive:
            self._alive = False
            with open(os.devnull, "r+b") as nowhere:
                for end in (self._requests.fileno(), self._replies.fileno(), self._lifeline):
                    os.dup2(nowhere.fileno(), end, inheritable=False)


def signal_name(number: int) -> str:
    """Real-time signals have no names, and neither have glibc's own two."""
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def ending(code: int) -> str:
    """How a process ended, from its exit code as `subprocess` gives it."""
    return f"killed by {signal_name(-code)}" if code < 0 else f"exit status {code}"


def _last_words(said: str, code: int) -> str:
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    if lines:
        return " ".join(lines[:4]).removeprefix("LLVM ERROR: ")[:600]
    return ending(code)


def _fork(streams: tuple[int, ...], task: Task[Any]) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            for target, descriptor in enumerate(streams):
                os.dup2(descriptor, target)
            os.closerange(len(streams), 2**16)
            serve(task)
        finally:
            os._exit(0)
    return pid


def _spawn(streams: tuple[int, ...]) -> int:
    arguments = [sys.executable, "-P", "-c", _SERVE, *(entry or os.getcwd() for entry in sys.path)]
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, i) for i, descriptor in enumerate(streams)]
    return os.posix_spawn(sys.executable, arguments, os.environ, file_actions=actions)


class Task(Generic[T]):
    def __init__(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
        self.request = (function, arguments)
        self.timeout: float | None = None
        self.cancelled = False
        self.is_in_reserve = False  # its forked worker sleeps until the result is asked for
        self._process: _Process | None = None
        self._done = threading.Event()
        self._outcome: tuple[bool, Any] = (False, None)

    def finish(self, outcome: tuple[bool, Any]) -> None:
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
        self.idle: list[_Process] = []
        self.processes: set[_Process] = set()

    @property
    def can_fork(self) -> bool:
        """A fork saves starting Python and sending the task, but is safe only with one thread."""
        return self.may_fork and threading.active_count() == 1

    def fork_for(self, tasks: list[Task[Any]], reserve: Task[Any] | None) -> None:
        for task in tasks[len(self.idle) :] if self.can_fork else ():
            task.is_in_reserve = task is reserve
            task._process = self._start(task)

    def _start(self, forked_for: Task[Any] | None = None) -> _Process:
        process = _Process(forked_for)
        self.processes.add(process)
        return process

    def _take_idle(self) -> _Process | None:
        while self.idle:
            process = self.idle.pop()
            if not process.has_spoken(0):  # an idle worker's pipe stirs only when it has died
                return process
            self.processes.discard(process)
            process.stop()
        return None

    def run(self, task: Task[Any]) -> tuple[bool, Any]:
        has_it = task._process is not None
        with self.lock:
            process = task._process or self._take_idle() or self._start()
        task._process = process
        try:
            outcome = process.call(task, has_it)
        except BaseException as fault:
            self.processes.discard(process)
            if not isinstance(fault, WorkerDied):
                process.stop()
            raise
        task._process = None
        if task.cancelled:  # the kill may have come just after the answer
            self.processes.discard(process)
            process.stop()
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
        self._jobs = jobs or default_jobs()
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
    ) -> list[Task[T]]:
        """Start tasks in this order, so put the longest first.

        A task in reserve, if it gets a fork, leaves its core to the caller until `result`.
        """
        tasks = [Task(function, arguments) for arguments in calls]
        for task in tasks:
            task.timeout = timeout
        _pool.fork_for(tasks[: self._jobs], tasks[-1] if last_in_reserve else None)
        with self._lock:
            self._tasks += tasks
            self._waiting += tasks
            for _ in range(min(self._jobs - self._feeders, len(self._waiting))):
                self._feeders += 1
                threading.Thread(target=self._feed, daemon=True).start()
        return tasks

    def _take(self) -> Iterator[Task[Any]]:
        while True:
            with self._lock:
                if not self._waiting:
                    self._feeders -= 1
                    return
                task = self._waiting.popleft()
            yield task

    def _feed(self) -> None:
        for task in self._take():
            try:
                is_dropped = task.cancelled and task._process is None
                task.finish((False, WorkerDied("cancelled")) if is_dropped else _pool.run(task))
            except OSError as fault:
                task.finish((False, Error(f"cannot start a worker: {fault.strerror}")))
            except Exception as fault:
                task.finish((False, fault))


def call(function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
    """Run one task and wait for it."""
    with Batch(1) as batch:
        return batch.submit(function, *arguments, timeout=timeout).result()
