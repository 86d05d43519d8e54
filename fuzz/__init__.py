"""Hypothesis strategies for LLVM IR programs whose output is known. `irlink fuzz` runs on them."""

from __future__ import annotations

from irlink.fuzz.generate.reformat import layouts
from irlink.fuzz.generate.strategies import DEFAULT_FEATURES, FEATURES, Outcome, Program, programs
from irlink.fuzz.oracles import reference
from irlink.ir.module import Module
from irlink.llvm import judge

__all__ = ["DEFAULT_FEATURES", "FEATURES", "Outcome", "Program", "layouts", "programs", "run"]


def run(module: Module | str) -> Outcome:
    """Verify a whole generated program, as a module or as text, and run it in a child process."""
    return judge.ask(reference.run, Module(module) if isinstance(module, str) else module)
