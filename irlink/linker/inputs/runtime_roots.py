"""The runtime functions that passes will call, which must survive the link that comes first."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from irlink.ir import marks
from irlink.linker.index.summary import Trait
from irlink.support.options import Options

from .input_module import InputModule


def future_callees(units: Collection[InputModule], options: Options) -> Iterator[str]:
    marked = [unit for unit in units if Trait.DEVICE_CALLS in unit.summary.traits]
    names = (symbol.name for unit in marked for symbol in unit.summary.symbols)
    if any(name.startswith(marks.RESOLVE_POINTER_PREFIX) for name in names):
        yield marks.EXTRACT_POINTER
    has_device_calls = marked or options.device or "device=" in options.pipeline
    inserts_stubs = options.insert_trap or "insert-trap" in options.pipeline
    if (has_device_calls and inserts_stubs) or "trap-unreachable" in options.pipeline:
        yield marks.TRAP_FUNCTION
