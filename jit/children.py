"""Runs another program to its end or to a time limit, and leaves nothing of it behind."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import IO, NamedTuple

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
        with contextlib.suppress(ValueError):
            return signal.Signals(-self.status).name
        return f"signal {-self.status}"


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


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    """It is not reaped here, so its id, which is also its group's, can't pass to another."""
    return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _collect(
    process: subprocess.Popen[bytes], streams: Mapping[IO[bytes], _Stream], seconds: float | None
) -> bool:
    """Whether it ended in time. A child that outlives it and keeps quiet is not waited for."""
    deadline = time.monotonic() + (seconds or float("inf"))
    with selectors.DefaultSelector() as selector:
        for pipe, stream in streams.items():
            selector.register(pipe, selectors.EVENT_READ, stream)
        while time.monotonic() < deadline:
            has_ended = _has_ended(process)
            if has_ended and not selector.get_map():
                return True
            ready = selector.select(_SECONDS_BETWEEN_CHECKS if selector.get_map() else 0.001)
            if has_ended and not ready:
                return True
            for key, _ in ready:
                if not key.data.read(key.fd):
                    selector.unregister(key.fileobj)
    return _has_ended(process)


def run(
    command: Sequence[str],
    *,
    executable: str | None = None,
    environment: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> Outcome:
    """No shell is involved, and standard input is empty. Raises `OSError` if it can't start."""
    out, err = _Stream(), _Stream()
    with subprocess.Popen(
        command,
        executable=executable,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
    ) as process:
        try:
            assert process.stdout and process.stderr
            in_time = _collect(process, {process.stdout: out, process.stderr: err}, seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    overflowed = KEPT_BYTES in (len(out.kept), len(err.kept))
    rest = out.rest.hexdigest() + err.rest.hexdigest() if overflowed else ""
    return Outcome(process.returncode if in_time else None, bytes(out.kept), bytes(err.kept), rest)
