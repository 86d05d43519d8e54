"""LLVM's standard optimisation pipelines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from irlink.ir.module import Module
from irlink.llvm import judge
from irlink.support.diagnostics import Error

from .base import Pass

_LEVELS = ("O0", "O1", "O2", "O3")
# llvmlite has no function for these, so they run as `LlvmPasses`.
SIZE_LEVELS = ("Os", "Oz")


@dataclass(frozen=True)
class Default(Pass):
    """LLVM's optimiser at that level. The result is as LLVM 22 prints it, with opaque pointers.
    A module with no data layout gets that of its target, or else of this machine."""

    name: ClassVar[str] = "default"
    reprints: ClassVar[bool] = True
    level: int = 2

    @classmethod
    def usage(cls) -> str:
        return f"default<{'|'.join(_LEVELS + SIZE_LEVELS)}>"

    @classmethod
    def configured(cls, parameters: Sequence[str]) -> Self:
        if len(parameters) != 1 or parameters[0] not in _LEVELS:
            raise Error(f"the pass 'default' needs a level; it is {cls.usage()}")
        return cls(_LEVELS.index(parameters[0]))

    def apply(self, module: Module) -> None:
        module.replace_text(judge.optimize(module, self.level))
