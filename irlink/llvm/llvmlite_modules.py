"""Reads the modules that a user has built or parsed with llvmlite."""

from __future__ import annotations

import sys
from typing import Any, Protocol

from irlink.support.diagnostics import Error

from .native import printed


class LlvmliteModule(Protocol):
    """An `llvmlite.ir.Module`, or an `llvmlite.binding.ModuleRef`."""

    @property
    def triple(self) -> str: ...

    @property
    def data_layout(self) -> str: ...


def _is_instance(value: object, home: str, class_name: str) -> bool:
    """Nothing is imported: whoever holds such an object has imported its home already."""
    return isinstance(value, getattr(sys.modules.get(home), class_name, ()))


def name_and_text(module: Any) -> tuple[str, str] | None:
    """None if this is not a module of llvmlite. The name is empty if it has none."""
    if _is_instance(module, "llvmlite.ir", "Module"):
        return module.name, str(module)
    if not _is_instance(module, "llvmlite.binding", "ModuleRef"):
        return None
    if module.closed:
        raise Error("this llvmlite module has been closed, or linked into another")
    return module.name.removeprefix("<string>"), printed(module)
