"""A case is plain files and facts, so that checking it needs no generator and it can be saved."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from irlink import driver
from irlink.fuzz.generate.strategies import Outcome, Program
from irlink.fuzz.oracles import reference
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.keywords import options_from
from irlink.llvm import native
from irlink.support import workers
from irlink.support.diagnostics import Error

BEHAVES_DIFFERENTLY = "the program behaves differently"
_LINES_OF_DIFFERENCE = 40


def cpu_seconds(size: int) -> int:
    """How long a check may compute on so many bytes. CPU time tells a loop from a busy machine."""
    return 5 + size // 100_000


class Case(NamedTuple):
    files: Mapping[str, bytes]
    facts: Mapping[str, Any]  # whatever JSON can hold

    @classmethod
    def of(cls, program: Program, is_whole: bool = False, **facts: Any) -> Case:
        texts = [program.whole] if is_whole else program.modules
        files = {f"m{index}.ll": lexer.encode(text) for index, text in enumerate(texts)}
        return cls(files, {"expected": program.expected, "options": program.options, **facts})

    @property
    def expected(self) -> Outcome:
        return Outcome(*self.facts["expected"])

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    def module(self, name: str) -> Module:
        return Module(lexer.decode(self.files[name]), name)

    def modules(self, names: Sequence[str] | None = None) -> list[Module]:
        return [self.module(name) for name in names or self.files]


class Failure(Exception):
    """A property does not hold. Shrinking keeps to failures with the same `summary`."""

    def __init__(self, summary: str, details: str = "") -> None:
        super().__init__(summary, details)
        self.summary, self.details = summary, details


class Unusable(Exception):
    """A user's program can't judge a pass. The argument says why."""


def expect_equal(expected: str, actual: str, summary: str, context: str = "") -> None:
    if expected != actual:
        lines = difflib.unified_diff(expected.split("\n"), actual.split("\n"), n=1, lineterm="")
        shown = [line[:300] for line in list(lines)[2:][:_LINES_OF_DIFFERENCE]]
        raise Failure(summary, "\n".join([context, "--- expected, +++ found", *shown]).strip())


def _described(outcome: Outcome) -> str:
    status = outcome.status
    ending = workers.ending(status)
    return f"{outcome.output}[{ending}]"


def expect_outcome(expected: Outcome, actual: Outcome, command: str) -> None:
    expect_equal(_described(expected), _described(actual), BEHAVES_DIFFERENTLY, f"after: {command}")


@contextmanager
def succeeding(command: str) -> Iterator[None]:
    """The input is valid, so neither irlink nor LLVM may refuse it, or what is made from it."""
    try:
        yield
    except Error as fault:
        raise Failure("a valid program is refused", f"by: {command}\n{fault}") from None
    except native.Rejected as fault:
        place = f"line {fault.line}: " * bool(fault.line)
        raise Failure(
            "the result is not valid IR", f"of: {command}\n{place}{fault.message}"
        ) from None


def expect_behaviour(data: bytes, expected: Outcome, command: str) -> None:
    with succeeding(command):
        expect_outcome(expected, reference.run(data), command)


def command_line(verb: str, inputs: Sequence[Module | bytes], options: Mapping[str, Any]) -> str:
    """About what a user would type for this, to say in a report which step went wrong."""
    words = ["irlink", verb, *(getattr(each, "name", "<bitcode>") for each in inputs)]
    for name, value in options.items():
        flag = "-p" if name == "pipeline" else f"--{name.replace('_', '-')}"
        for item in value if isinstance(value, list) else [value]:
            words += [flag] if item is True else [flag, repr(item)] if item else []
    return " ".join(words)


def link(inputs: Sequence[Module | bytes], **options: Any) -> tuple[bytes, str]:
    """What irlink makes of valid inputs, and the command for it. Callers have LLVM verify it."""
    command = command_line("link", inputs, options)
    with succeeding(command):
        settings = {"cache": False, "verify": False, "jobs": 1, "roots": ["main"]}
        return bytes(driver.link(list(inputs), options_from(settings | options))), command
