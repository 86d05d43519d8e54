"""Runs a tool or a program in a fork of a worker, under limits that do not depend on the load."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from typing import IO, NamedTuple

from irlink.jit.running.process import restore_signals
from irlink.support import workers
from irlink.support.worker_process import fork_helper

CANNOT_START = 127
# A process that waits uses no CPU time. It gets this long, and a multiple of its CPU time.
_WALL_SECONDS, _WALL_FACTOR = 10, 4
_FILE_BYTES = 2**30
_KEPT_ERROR_BYTES = 2**16


class Run(NamedTuple):
    status: int | None  # negative for a signal; None if the time ran out
    stdout: bytes
    stderr: str
    cpu_seconds: float

    @property
    def ending(self) -> str:
        return "out of time" if self.status is None else workers.ending(self.status)


def _kill(group: int) -> None:
    for kill in (os.kill, os.killpg):  # it may have left its group
        with contextlib.suppress(ProcessLookupError):
            kill(group, signal.SIGKILL)


def _be_the_child(main: Callable[[], object], streams: list[IO[bytes]], seconds: float) -> None:
    os.setsid()
    for descriptor, stream in enumerate(streams):
        os.dup2(stream.fileno(), descriptor)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    restore_signals()
    # The timer is exact, but only the limit reaches the children of a script.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    with contextlib.suppress(ValueError):  # a lower limit may be in force
        resource.setrlimit(resource.RLIMIT_CPU, (int(seconds) + 1, int(seconds) + 2))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (_FILE_BYTES, _FILE_BYTES))
    main()


def run_in_fork(main: Callable[[], object], cpu_seconds: float, stdin: bytes = b"") -> Run:
    """`main` must end the process or replace it. Nothing that it starts is left running."""
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of threads, which hold no lock that the child takes
        streams: list[IO[bytes]] = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        streams[0].write(stdin)
        streams[0].seek(0)
        if (child := fork_helper()) == 0:
            try:
                _be_the_child(main, streams, cpu_seconds)
            finally:
                os._exit(CANNOT_START)
        deadline = time.monotonic() + (patience := _WALL_SECONDS + _WALL_FACTOR * cpu_seconds)
        alarm = threading.Timer(patience, _kill, [child])
        alarm.start()
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        is_late = time.monotonic() >= deadline
        alarm.cancel()
        alarm.join()
        _kill(child)
        _, state, usage = os.wait4(child, 0)
        status, used = os.waitstatus_to_exitcode(state), usage.ru_utime + usage.ru_stime
        is_late |= status == -signal.SIGPROF or (status != 0 and used >= cpu_seconds)
        streams[1].seek(0)
        said = os.pread(streams[2].fileno(), _KEPT_ERROR_BYTES, 0).decode(errors="replace")
        return Run(None if is_late else status, streams[1].read(), said, used)
