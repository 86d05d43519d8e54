"""Finds the device functions that a merge may rename, whose ids must not follow the new name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from irlink.ir import marks
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import Resolution


def renamable_device_functions(resolution: Resolution) -> Iterator[tuple[InputModule, str]]:
    """The local ones whose name another input has too."""
    holders = Counter(name for unit in resolution.units for name in unit.symbols)
    for unit, symbols in resolution.unshared.items():
        shared = {s.name for s in symbols if s.shape.kind == "function" and holders[s.name] > 1}
        if not shared or unit.is_outlined:  # a link with device calls starts again in text
            continue
        from irlink.transforms.device.marked import device_functions
        from irlink.transforms.pipeline import device_globs

        for function in device_functions(unit.module, device_globs(resolution.options)):
            if function.name in shared and not function.attributes.has(marks.SOURCE_NAME):
                yield unit, function.name
