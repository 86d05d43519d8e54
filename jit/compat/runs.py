"""Runs both sides, and tells a difference between them from a program that differs from itself."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Iterator
from itertools import takewhile, zip_longest

from irlink.jit.loader.runtime import TRAP_STATUS
from irlink.support.children import Outcome

from .findings import Finding

_TRAP = re.compile(rb"error: (trap with code -?\d+: .*)\n(?:note: .*\n)*\Z")
# Before a difference is reported. One coin toss in the output then passes for one 1 time in 256.
_FURTHER_NATIVE_RUNS = 6
_SHOWN = 60


def _trap(outcome: Outcome) -> str | None:
    found = _TRAP.search(outcome.stderr[-10_000:]) if outcome.status == TRAP_STATUS else None
    return found and os.fsdecode(found[1])


def _excerpt(line: bytes | None, other: bytes | None) -> str:
    if line is None:
        return "no such line"
    alike = sum(takewhile(bool, map(operator.eq, line, other or b"")))
    start = max(0, alike - _SHOWN * 2 // 3)
    text = os.fsdecode(line[start : start + _SHOWN].removesuffix(b"\n"))
    return f'{"..." * bool(start)}"{text}"{"..." * (len(line) > start + _SHOWN + 1)}'


def _differences(first: Outcome, second: Outcome) -> Iterator[Finding]:
    if first.status != second.status:
        yield Finding("exit-status", "the exit status differs", first.ending, second.ending)
    streams = {"standard output": (first.stdout, second.stdout)}
    if _trap(first) != _trap(second):
        traps = _trap(first) or "no trap", _trap(second) or "no trap"
        yield Finding("trap", "the traps differ", *traps)
    else:
        streams["standard error"] = (first.stderr, second.stderr)
    for stream, (ours, theirs) in streams.items():
        if ours != theirs:
            lines = zip_longest(ours.splitlines(keepends=True), theirs.splitlines(keepends=True))
            number, (a, b) = next(each for each in enumerate(lines, 1) if each[1][0] != each[1][1])
            message = f"{stream} differs at line {number}"
            yield Finding("output", message, _excerpt(a, b), _excerpt(b, a))
    if first.rest != second.rest and first[:3] == second[:3]:
        yield Finding("output", "the output differs far into it", first.rest[:16], second.rest[:16])


def _not_deterministic(first: Outcome, again: Outcome) -> Finding:
    sign = next(_differences(first, again))
    message = f"the program is not deterministic: between two native runs, {sign.message}"
    return Finding("nondeterministic", message, f"{sign.native}, then {sign.jit}", "not compared")


def compare_runs(
    native: Callable[[], Outcome], jit: Callable[[], Outcome], is_generated: bool
) -> tuple[list[Finding], Outcome]:
    """The JIT runs between two native runs, so that a clock which ticks shows in those too."""
    first, other = native(), jit()
    if is_generated and first.status is None and first == other and first.stdout:
        return [], first  # earlier calls agreed, and then an argument was too much for both
    if first.status is None or other.status is None:
        message = "the time limit ran out; --timeout raises it"
        return [Finding("timeout", message, first.ending, other.ending)], first
    for _ in range(1 if other == first else 1 + _FURTHER_NATIVE_RUNS):
        if (again := native()) != first:
            return [_not_deterministic(first, again)], first
    return list(_differences(first, other)), first
