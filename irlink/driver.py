"""Read, link, transform, write: the steps that the commands and the API share."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .diagnostics import Error, Location, Note, error
from .ir import lexer
from .linker.inputs import read_units
from .linker.link import Link, with_link
from .linker.options import Options, Source
from .linker.unit import Unit
from .linker.verification import while_verifying

if TYPE_CHECKING:
    from .ir.module import Module
    from .transforms.base import Pass


def read_one(source: Source, options: Options, verbatim: bool = False) -> Module:
    """One module. Bitcode is read as LLVM prints it.

    Unless it is to be verbatim, text loses what LLVM would refuse or ignore: a byte-order mark,
    carriage returns, stray bytes and invalid debug info.
    """
    from .ir.module import Module

    units = read_units([source], options._replace(override=()))
    if len(units) != 1 or units[0].is_archive_member:
        name = os.fspath(source) if isinstance(source, (str, os.PathLike)) else "<input>"
        raise Error(error("this is an archive, not one module", Location(name), "link it first"))

    def index(units: list[Unit]) -> Module:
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
    from .transforms.pipeline import parse_pipeline, with_device_lowering

    passes = parse_pipeline(options.pipeline)
    return with_device_lowering(passes, options, lower_device_calls)


def transform(module: Module, passes: list[Pass], options: Options) -> Module:
    """Apply the passes in place, then make the result fit for whoever will read it."""
    for each in passes:
        each.run(module)
    if options.verify_output:
        _verify_output(module)
    if options.for_llvm is not None:
        from .transforms.for_llvm import downgrade

        module = downgrade(module, options.for_llvm)
    return module


def _verify_output(module: Module) -> None:
    from .llvm import judge

    try:
        judge.verify(module)
    except Error as fault:
        note = Note("the inputs were valid or unchecked; this is in the result")
        raise Error(*(d._replace(notes=(*d.notes, note)) for d in fault.diagnostics)) from None


def finish(link: Link) -> Module:
    """Merge a checked link, lower its device calls and run its pipeline."""
    options = link.options
    return transform(link.merge(), passes_for(options, link.has_device_calls), options)


def _is_plain(link: Link) -> bool:
    options = link.options
    has_more_steps = options.pipeline or options.verify_output or options.for_llvm is not None
    return not (has_more_steps or link.has_device_calls)


def link(sources: Source | list[Source], options: Options) -> Module:
    passes_for(options, False)  # a mistake in the pipeline should not wait for the link
    checked, module = with_link(sources, options, lambda link: (link, link.merge()))
    return transform(module, passes_for(options, checked.has_device_calls), options)


def link_to_text(sources: Source | list[Source], options: Options) -> list[bytes]:
    """As `link`, in pieces. A link with no further steps never builds a model of its result."""
    passes_for(options, False)
    checked, pieces = with_link(
        sources, options, lambda link: (link, link.pieces() if _is_plain(link) else None)
    )
    return [bytes(finish(checked))] if pieces is None else pieces


def optimize(source: Source, options: Options) -> Module:
    """Run a pipeline on one module, with no link."""
    passes = passes_for(options, False)
    return transform(read_one(source, options), passes, options)
