"""Gives a kernel of CUDA-Q's `realtime-device-call` its frame functions, as one more input.

They pass each request to a handler for the functions whose ids the kernel asks for. The handler is
the one that `device-dispatch` writes, so a simulation tries the very code that a provider ships.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from irlink.ir import Module, marks
from irlink.ir.syntax.lexer import encode
from irlink.linker.callables.vectors import declarations
from irlink.linker.inputs.input_module import InputModule, Taken
from irlink.linker.link import link as link_inputs
from irlink.linker.linked import Link
from irlink.linker.resolution.bodies import Bodies
from irlink.linker.resolution.resolve import Copy, Rank
from irlink.support.demangle import spellings
from irlink.support.diagnostics import Error, checkpoint, error
from irlink.transforms.device.code import add_code, source_of
from irlink.transforms.device.handler import Served, handler_code
from irlink.transforms.device.ids import md5_id, realtime_id
from irlink.transforms.device.marked import device_functions
from irlink.transforms.device.requests import is_requested, requested_ids
from irlink.transforms.device.signatures import Declaration, declaration_of
from irlink.transforms.pipeline import device_globs

from .annotations import HOW_TO_ANNOTATE, annotated_declaration


def _annotated(value: Any) -> Declaration | None:
    text = annotated_declaration(value) if _is_python(value) else None
    return Declaration(text, None) if text else None


def _is_python(value: Any) -> bool:
    """Whether it is a function that Python runs, and no address of native code."""
    return callable(value) and not hasattr(value, "address") and not hasattr(value, "argtypes")


def _served(link: Link, symbols: Mapping[str, Any]) -> Iterator[Served]:
    resolution, declared = link.resolution, declarations(link.resolution)
    kernels = [entry.unit for entry in resolution.entries[marks.ACQUIRE_FRAME]]
    ids = set[int | None]().union(*(requested_ids(unit.module) for unit in kernels))
    marked = set[str]()
    if None in ids:
        globs = device_globs(link.options)
        marked = {f.name for unit in link.units for f in device_functions(unit.module, globs)}
        present = {key for name in marked for key in spellings(name)}
        marked.update(name for name in declared if name not in present)
    for name in dict.fromkeys((*resolution.winners, *declared, *symbols)):
        if name not in marked and not is_requested(name, ids):
            continue
        winner, declaration = resolution.winners.get(name), declaration_of(name, declared)
        is_defined = winner is not None and winner.rank > Rank.STUB
        if winner and is_defined and (body := Bodies(resolution).of(Copy(*winner[:2]))):
            found = Served.function(body, declaration)
            # It may be an alias, whose target has another name or none that is shared.
            callee = found.callee._replace(header=found.callee.header._replace(name=name))
            known_as = found.ids | {md5_id(name), realtime_id(name)}
            yield found._replace(name=name, ids=known_as, callee=callee)
        elif name in symbols and (given := declaration or _annotated(symbols[name])):
            yield Served.elsewhere(name, given, takes_spans=_is_python(symbols[name]))
        elif name in symbols and not winner:
            message = f"the kernel calls symbols[{name!r}] by its id, so its types must be given"
            raise Error(error(message, None, HOW_TO_ANNOTATE))
        elif winner and not declaration and (header := winner.unit.module.function(name)):
            yield Served.function(header, None)
        elif declaration:
            yield Served.elsewhere(name, declaration)


def with_frames(link: Link, symbols: Mapping[str, Any], is_partial: bool) -> Link:
    """`symbols` are what the caller from Python will supply.

    An object that `is_partial` and has nothing to serve gets none. They would beat those of a
    transport's library in the link that follows.
    """
    served = list(_served(link, symbols))
    if is_partial and not served:
        return link
    handler = handler_code("irlink.device.handler", served, "internal")
    module = Module("")
    add_code(module, f"{source_of('frames.ll')}\n{handler}", [each.callee for each in served])
    frames = InputModule("<device frames>", encode(str(module)), link.units[0].cache, True)
    frames.is_verified, frames.input_number = True, link.units[-1].input_number + 1
    result = link_inputs(Taken([*link.units, frames]), link.options)
    checkpoint(finding for finding in result.findings if finding.severity == "error")
    return result
