"""Link, transform, check and run LLVM IR from any front end."""

from __future__ import annotations

import os

# The command imports this package first, and start-up time is link time: load nothing until asked.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from irlink.ir.module import Module
    from irlink.support.diagnostics import Error, LinkWarning, TrapError

    from .api import link, optimize, parse, read

__version__ = "0.1.0"
__all__ = ["Error", "LinkWarning", "Module", "TrapError", "link", "optimize", "parse", "read"]

# Python that starts in a clone imports this folder, with `jit`, `fuzz` and `transforms` beside it.
if not os.path.isdir(os.path.join(__path__[0], "jit")):
    __path__.append(os.path.dirname(__path__[0]))

_HOMES = {"Module": "ir.module"} | dict.fromkeys(
    ("Error", "LinkWarning", "TrapError"), "support.diagnostics"
)


def __getattr__(name: str) -> object:
    if name not in __all__ and name != "jit":
        raise AttributeError(f"module 'irlink' has no attribute '{name}'")
    from importlib import import_module

    if name == "jit":
        return import_module("irlink.jit")
    return getattr(import_module(f"irlink.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "jit", "__version__"]
