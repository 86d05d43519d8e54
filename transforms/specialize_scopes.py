"""Which address spaces are scopes: windows into a GPU's generic space.

A cast from a scope to the generic space and back loses nothing while the pointer stays inside the
window. Other address spaces, such as x86's 32-bit pointers and segments, promise no such thing.
"""

from __future__ import annotations

from irlink.ir.module import Module

from .specialize_operands import Shapes

_GLOBAL, _SHARED, _CONSTANT, _PRIVATE, _CLUSTER = 1, 3, 4, 5, 7


class Scopes:
    def __init__(self, module: Module, shapes: Shapes) -> None:
        architecture = (module.triple or "").partition("-")[0]
        is_nvidia = architecture.startswith("nvptx")
        may_be_amd = architecture in ("amdgcn", "unknown", "")  # no triple fits any target
        spaces = [_GLOBAL, _SHARED, _CONSTANT, _PRIVATE, *[_CLUSTER] * is_nvidia]
        self.all = frozenset(spaces if is_nvidia or may_be_amd else ())
        # Only `inbounds` keeps a pointer inside these, and outside them its high bits are lost.
        self.narrow = frozenset(
            space
            for space in self.all
            if shapes.pointer_bits(space) < shapes.pointer_bits(0)
            or (may_be_amd and space in (_SHARED, _PRIVATE))
        )
