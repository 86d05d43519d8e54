"""Which address spaces are scopes: windows into the generic space, as on a GPU.

A cast from a scope to the generic space and back loses nothing while the pointer stays inside the
window. x86's segments and 32-bit pointers, and WebAssembly's spaces, promise no such thing.
"""

from __future__ import annotations

from irlink.ir.data_layout import TypeLayout
from irlink.ir.module import Module

_FIRST_OF_X86 = 256
_NARROW_ON_AMDGPU = (2, 3, 5, 6)


class Scopes:
    def __init__(self, module: Module, shapes: TypeLayout) -> None:
        triple = module.triple or ""
        self.all = frozenset(() if triple.startswith("wasm") else range(1, _FIRST_OF_X86))
        # Only `inbounds` keeps a pointer inside these, and outside them its high bits are lost.
        self.narrow = frozenset(
            space
            for space in self.all
            if shapes.pointer_bits(space) < shapes.pointer_bits(0)
            or (triple.startswith("amdgcn") and space in _NARROW_ON_AMDGPU)
        )
