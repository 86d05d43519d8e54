"""Asks a user's command whether a module is of interest."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

from irlink.ir import Module
from irlink.llvm import judge
from irlink.support.diagnostics import Error, Location, error

_LINES_SHOWN = 8
# A candidate may loop for ever. It gets this many times what the input took, and some seconds.
_PATIENCE, _SPARE_SECONDS = 5, 2


class Command:
    """Runs `COMMAND FILE`. Each file has the input's name and form, in a folder of its own."""

    def __init__(self, command: str, name: str, as_bitcode: bool, timeout: float | None) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as fault:
            raise Error(f"the test can't be split into words: {str(fault).lower()}") from None
        if not self._words:
            raise Error("the test is empty")
        if os.path.isfile(self._words[0]) and os.access(self._words[0], os.X_OK):
            self._words[0] = os.path.abspath(self._words[0])
        self._name, self._as_bitcode, self._timeout = name, as_bitcode, timeout
        self._running: set[int] = set()
        self._is_stopped = False
        self._lock = threading.Lock()
        self._folder = tempfile.TemporaryDirectory(prefix="irlink-", ignore_cleanup_errors=True)

    def check_input(self, data: bytes, name: str) -> None:
        """It must pass. How long it takes sets the time that a candidate gets."""
        with tempfile.TemporaryFile() as log:
            start = time.monotonic()
            status = self._status(data, log)
            if status != 0:
                log.seek(0)
                said = log.read().decode(errors="replace").splitlines()[-_LINES_SHOWN:]
                outcome = "runs out of time" if status is None else f"exits with {status}"
                hint = "the test must exit with 0 for a file that shows the fault"
                message = f"the test {outcome} on the input itself"
                raise Error(error(message, Location(name), *said, hint))
        self._timeout = self._timeout or _PATIENCE * (time.monotonic() - start) + _SPARE_SECONDS

    def accepts(self, module: Module) -> bool:
        try:
            data = judge.to_bitcode(module) if self._as_bitcode else bytes(module)
        except Error:
            return False
        return self._status(data, subprocess.DEVNULL) == 0

    def _status(self, data: bytes, log: IO[bytes] | int) -> int | None:
        with tempfile.TemporaryDirectory(dir=self._folder.name) as folder:
            path = Path(folder, self._name)
            path.write_bytes(data)
            with self._lock:
                if self._is_stopped:
                    return None
                process = self._start(path, log)
                self._running.add(process.pid)
            # `wait` with a timeout polls, which would double the time of a quick test.
            alarm = threading.Timer(self._timeout or threading.TIMEOUT_MAX, _kill, [process.pid])
            alarm.start()
            try:
                status = process.wait()
                return None if alarm.finished.is_set() else status
            finally:
                alarm.cancel()
                _kill(process.pid)
                self._running.discard(process.pid)

    def _start(self, path: Path, log: IO[bytes] | int) -> subprocess.Popen[bytes]:
        """In a session of its own: Ctrl-C must not reach a test that takes any crash for a pass."""
        try:
            return subprocess.Popen(
                [*self._words, path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as fault:
            hint = "a script needs a '#!' line and 'chmod +x'; or give 'sh SCRIPT'"
            message = f"cannot run the test '{self._words[0]}': {fault.strerror}"
            raise Error(error(message, None, hint)) from None

    def close(self) -> None:
        with self._lock:
            self._is_stopped = True
            for group in list(self._running):
                _kill(group)
        self._folder.cleanup()


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
