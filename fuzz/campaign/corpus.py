"""Finds a user's programs, checks a pass on one, and shrinks it if the pass fails."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from irlink import driver
from irlink.fuzz.properties.cases import Case, Failure, Unusable
from irlink.fuzz.properties.corpus import PROGRAM, corpus_case, vet
from irlink.fuzz.properties.registry import pass_spelling
from irlink.fuzz.reduction.search import Reduction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.support.diagnostics import Error, Location, error, listening
from irlink.support.options import Options

from . import checking
from .budgets import ShrinkBudget
from .checking import Finding, Target

_SUFFIXES = (".ll", ".bc")
# Names, numbers and places change as a program shrinks, while the fault stays the same.
_PARTICULARS = re.compile(r"""^line \d+: |[%@!#][-\w$.]+|'[^']*'|"[^"]*"|\d+""")
_CONTEXT = ("of: ", "by: ", "after: ")
# A candidate that takes longer than this many times the program, and a little, has a new loop.
_SLOWDOWN, _SPARE_SECONDS = 3, 0.3


class UsersProgram(NamedTuple):
    """It travels whole, since a cluster's workers may not see the file."""

    name: str
    data: bytes


def find_programs(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise Error(error("--corpus must be a folder", Location(str(folder))))
    files = (Path(root, name) for root, _, names in os.walk(folder) for name in names)
    if found := sorted(path for path in files if path.suffix in _SUFFIXES):
        return found
    hint = "a program is one module with a 'main', as from 'clang -emit-llvm' or 'irlink link'"
    raise Error(error("this folder holds no .ll or .bc file", Location(str(folder)), hint))


def read_program(path: Path) -> UsersProgram:
    try:
        if not path.is_file():
            raise Unusable("it is no regular file")
        return UsersProgram(str(path), path.read_bytes())
    except OSError as fault:
        raise Unusable(f"it can't be read: {fault.strerror}") from None


def _case(target: Target, program: UsersProgram) -> Case:
    try:
        with listening(lambda _: None):
            module = driver.read_one(program.data, Options(cache=False, jobs=1))
    except Error as fault:
        first = fault.diagnostics[0]
        place = f"line {first.location.line}: " if first.location and first.location.line else ""
        raise Unusable(f"it is not valid IR: {place}{first.message}") from None
    spelling = pass_spelling(target.name)
    assert spelling
    return corpus_case(
        "default<O2>" if spelling == "default" else spelling, program.name, bytes(module)
    )


def _kind(failure: Failure) -> tuple[str, str]:
    """Equal for two failures that look like one fault."""
    lines = (line for line in failure.details.splitlines() if not line.startswith(_CONTEXT))
    return failure.summary, _PARTICULARS.sub("", next(lines, ""))


class _Shrinker:
    def __init__(self, finding: Finding, cpu_seconds: float, scratch: str) -> None:
        self._found, self._scratch = finding, scratch
        # A pass that crashes needs no program that runs, so its case can get much smaller.
        must_run = _kind(finding.failure) != _kind_without_running(finding, scratch)
        self._facts = {**finding.case.facts, "must_run": must_run}
        self._seconds = _SLOWDOWN * cpu_seconds + _SPARE_SECONDS
        self._failures: dict[bytes, Failure] = {}

    def shrunk(self, budget: ShrinkBudget) -> Finding:
        def is_interesting(module: Module) -> bool:
            case = Case({PROGRAM: bytes(module)}, self._facts | {"seconds": self._seconds})
            failure = _failure(self._found.target, case, self._scratch)
            budget.charge(failure)
            if failure is None or _kind(failure) != _kind(self._found.failure):
                return False
            self._failures[bytes(module)] = failure
            return True

        reduction = Reduction(lexer.decode(self._found.case.files[PROGRAM]), is_interesting)
        steps = reduction.run()
        while not budget.is_spent and next(steps, None):
            pass
        best = lexer.encode(reduction.best)
        failure = self._failures.get(best, self._found.failure)
        return Finding(self._found.target, Case({PROGRAM: best}, self._facts), failure)


def _failure(target: Target, case: Case, scratch: str) -> Failure | None:
    try:
        with contextlib.suppress(Unusable):
            checking.check(target, case, scratch)
    except Failure as failure:
        return failure
    return None


def _kind_without_running(finding: Finding, scratch: str) -> tuple[str, str] | None:
    case = finding.case._replace(facts={**finding.case.facts, "must_run": False})
    failure = _failure(finding.target, case, scratch)
    return _kind(failure) if failure else None


def check_program(
    target: Target, program: UsersProgram, shrink_seconds: float | None, scratch: str
) -> Finding | bool:
    """A finding, or whether the pass changed the program. Raises `Unusable`."""
    case = _case(target, program)
    try:
        cpu_seconds = checking.call(vet, target, case, scratch)
    except Failure as failure:
        raise Unusable(f"irlink can't run it: {failure.summary}") from None
    try:
        return checking.check(target, case, scratch)
    except Failure as failure:
        finding = Finding(target, case, failure)
    if shrink_seconds == 0:
        return finding
    return _Shrinker(finding, cpu_seconds, scratch).shrunk(ShrinkBudget(shrink_seconds))
