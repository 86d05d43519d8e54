"""Read, link, transform, write: the steps that the commands and the API share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from irlink.ir.syntax import lexer
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.reading import read_units
from irlink.linker.inputs.verification import while_verifying
from irlink.linker.link import checked_link
from irlink.support.diagnostics import Error, Location, Note, error
from irlink.support.options import Options, Source
from irlink.support.timing import phase

if TYPE_CHECKING:
    from irlink.ir.module import Module
    from irlink.linker.linked import Link
    from irlink.transforms.base import Pass


def read_one(source: Source, options: Options, verbatim: bool = False) -> Module:
    """One module. Bitcode is read as LLVM prints it.

    Unless it is to be verbatim, text loses what LLVM would refuse or ignore: a byte-order mark,
    carriage returns, stray bytes and invalid debug info.
    """
    from irlink.ir.module import Module

    units = read_units([source], options._replace(override=()))
    if len(units) != 1 or units[0].is_archive_member:
        name = os.fspath(source) if isinstance(source, (str, os.PathLike)) else "<input>"
        raise Error(error("this is an archive, not one module", Location(name), "link it first"))

    def index(units: list[InputModule]) -> Module:
        origins = source.origins if isinstance(source, Module) else None
        (unit,) = units
        text = lexer.decode((unit.original or unit).data) if verbatim else unit.text
        if isinstance(source, Module) and unit.data[-1:] != b"\n" and not unit.original:
            text = text.removesuffix("\n")  # so that a pass with nothing to do is the identity
        module = Module(text, unit.name, origins)
        module.items  # noqa: B018  (a text that can't be indexed is refused now, not on first use)
        return module

    if not options.verify:
        return index(units)
    return while_verifying(units, index, options.jobs, summaries=False)


def passes_for(options: Options, lower_device_calls: bool) -> list[Pass]:
    if not (options.pipeline or lower_device_calls):
        return []
    from irlink.transforms.pipeline import parse_pipeline, with_device_lowering

    passes = parse_pipeline(options.pipeline)
    return with_device_lowering(passes, options, lower_device_calls)


def transform(module: Module, passes: list[Pass], options: Options) -> Module:
    """Apply the passes in place, then make the result fit for whoever will read it."""
    for each in passes:
        each.run(module, options.verify)
    if options.verify_output:
        _verify_output(module)
    if options.for_llvm is not None:
        from irlink.transforms.for_llvm.downgrade import downgrade

        module = downgrade(module, options.for_llvm)
    return module


def _verify_output(module: Module) -> None:
    from irlink.llvm import judge

    try:
        judge.verify(module)
    except Error as fault:
        note = Note("the inputs were valid or unchecked; this is in the result")
        raise Error(*(d._replace(notes=(*d.notes, note)) for d in fault.diagnostics)) from None


def resolve(
    sources: Source | list[Source], options: Options, merge: Callable[[Link], None] | None = None
) -> Link:
    """A link of valid inputs that has no errors. `merge` is as in `linker.link`."""
    passes_for(options, False)  # a mistake in the pipeline should not wait for the link
    return checked_link(sources, options, merge)


def finish(link: Link, merged: Module) -> Module:
    """Lower the device calls of a link's result, and run its pipeline."""
    with phase("passes"):
        return transform(merged, passes_for(link.options, link.has_device_calls), link.options)


def link(sources: Source | list[Source], options: Options) -> Module:
    merged: list[Module] = []
    checked = resolve(sources, options, lambda link: merged.append(link.merge()))
    return finish(checked, merged[-1])


def link_to_text(
    sources: Source | list[Source], options: Options, offer: Callable[[list[bytes]], None]
) -> Link:
    """As `link`, for `output.drafting`.

    A link with no further steps builds no model of its result, and offers it before the verdicts.
    """
    has_more_steps = options.pipeline or options.verify_output or options.for_llvm is not None
    merged: Module | None = None

    def merge(link: Link) -> None:
        nonlocal merged
        merged = link.merge() if has_more_steps or link.has_device_calls else None
        if merged is None:
            offer(link.pieces())

    checked = resolve(sources, options, merge)
    if merged is not None:
        offer([bytes(finish(checked, merged))])
    return checked


def passes_without_link(options: Options) -> list[Pass]:
    """With no link nothing lowers device calls unasked, so their options need the pass."""
    passes = passes_for(options, False)
    if (options.device or options.insert_trap) and "device-call" not in (p.name for p in passes):
        raise Error("'device' and 'insert-trap' have no effect unless the pipeline has device-call")
    return passes


def optimize(source: Source, options: Options) -> Module:
    """Run a pipeline on one module, with no link."""
    passes = passes_without_link(options)
    return transform(read_one(source, options), passes, options)
