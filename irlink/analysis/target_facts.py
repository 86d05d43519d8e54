"""What a proof may assume of the machine that a module will run on."""

from __future__ import annotations

from collections.abc import Iterable

from irlink.ir import DataLayout, Module, Type, Unsized
from irlink.ir.data_layout import X86_64
from irlink.ir.target import Triple

_FIRST_OF_X86 = 256
_NARROW_ON_AMDGPU = (2, 3, 5, 6)


def _agreed(answers: Iterable[int]) -> int:
    answer, *others = set(answers)
    if others:
        raise Unsized
    return answer


class _LikelyLayouts(DataLayout):
    """A module with no data layout gets one from whoever compiles it. So a size or an offset
    counts only if every likely layout agrees on it, and otherwise the type is `Unsized`.
    """

    def __init__(self, module: Module) -> None:
        super().__init__("", module.resolve)
        texts = ["", X86_64]
        if module.triple and "64" not in module.triple:
            texts.append("p:32:32")
        self._layouts = [DataLayout(text, module.resolve) for text in texts]

    def size(self, type_: Type | str) -> int:
        return _agreed(layout.size(type_) for layout in self._layouts)

    def offset(self, type_: Type, path: Iterable[int]) -> int:
        indices = tuple(path)
        return _agreed(layout.offset(type_, indices) for layout in self._layouts)

    def alignment(self, type_: Type | str) -> int:
        return min(layout.alignment(type_) for layout in self._layouts)

    def pointer_bits(self, address_space: int = 0) -> int:
        return min(layout.pointer_bits(address_space) for layout in self._layouts)


class TargetFacts:
    """A *scope* is an address space that is a window into the generic one, as on a GPU.

    A cast from a scope to the generic space and back loses nothing while the pointer stays inside
    the window. x86's segments and 32-bit pointers, and WebAssembly's spaces, promise no such thing.
    """

    def __init__(self, module: Module) -> None:
        architecture = Triple.parse(module.triple).architecture
        self.layout = module.layout if module.datalayout else _LikelyLayouts(module)
        self.scopes = frozenset(() if "wasm" in architecture else range(1, _FIRST_OF_X86))
        # Only `inbounds` keeps a pointer inside these, and outside them its high bits are lost.
        self.narrow_scopes = frozenset(
            space
            for space in self.scopes
            if self.layout.pointer_bits(space) < self.layout.pointer_bits(0)
            or (architecture == "amdgcn" and space in _NARROW_ON_AMDGPU)
        )
