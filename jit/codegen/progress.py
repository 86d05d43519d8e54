"""Waits for compilations. A terminal shows how far they are, if they take a while."""

from __future__ import annotations

import sys
import time
from typing import Any, TypeVar

from irlink.support.workers import Task

T = TypeVar("T")

_SECONDS_BEFORE_PROGRESS = 1.0


class Progress:
    def __init__(self, total: int, started: float) -> None:
        self.sizes: dict[Task[Any], int] = {}  # what each task adds to `total` when it is done
        self._total, self._deadline = total, started + _SECONDS_BEFORE_PROGRESS
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._bar: Any = None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def result(self, task: Task[T]) -> T:
        while self._is_terminal and not task.wait(0.1):
            if time.monotonic() > self._deadline:
                self._show()
        return task.result()

    def _show(self) -> None:
        if self._bar is None:
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # its thread would outlive the bar
            shape = "compiling {percentage:3.0f}% |{bar}| {elapsed}"
            self._bar = tqdm(total=self._total, bar_format=shape, leave=False)
        self._bar.n = sum(size for task, size in self.sizes.items() if task.wait(0))
        self._bar.refresh()
