"""LLVM's own passes, by the names that `opt` gives them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from irlink.ir.module import Module
from irlink.llvm import judge, native, passes
from irlink.support import workers
from irlink.support.diagnostics import Error, Note, printable

from .base import Pass
from .spelling import Step

_NEED_MEMORY_SSA = ("licm", "lnicm")
_PRINTS_OR_USES_FILES = re.compile("print|dot-|view-|lint|aa-eval|check-debugify|gcov|file")
_UNKNOWN = re.compile(r"unknown (?:(\w+) )?pass (?:name )?'(.*?)'")
# The headings of LLVM's listing below which passes over IR stand.
_KINDS = re.compile(r"(Module|CGSCC|Function|LoopNest|Loop) passes")


class UnknownPass(Error):
    """LLVM has no pass of this name, which is the only argument."""


def _without_aborts(step: Step, is_in_loop: bool = False) -> Step:
    """The step with the two defaults changed under which `opt` aborts on valid IR."""
    if step.name == "instcombine" and not any("verify-fixpoint" in p for p in step.parameters):
        # This check is for LLVM's own tests, and off in its standard pipelines.
        return step._replace(parameters=(*step.parameters, "no-verify-fixpoint"))
    if step.name in _NEED_MEMORY_SSA and not is_in_loop:
        return Step("loop-mssa", nested=(step,))
    if step.name == "loop" and any(inner.name in _NEED_MEMORY_SSA for inner in step.nested):
        return step._replace(name="loop-mssa")
    is_loop = step.name in ("loop", "loop-mssa")
    return step._replace(nested=tuple(_without_aborts(inner, is_loop) for inner in step.nested))


@cache
def llvm_passes() -> dict[str, list[str]]:
    """The usage of each pass, such as `sroa<preserve-cfg;modify-cfg>`, under what it runs on."""
    found: dict[str, list[str]] = {}
    usages: list[str] = []
    for line in workers.call(passes.listing).splitlines():
        if line.startswith(" "):
            usages.append(line.strip())
        else:
            kind = _KINDS.match(line)
            usages = found.setdefault(kind[1].lower().removesuffix("nest"), []) if kind else []
    return found


def llvm_pass_names() -> Iterator[tuple[str, str]]:
    """Each name, with what the pass runs on."""
    for kind, usages in llvm_passes().items():
        for usage in usages:
            yield usage.partition("<")[0], kind


@cache
def _check(steps: tuple[str, ...]) -> None:
    try:
        workers.call(passes.check_pipeline, steps)
    except native.Rejected as fault:
        if not (unknown := _UNKNOWN.match(fault.message)):
            raise Error(f"LLVM refuses the pipeline: {fault.message}") from None
        name = unknown[2].partition("<")[0]
        if (kind := dict(llvm_pass_names()).get(name)) is None:
            raise UnknownPass(name) from None
        if name != unknown[2]:
            raise Error(f"LLVM has no pass '{unknown[2]}': check what is between < and >") from None
        raise Error(f"'{name}' is a {kind} pass, so it can't be in {unknown[1]}(...)") from None


@dataclass(frozen=True)
class LlvmPasses(Pass):
    """Passes of LLVM that follow each other. They share one parse and one print of the module."""

    reprints: ClassVar[bool] = True
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, steps: Sequence[Step]) -> LlvmPasses:
        """Raises `Error` now for what LLVM would refuse, so that it need not wait for a link."""
        run = cls(tuple(steps))
        if not run._only_verifies():
            _check(run._for_llvm())
        return run

    @property
    def name(self) -> str:  # type: ignore[override]
        return ",".join(map(str, self.steps))

    def is_cacheable(self) -> bool:
        return not _PRINTS_OR_USES_FILES.search(self.name)

    def _only_verifies(self) -> bool:
        return set(self.steps) == {Step("verify")}

    def _for_llvm(self) -> tuple[str, ...]:
        return tuple(str(_without_aborts(step)) for step in self.steps)

    def apply(self, module: Module) -> None:
        if self._only_verifies():
            judge.verify(module)  # and so the module keeps its bytes
            return
        try:
            name = printable(module.name)
            text, printed = judge.ask(passes.run, module, name, self._for_llvm(), os.getcwd())
        except Error as fault:
            note = Note(f"while LLVM ran '{self.name}'")
            raise Error(*(d._replace(notes=(*d.notes, note)) for d in fault.diagnostics)) from None
        print(printed, end="", file=sys.stderr)
        module.replace_text(text)
