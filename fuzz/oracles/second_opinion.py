"""Asks LLVM's own optimiser about a function that a pass seems to have miscompiled.

If LLVM does no better, then either it has a fault there or it reads the language reference in
another way than the interpreter. Neither is a ground for blaming the pass.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from irlink.ir.syntax import lexer
from irlink.llvm import native

from .changes import with_layout_of
from .printed import Printed
from .refinement import Counterexample, counterexamples


def _combine_instructions(module: Any, machine: Any) -> None:
    llvm = native.binding()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    with native.disposing(llvm.create_new_module_pass_manager()) as manager:
        manager.add_instruction_combine_pass()
        manager.run(module, builder)


# In a whole pipeline, another pass may take a pattern apart before InstCombine sees it.
_OPTIMISERS: tuple[Callable[[bytes], str], ...] = (
    lambda data: native.optimize(data, 2),
    lambda data: native.for_its_target(data, _combine_instructions),
)


class SecondOpinion:
    def __init__(self, source: bytes) -> None:
        self._source = source

    @cached_property
    def _versions(self) -> list[tuple[Printed, Printed]]:
        results = [Printed(lexer.encode(optimise(self._source))) for optimise in _OPTIMISERS]
        before = Printed(with_layout_of(results[0].text, self._source))
        return [(before, after) for after in results]

    def llvms_fault(self, function: str) -> Counterexample | None:
        for before, after in self._versions:
            if found := next(counterexamples(before, after, {function}), None):
                return found
        return None
