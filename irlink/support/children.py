"""Runs another program to its end or to a time limit, and leaves nothing of it behind."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import time
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from . import workers

# More than this of a stream is only hashed, so that a program which prints for ever does no harm.
KEPT_BYTES = 16 * 2**20
_SECONDS_BETWEEN_CHECKS = 0.05


class Outcome(NamedTuple):
    """How a process ended. Equal outcomes mean equal streams, however long those were."""

    status: int | None  # negative for a signal; None if the time ran out
    stdout: bytes
    stderr: bytes
    rest: str = ""  # a digest of what was not kept

    @property
    def ending(self) -> str:
        if self.status is None:
            return "out of time"
        if self.status >= 0:
            return f"exit status {self.status}"
        return workers.signal_name(-self.status)


class _Stream:
    def __init__(self) -> None:
        self.kept = bytearray()
        self.rest = sha256()

    def read(self, pipe: int) -> bool:
        data = os.read(pipe, 2**16)
        room = KEPT_BYTES - len(self.kept)
        self.kept += data[:room]
        self.rest.update(data[room:])
        return bool(data)


def _has_ended(pid: int) -> bool:
    """It is not reaped here, so its id, which is also its group's, can't pass to another."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _collect(pid: int, streams: Mapping[int, _Stream], seconds: float | None) -> bool:
    """Whether it ended in time. A child that outlives it and keeps quiet is not waited for."""
    deadline = time.monotonic() + (seconds or float("inf"))
    with selectors.DefaultSelector() as selector:
        for pipe, stream in streams.items():
            selector.register(pipe, selectors.EVENT_READ, stream)
        while time.monotonic() < deadline:
            has_ended = _has_ended(pid)
            if has_ended and not selector.get_map():
                return True
            ready = selector.select(_SECONDS_BETWEEN_CHECKS if selector.get_map() else 0.001)
            if has_ended and not ready:
                return True
            for key, _ in ready:
                if not key.data.read(key.fd):
                    selector.unregister(key.fileobj)
    return _has_ended(pid)


def run(
    command: Sequence[str],
    *,
    executable: str | None = None,
    environment: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> Outcome:
    """No shell is involved, and standard input is empty. Raises `OSError` if it can't start."""
    out, err = _Stream(), _Stream()
    (out_reader, out_writer), (err_reader, err_writer) = os.pipe(), os.pipe()
    pid = 0
    # `subprocess` loses the child if an interrupt comes while it is being started.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        try:
            pid = os.posix_spawn(
                executable or command[0],
                list(command),
                os.environ if environment is None else environment,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, out_writer, 1),
                    (os.POSIX_SPAWN_DUP2, err_writer, 2),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                ],
                setpgroup=0,
                setsigmask=mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        finally:
            os.close(out_writer)
            os.close(err_writer)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        in_time = _collect(pid, {out_reader: out, err_reader: err}, seconds)
    finally:
        if pid:
            for kill in (os.kill, os.killpg):  # it may have left its group
                with contextlib.suppress(ProcessLookupError):
                    kill(pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os.close(out_reader)
        os.close(err_reader)
    overflowed = KEPT_BYTES in (len(out.kept), len(err.kept))
    rest = out.rest.hexdigest() + err.rest.hexdigest() if overflowed else ""
    return Outcome(status if in_time else None, bytes(out.kept), bytes(err.kept), rest)
