"""An outside optimiser, as a pass: a command that reads IR on standard input and writes IR."""

from __future__ import annotations

import os
import re
import shlex
import signal
import sys
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from irlink.fuzz.oracles.changes import is_changed
from irlink.fuzz.oracles.forks import CANNOT_START, Run, run_in_fork
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.llvm import native
from irlink.llvm.verifier import digestible
from irlink.support import workers
from irlink.support.diagnostics import Error, error
from irlink.transforms.base import Pass
from irlink.transforms.for_llvm.downgrade import downgrade

from .cases import Failure, cpu_seconds

# The name of a tool's property. With a bar before it, it is a spelling that no pass can have.
_NAME = re.compile(r"tool(?:<for-llvm=(?P<version>\d+)>)?:(?P<command>.*)", re.S)
_SHELL_SIGNALS = 128  # a script exits with this and the signal that killed its last command
_SHELL_OPERATORS = frozenset({"|", "<", ">", "&&", ";"})
_LINES_SHOWN = 30
_CAUSE = re.compile(r"Assertion .*|LLVM ERROR: .*|UNREACHABLE executed.*|panicked at .*|error: .*")
# `opt -passes=instcombine` stops where a second round would find more, as an aid to LLVM's own
# tests. That is no fault in the result, and this attribute turns it off.
_NO_FIXPOINT = "instcombine-no-verify-fixpoint"
# An older LLVM's text may have constant expressions that were valid then.
_RETIRED = "no longer supported"
_TRIVIAL = b"define i32 @main() {\n  ret i32 0\n}\n"


@dataclass(frozen=True)
class Tool(Pass):
    """Runs a command. It is given the module as LLVM prints it, or as written for `for_llvm`."""

    name: ClassVar[str] = "tool"
    reprints: ClassVar[bool] = True
    command: str
    for_llvm: int | None = None

    @staticmethod
    def named(name: str) -> Tool | None:
        found = _NAME.fullmatch(name)
        return Tool(found["command"], int(found["version"] or 0) or None) if found else None

    @staticmethod
    def spelled(spelling: str) -> Tool | None:
        return Tool.named(spelling[1:]) if spelling.startswith("|") else None

    @property
    def property_name(self) -> str:
        version = f"<for-llvm={self.for_llvm}>" if self.for_llvm else ""
        return f"tool{version}:{self.command}"

    @property
    def spelling(self) -> str:
        return f"|{self.property_name}"

    def apply(self, module: Module) -> None:
        given = self.input_for(bytes(module))
        if given is None:
            return
        run = _run(self.command, given)
        if run.status and _NO_FIXPOINT in run.stderr:
            run = _run(self.command, given := _without_fixpoint_check(given))
        if failure := _failure(run):
            raise failure
        try:
            if is_changed(given, run.stdout):
                module.replace_text(native.reprint(run.stdout))
        except native.Rejected as fault:
            if not (self.for_llvm and _RETIRED in fault.message):
                raise

    def input_for(self, data: bytes) -> bytes | None:
        """None if the tool's LLVM has no way to say what the module does."""
        printed = Module(native.reprint(_for_this_machine(data)))
        try:
            return bytes(downgrade(printed, self.for_llvm) if self.for_llvm else printed)
        except Error:
            return None


@cache
def _host() -> dict[str, str]:
    machine = native.target_machine(native.binding().get_process_triple())
    return {"datalayout": str(machine.target_data), "triple": machine.triple}


def _for_this_machine(data: bytes) -> bytes:
    """Offsets folded under LLVM's default layout would be wrong in this machine's code."""
    data = digestible(data)
    module = Module(lexer.decode(data))
    missing = (
        f'target {k} = "{value}"\n' for k, value in _host().items() if not module.directives(k)
    )
    return "".join(missing).encode() + data


def _without_fixpoint_check(data: bytes) -> bytes:
    module = Module(lexer.decode(data))
    for function in module.definitions:
        function.add_attributes(f'"{_NO_FIXPOINT}"')
    return bytes(module)


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as fault:
        raise Error(f"the tool can't be split into words: {str(fault).lower()}") from None
    if not words:
        raise Error("the tool is empty")
    if operators := _SHELL_OPERATORS.intersection(words):
        hint = "write a script, or give: sh -c 'COMMAND'"
        raise Error(
            error(f"no shell runs the tool, so '{min(operators)}' does nothing", None, hint)
        )
    return words


def _run(command: str, data: bytes) -> Run:
    words = _words(command)

    def become_the_tool() -> None:
        try:
            os.execvp(words[0], words)
        except OSError as fault:
            print(f"{words[0]}: {fault.strerror}", file=sys.stderr, flush=True)

    return run_in_fork(become_the_tool, cpu_seconds(len(data)), stdin=data)


def _signal_of(run: Run) -> int | None:
    status = run.status or 0
    number = -status if status < 0 else status - _SHELL_SIGNALS
    return number if 0 < number < signal.NSIG else None


def _last_words(run: Run) -> list[str]:
    """The cause comes first, if it can be told."""
    cause = _CAUSE.search(run.stderr)
    lines = [line[:300] for line in run.stderr.splitlines()[:_LINES_SHOWN]]
    return [cause[0], *(line for line in lines if cause[0] not in line)] if cause else lines


def _failure(run: Run) -> Failure | None:
    if run.status == 0:
        return None
    if run.status is None:
        summary = "it hangs"
    elif number := _signal_of(run):
        summary = f"it crashes: {workers.ending(-number)}"
    else:
        summary = f"it refuses a valid program, with {run.ending}"
    return Failure(summary, "\n".join(_last_words(run)))


@cache
def check_that_it_runs(command: str) -> None:
    """A command that fails on the simplest module is misspelled, which is no finding."""
    run = _run(command, _TRIVIAL)
    if run.status == 0 and not run.stdout.strip():
        hint = "it must write the module to standard output"
        raise Error(error(f"the tool '{command}' writes nothing", None, *_last_words(run), hint))
    if run.status and not _signal_of(run):
        message = f"the tool '{command}' fails on the simplest module, with {run.ending}"
        if run.status == CANNOT_START:
            message = f"cannot run the tool '{command}'"
        raise Error(error(message, None, *_last_words(run)))
