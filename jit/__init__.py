"""Runs LLVM IR in this process. That executes the input: it is no sandbox."""

from __future__ import annotations

# `irlink run` imports this package, and start-up time matters: load nothing until asked.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .executable import Executable
    from .function import Function
    from .program import Program, load
    from .qir.sampling import sample
    from .qir.shots import Shots

__all__ = ["Executable", "Function", "Program", "Shots", "load", "sample"]

_HOMES = {
    "Executable": "executable",
    "Function": "function",
    "Program": "program",
    "Shots": "qir.shots",
    "load": "program",
    "sample": "qir.sampling",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'irlink.jit' has no attribute '{name}'")
    from importlib import import_module

    return getattr(import_module(f"irlink.jit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
