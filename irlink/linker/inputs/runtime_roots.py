"""The runtime functions that passes will call, which must survive the link that comes first."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from irlink.linker.index.summary import Trait
from irlink.support.options import Options

from .input_module import InputModule


def may_have_device_calls(units: Collection[InputModule], options: Options) -> bool:
    is_marked = any(Trait.DEVICE_CALLS in unit.summary.traits for unit in units)
    return is_marked or bool(options.device) or "device" in str(options.pipeline)


def future_callees(units: Collection[InputModule], options: Options) -> Iterator[str]:
    is_marked = any(Trait.DEVICE_CALLS in unit.summary.traits for unit in units)
    has_device_calls = is_marked or bool(options.device)
    if not (options.pipeline or has_device_calls):
        return
    from irlink.transforms.pipeline import parse_pipeline, with_device_lowering

    names = {symbol.name for unit in units for symbol in unit.summary.symbols}
    for step in with_device_lowering(parse_pipeline(options.pipeline), options, has_device_calls):
        yield from step.future_callees(names)
