"""What each phase of a command took, for `--time`."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class _Clock:
    """Each moment counts for the innermost phase, so the phases add up to the total."""

    def __init__(self) -> None:
        # Until now the process has only computed, so its CPU time is its age.
        self.seconds = {"start": time.process_time()}
        self._phase, self._since = "other", time.perf_counter()

    def switch(self, name: str) -> str:
        """Returns the phase that was running."""
        now, previous = time.perf_counter(), self._phase
        self.seconds[previous] = self.seconds.get(previous, 0) + now - self._since
        self._phase, self._since = name, now
        return previous

    def table(self) -> str:
        self.switch("other")
        self.seconds["other"] = self.seconds.pop("other")
        rows = [*self.seconds.items(), ("total", sum(self.seconds.values()))]
        return "".join(f"{seconds * 1000:9.1f} ms  {name}\n" for name, seconds in rows)


_clock: ContextVar[_Clock | None] = ContextVar("clock", default=None)


@contextmanager
def phase(name: str) -> Iterator[None]:
    """The block's wall time counts under this name, if times are being reported."""
    clock = _clock.get()
    outer = clock.switch(name) if clock else ""
    try:
        yield
    finally:
        if clock:
            clock.switch(outer)


@contextmanager
def reported() -> Iterator[None]:
    """Print a line for each phase to standard error when the block ends, however it ends."""
    clock = _Clock()
    token = _clock.set(clock)
    try:
        yield
    finally:
        _clock.reset(token)
        if sys.stderr is not None:
            sys.stderr.write(clock.table())
