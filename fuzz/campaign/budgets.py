"""How long a failure may be shrunk: by the clock, or by a count that no load changes."""

from __future__ import annotations

import time

from irlink.fuzz.properties.cases import Failure

_CANDIDATES = 1000
_COST_OF_A_HANG = 100


class ShrinkBudget:
    def __init__(self, seconds: float | None) -> None:
        """Without `seconds`, it is a number of candidates."""
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self._candidates = _CANDIDATES

    @property
    def is_spent(self) -> bool:
        if self._deadline is None:
            return self._candidates <= 0
        return time.monotonic() >= self._deadline

    def charge(self, failure: Failure | None) -> None:
        hangs = failure is not None and failure.summary == "it hangs"
        self._candidates -= _COST_OF_A_HANG if hangs else 1
