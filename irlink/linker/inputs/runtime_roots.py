"""The runtime functions that passes will call, which must survive the link that comes first."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from irlink.ir import marks
from irlink.linker.index.summary import Trait
from irlink.support.options import Options

from .input_module import InputModule


def may_have_device_calls(units: Collection[InputModule], options: Options) -> bool:
    is_marked = any(Trait.DEVICE_CALLS in unit.summary.traits for unit in units)
    return is_marked or bool(options.device) or "device" in str(options.pipeline)


def _dispatched(
    units: Collection[InputModule], options: Options, offered: Iterable[str]
) -> Iterator[str]:
    """What a handler may call, which the inputs name by an id or a mark, and the declarations."""
    kernels = [unit for unit in units if options.native and marks.ACQUIRE_FRAME in unit.symbols]
    if not (kernels or "dispatch" in str(options.pipeline).lower()):
        return
    from irlink.transforms.device.marked import matches
    from irlink.transforms.device.requests import is_requested, requested_ids
    from irlink.transforms.pipeline import device_globs

    symbols = [symbol for unit in units for symbol in unit.summary.symbols]
    names = dict.fromkeys((*(symbol.name for symbol in symbols), *offered))
    declarations = [name for name in names if name.startswith(marks.DECLARATION_PREFIX)]
    globs = [name.removeprefix(marks.DECLARATION_PREFIX) for name in declarations]
    globs += device_globs(options)
    ids = set[int | None]().union(*(requested_ids(unit.module) for unit in kernels))
    yield from declarations
    yield from (symbol.name for symbol in symbols if symbol.shape.marks)
    yield from (name for name in names if is_requested(name, ids) or matches(name, globs))


def future_callees(
    units: Collection[InputModule], options: Options, offered: Iterable[str] = ()
) -> Iterator[str]:
    """`offered` are the names that archives define."""
    yield from _dispatched(units, options, offered)
    is_marked = any(Trait.DEVICE_CALLS in unit.summary.traits for unit in units)
    has_device_calls = is_marked or bool(options.device)
    if not (options.pipeline or has_device_calls):
        return
    from irlink.transforms.pipeline import parse_pipeline, with_device_lowering

    names = {symbol.name for unit in units for symbol in unit.summary.symbols}
    for step in with_device_lowering(parse_pipeline(options.pipeline), options, has_device_calls):
        yield from step.future_callees(names)
