"""One worker process: how it starts, serves requests, and ends."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable
from typing import Any, cast

from .diagnostics import Error

Request = tuple[Callable[..., Any], tuple[Any, ...]]
Reply = tuple[bool, Any]  # a result, or else an exception

DESCRIPTORS_HELD = 4  # by the parent, for each worker
_PIPE_BYTES = 2**20
_PR_SET_PDEATHSIG = 1
# A worker's descriptors. Its standard streams are no channel: Python's start-up may print.
_LIFELINE, _REQUESTS, _REPLIES = 3, 4, 5
_OUT_OF_TIME = "it used up its limit of CPU time"
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class WorkerDied(Error):
    """LLVM took its process down. `reason` is what it said, or else how it ended."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"LLVM stopped: {reason}")
        self.args = (reason,)
        self.reason = reason

    @property
    def is_hang(self) -> bool:
        return self.reason.startswith((_OUT_OF_TIME, "no answer"))


def messages() -> str:
    """In a task: what LLVM has written to standard error since the task began."""
    return _read_log(2)


def limit_cpu_time(seconds: float) -> None:
    """In a task: end this worker once it has computed for so long. Waiting does not count."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def fork_helper() -> int:
    """In a task: as `os.fork`. The child holds none of the worker's pipes, and dies with it."""
    worker = os.getpid()
    if pid := os.fork():
        return pid
    os.closerange(_LIFELINE, _REPLIES + 1)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != worker:
        os._exit(1)
    return 0


def _read_log(descriptor: int) -> str:
    return os.pread(descriptor, 2**16, 0).decode(errors="replace").strip()


def _out_of_the_way(descriptor: int) -> int:
    """A worker reassigns descriptors 0 to 5, so its pipes must not have those here."""
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _REPLIES + 1)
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
    fcntl.fcntl(_LIFELINE, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(_LIFELINE, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([_LIFELINE], [], [], 0)[0]:
        os._exit(0)


def serve(inherited: Request | None = None, is_in_reserve: bool = False) -> None:
    """A worker's life: answer requests until the parent closes their pipe.

    A forked worker starts on a request that it has in memory already.
    """
    import resource

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests, replies = os.fdopen(_REQUESTS, "rb"), os.fdopen(_REPLIES, "wb")
    for descriptor in (_LIFELINE, _REQUESTS, _REPLIES):
        os.set_inheritable(descriptor, False)
    _die_if_orphaned()
    if is_in_reserve and not requests.read(1):
        return
    while inherited or requests.peek(1):
        os.ftruncate(2, 0)
        os.lseek(2, 0, os.SEEK_SET)
        try:
            function, arguments = inherited or pickle.load(requests)
            reply = (True, function(*arguments))
        except MemoryError:
            reply = (False, WorkerDied("out of memory"))
        except Exception as fault:
            reply = (False, fault)
        limit_cpu_time(0)
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        inherited, arguments, reply = None, (), (False, None)


class Process:
    """Given a request, it is a fork that starts on it: at once, or when woken if in reserve."""

    def __init__(self, inherited: Request | None = None, is_in_reserve: bool = False) -> None:
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:

            def held(by: contextlib.ExitStack, descriptor: int) -> int:
                by.callback(os.close, descriptor)
                return descriptor

            def pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
                ends = _pipe()
                return held(reader, ends[0]), held(writer, ends[1])

            child_in, parent_out = pipe(theirs, ours)
            parent_in, child_out = pipe(ours, theirs)
            lifeline, self._lifeline = pipe(theirs, ours)
            self._log = held(ours, _scratch_file())
            nothing = held(theirs, _out_of_the_way(os.open(os.devnull, os.O_RDONLY)))
            streams = (nothing, self._log, self._log, lifeline, child_in, child_out)
            self._pid = _fork(streams, inherited, is_in_reserve) if inherited else _spawn(streams)
            ours.pop_all()
        self._requests, self._replies = os.fdopen(parent_out, "wb"), os.fdopen(parent_in, "rb")
        self._alive = True
        self.leaked_bytes = 0

    def send(self, request: Request) -> None:
        with contextlib.suppress(OSError):  # it has died, as `receive` will say
            # In one write, since a busy caller is slow to give the interpreter's lock back.
            self._requests.write(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
            self._requests.flush()

    def receive(self, timeout: float | None = None) -> Reply:
        try:
            if timeout is not None and not self._speaks_within(timeout):
                self.stop()
                raise WorkerDied(f"no answer within {timeout:.0f} seconds")
            return cast(Reply, pickle.load(self._replies))
        except (EOFError, OSError, pickle.UnpicklingError):
            said = _read_log(self._log)
            raise WorkerDied(_last_words(said, self.stop())) from None

    def _speaks_within(self, seconds: float) -> bool:
        """A second at a time, so that however long this process is suspended counts as one."""
        while seconds > 0:
            if self.has_spoken(min(seconds, 1)):
                return True
            seconds -= 1
        return False

    def has_spoken(self, seconds: float = 0) -> bool:
        watcher = select.poll()
        watcher.register(self._replies, select.POLLIN)
        return bool(watcher.poll(seconds * 1000))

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
        if not self._alive:
            return 0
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
    if code == -signal.SIGPROF:
        return _OUT_OF_TIME
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    if lines:
        return " ".join(lines[:4]).removeprefix("LLVM ERROR: ")[:600]
    return ending(code)


def _fork(streams: tuple[int, ...], request: Request, is_in_reserve: bool) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            for target, descriptor in enumerate(streams):
                os.dup2(descriptor, target)
            os.closerange(len(streams), 2**16)
            serve(request, is_in_reserve)
        finally:
            os._exit(0)
    return pid


def _spawn(streams: tuple[int, ...]) -> int:
    arguments = [sys.executable, "-P", "-c", _SERVE, *(entry or os.getcwd() for entry in sys.path)]
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, i) for i, descriptor in enumerate(streams)]
    return os.posix_spawn(sys.executable, arguments, os.environ, file_actions=actions)
