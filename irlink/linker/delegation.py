"""Shares the making of summaries with workers, when there is enough of it to be worth a fork."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..ir import lexer
from ..llvm import workers
from .unit import Unit

_LEAST_BYTES_FOR_A_WORKER = 1_000_000


def shares(units: list[Unit], jobs: int) -> list[list[Unit]]:
    """What each worker takes. They take from the end, which this process needs last."""
    total = sum(len(unit.data) for unit in units)
    cores = jobs - 1  # verifying takes as long as all the rest, so a second core is full already
    budget = max(total // max(cores, 1), _LEAST_BYTES_FOR_A_WORKER)
    taken: list[list[Unit]] = [[] for _ in range(min(cores, total // budget) - 1)]
    room = [budget] * len(taken)
    for unit in reversed(units) if taken else ():
        emptiest = room.index(max(room))
        if len(unit.data) <= room[emptiest]:
            taken[emptiest].append(unit)
            room[emptiest] -= len(unit.data)
    return [share for share in taken if share]


def summaries(inputs: Sequence[bytes]) -> list[bytes]:
    """The task. If it fails, each unit makes its own summary, and reports the fault itself."""
    from .summarize import summarize

    return [summarize(lexer.clean(lexer.decode(data))).dump() for data in inputs]


def _delivered(task: workers.Task[list[bytes]], index: int) -> bytes | None:
    try:
        return task.result()[index]
    except Exception:
        return None


def expect(share: list[Unit], task: workers.Task[list[bytes]]) -> None:
    for index, unit in enumerate(share):
        unit.delegated_summary = partial(_delivered, task, index)
