"""Runs both sides, and tells a difference between them from a program that differs from itself."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Iterator
from itertools import islice, takewhile, zip_longest

from irlink.jit.loader.runtime import TRAP_STATUS
from irlink.support.children import Outcome

from .findings import Finding, Kind
from .folder_copy import Run, Written
from .harness import MARK

_TRAP = re.compile(rb"error: (trap with code -?\d+: .*)\n(?:note: .*\n)*\Z")
# Before a difference is reported. One coin toss in the output then passes for one 1 time in 256.
_FURTHER_NATIVE_RUNS = 6
_SHOWN = 60
_MOST_FILES_SHOWN = 10
_CORE_DUMP = re.compile(r"core(\..*)?")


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


def _has_crashed(outcome: Outcome) -> bool:
    return outcome.status is not None and outcome.status < 0


def _first_difference(kind: Kind, subject: str, ours: bytes, theirs: bytes) -> Finding:
    lines = zip_longest(ours.splitlines(keepends=True), theirs.splitlines(keepends=True))
    number, (a, b) = next(each for each in enumerate(lines, 1) if each[1][0] != each[1][1])
    return Finding(kind, f"{subject} differs at line {number}", _excerpt(a, b), _excerpt(b, a))


def _outcome_differences(first: Outcome, second: Outcome) -> Iterator[Finding]:
    crashes = _has_crashed(first), _has_crashed(second)
    if first.status != second.status and not all(crashes):
        yield Finding("exit-status", "the exit status differs", first.ending, second.ending)
    if _trap(first) != _trap(second):
        traps = _trap(first) or "no trap", _trap(second) or "no trap"
        yield Finding("trap", "the traps differ", *traps)
    elif not any(crashes) and first.stderr != second.stderr:  # the JIT describes a crash there
        yield _first_difference("output", "standard error", first.stderr, second.stderr)
    if first.stdout != second.stdout:
        yield _first_difference("output", "standard output", first.stdout, second.stdout)
    if first.rest != second.rest and first[:3] == second[:3]:
        yield Finding("output", "the output differs far into it", first.rest[:16], second.rest[:16])


def _file_difference(name: str, ours: Written, theirs: Written) -> Finding:
    subject = f"the file '{name}'"
    if ours.digest and theirs.digest and ours.start != theirs.start:
        return _first_difference("file", subject, ours.start, theirs.start)
    if ours.what != theirs.what:
        return Finding("file", f"{subject} differs", ours.what, theirs.what)
    if ours.digest != theirs.digest:
        return Finding(
            "file", f"{subject} differs far into it", ours.digest[:16], theirs.digest[:16]
        )
    return Finding("file", f"{subject} has another mode", f"{ours.mode:o}", f"{theirs.mode:o}")


def _file_differences(first: Run, second: Run) -> Iterator[Finding]:
    has_crashed = _has_crashed(first.outcome) or _has_crashed(second.outcome)
    for name in sorted(first.files.keys() | second.files.keys()):
        ours, theirs = (run.files.get(name, Written("not written")) for run in (first, second))
        if ours != theirs and not (has_crashed and _CORE_DUMP.fullmatch(name)):
            yield _file_difference(name, ours, theirs)


def _differences(first: Run, second: Run) -> list[Finding]:
    files = islice(_file_differences(first, second), _MOST_FILES_SHOWN)
    return [*_outcome_differences(first.outcome, second.outcome), *files]


def _not_deterministic(sign: Finding) -> Finding:
    message = f"the program is not deterministic: between two native runs, {sign.message}"
    return Finding("nondeterministic", message, f"{sign.native}, then {sign.jit}", "not compared")


def _early_end(first: Outcome, other: Outcome, calls: int) -> Iterator[Finding]:
    """What the program would have done next is not known."""
    made = {outcome.stdout.count(MARK.encode()) for outcome in (first, other)}
    crashed = _has_crashed(first) and _has_crashed(other)
    if len(made) == 1 and (number := made.pop() + 1) <= calls:
        message = f"generated call {number} did not return on either side; write a main instead"
        yield Finding("crash" if crashed else "unfinished", message, first.ending, other.ending)
    elif crashed:
        yield Finding("crash", "the program crashed on both sides", first.ending, other.ending)


def compare_runs(
    native: Callable[[], Run], jit: Callable[[], Run], generated_calls: int
) -> tuple[list[Finding], Outcome]:
    """The JIT runs between two native runs, so that a clock which ticks shows in those too."""
    first, other = native(), jit()
    if first.outcome.status is None or other.outcome.status is None:
        message = "the time limit ran out; --timeout raises it"
        endings = first.outcome.ending, other.outcome.ending
        return [Finding("timeout", message, *endings)], first.outcome
    findings = _differences(first, other)
    for _ in range(1 + _FURTHER_NATIVE_RUNS if findings else 1):
        if signs := _differences(first, native()):
            return [_not_deterministic(signs[0])], first.outcome
    findings += _early_end(first.outcome, other.outcome, generated_calls)
    return findings, first.outcome
