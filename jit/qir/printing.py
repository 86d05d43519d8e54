"""Runs shots for `irlink run`, and prints their records or their histogram."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from irlink.ir.syntax import lexer
from irlink.jit.loader import system
from irlink.support import output
from irlink.support.diagnostics import Error

from .experiment import Experiment, is_watched
from .records import Records
from .sampling import successes
from .schema import Schema
from .shots import count, histogram

_MOST_SHOTS_A_WRITE = 4096


def _say(text: str) -> None:
    """In order with what the program has printed."""
    system.flush_streams()
    output.write(None, [lexer.encode(text)])


def print_counts(experiment: Experiment, shots: int) -> int:
    _say(histogram(count(successes(experiment, shots, is_watched()))) + "\n")
    return 0


def _finished(experiment: Experiment, shots: int, most: int, progress: bool) -> Iterator[Records]:
    """Every shot up to one that fails, wherever that falls in its batch."""
    try:
        yield from experiment.batches(shots, most, progress)
    except Error:
        yield from experiment.before_the_fault
        raise


def print_records(experiment: Experiment, shots: int) -> int:
    """The exit status is that of the last shot that failed, if any."""
    schema, status = Schema(experiment.entry.kernel, experiment.needs), 0
    progress = is_watched() and not sys.stdout.isatty()
    # What a shot prints belongs between its START and its END.
    is_one_by_one = experiment.program.may_print or experiment.needs.uses("message")
    _say(schema.header + (schema.start if is_one_by_one else ""))
    for batch in _finished(
        experiment, shots, 1 if is_one_by_one else _MOST_SHOTS_A_WRITE, progress
    ):
        shots -= len(batch.values)
        text = schema.start.join(schema.bodies(batch))
        if is_one_by_one:
            _say(text + (schema.start if shots else ""))
        else:
            _say(schema.start + text)
        if batch.status:
            status = batch.status % 256 or 1
    return status
