"""Shares the making of summaries with workers, when there is enough of it to be worth a fork."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from irlink.ir.syntax import lexer
from irlink.support import workers

from .input_module import InputModule

_LEAST_BYTES_FOR_A_WORKER = 1_000_000
# Any module at all takes as long to summarize as this much more text.
_BYTES_FOR_A_MODULE = 8000


def _work(unit: InputModule) -> int:
    return len(unit.data) + _BYTES_FOR_A_MODULE


def are_tiny(units: list[InputModule]) -> bool:
    return sum(len(unit.data) for unit in units) < len(units) * _BYTES_FOR_A_MODULE // 4


def shares(units: list[InputModule], cores: int) -> list[list[InputModule]]:
    """What each core but this one takes. They take from the end, which this process needs last."""
    total = sum(map(_work, units))
    budget = max(total // max(cores, 1), _LEAST_BYTES_FOR_A_WORKER)
    taken: list[list[InputModule]] = [[] for _ in range(min(cores, total // budget) - 1)]
    room = [budget] * len(taken)
    for unit in reversed(units) if taken else ():
        emptiest = room.index(max(room))
        if _work(unit) <= room[emptiest]:
            taken[emptiest].append(unit)
            room[emptiest] -= _work(unit)
    return [share for share in taken if share]


def summaries(inputs: Sequence[bytes]) -> list[bytes]:
    """The task. If it fails, each unit makes its own summary, and reports the fault itself."""
    from irlink.linker.index.summarize import summarize

    return [summarize(lexer.clean(lexer.decode(data))).dump() for data in inputs]


def _delivered(task: workers.Task[list[bytes]], index: int) -> bytes | None:
    try:
        return task.result()[index]
    except Exception:
        return None


def expect(share: list[InputModule], task: workers.Task[list[bytes]]) -> None:
    for index, unit in enumerate(share):
        unit.delegated_summary = partial(_delivered, task, index)


@contextmanager
def sharing(units: list[InputModule], jobs: int | None) -> Iterator[None]:
    """Workers make summaries during the block. For when no verifying keeps the cores busy."""
    unknown = [unit for unit in units if not unit.has_cached_summary]
    taken = shares(unknown, workers.usable_jobs(jobs))
    with workers.Batch(jobs) as batch:
        tasks = batch.submit_all(summaries, [([unit.data for unit in share],) for share in taken])
        for share, task in zip(taken, tasks, strict=True):
            expect(share, task)
        yield


def summarize_all(units: list[InputModule]) -> None:
    """This process's own come first, while the workers make the others."""
    for unit in sorted(units, key=lambda unit: unit.delegated_summary is not None):
        unit.summary  # noqa: B018
