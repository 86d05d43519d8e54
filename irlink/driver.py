"""Read, link, transform, write: the steps that the commands and the API share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from irlink.ir.bitcode.files import MAGICS
from irlink.ir.syntax import lexer
from irlink.linker.inputs.archive_members import taken_from
from irlink.linker.inputs.input_module import InputModule, Taken
from irlink.linker.inputs.reading import read_as_given, read_units
from irlink.linker.inputs.verification import while_verifying
from irlink.linker.link import checked_link
from irlink.support import workers
from irlink.support.diagnostics import Error, Location, Note, error
from irlink.support.options import Options, Source
from irlink.support.timing import phase

if TYPE_CHECKING:
    from irlink.ir.module import Module
    from irlink.linker.bitcode_link import Merged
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
        what = "is an archive" if units[0].is_archive_member else f"holds {len(units)} modules"
        raise Error(error(f"this {what}, not one module", Location(name), "link it first"))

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


def _apply(module: Module, passes: list[Pass], options: Options) -> None:
    for each in passes:
        each.run(module, options.verify)
    if options.verify_output:
        _verify_output(module)


def _for_llvm(module: Module, version: int, inputs: Iterable[Module]) -> Module:
    from irlink.transforms.for_llvm.downgrade import downgrade

    return downgrade(module, version, inputs)


def transform(module: Module, passes: list[Pass], options: Options) -> Module:
    """Apply the passes in place, then make the result fit for whoever will read it."""
    if options.for_llvm is None:
        _apply(module, passes, options)
        return module
    given = module.copy()
    _apply(module, passes, options)
    return _for_llvm(module, options.for_llvm, [given])


def _verify_output(module: Module) -> None:
    from irlink.llvm import judge

    try:
        judge.verify(module)
    except Error as fault:
        note = Note("the inputs were valid or unchecked; this is in the result")
        raise Error(*(d._replace(notes=(*d.notes, note)) for d in fault.diagnostics)) from None


def resolve(
    sources: Source | list[Source] | Taken,
    options: Options,
    merge: Callable[[Link], None] | None = None,
) -> Link:
    """A link of valid inputs that has no errors. `merge` is as in `linker.link`."""
    passes_for(options, False)  # a mistake in the pipeline should not wait for the link
    return checked_link(sources, options, merge)


def finish(link: Link, merged: Module) -> Module:
    """Lower the device calls of a link's result, run its pipeline, and fit it for its readers."""
    version = link.options.for_llvm
    with phase("passes"):
        _apply(merged, passes_for(link.options, link.has_device_calls), link.options)
        if link.qir_program:
            from irlink.transforms.for_llvm.qir.fit import for_qir_tools

            return for_qir_tools(merged, link.qir_program, version, link.typed_inputs())
        return merged if version is None else _for_llvm(merged, version, link.typed_inputs())


def _begin(sources: Source | list[Source], options: Options, as_text: bool) -> Merged | Taken:
    """The whole link if it can be done on bitcode, and otherwise its inputs as text."""
    passes_for(options, False)
    with phase("read"):
        given = read_as_given(sources, options)
    # Only the splice keeps the spelling of an input in text, which a result in text must have.
    if not as_text or all(unit.data.startswith(MAGICS) for unit in given):
        from irlink.linker.bitcode_link import link_bitcode

        if merged := link_bitcode(given, options, as_text):
            return merged
    with phase("read"):
        return Taken(taken_from(given, options))


def link(sources: Source | list[Source], options: Options) -> Module:
    begun = _begin(sources, options, as_text=True)
    if not isinstance(begun, Taken):
        return begun.module()
    merged: list[Module] = []
    checked = checked_link(begun, options, lambda link: merged.append(link.merge()))
    return finish(checked, merged[-1])


def _to_bitcode(pieces: list[bytes], link: Link) -> bytes:
    from irlink.llvm import module_linking, verifier

    text = b"".join(pieces)
    if not module_linking.may_pass_metadata(text):
        with suppress(verifier.Rejected, workers.WorkerDied):
            jobs = workers.usable_jobs(link.options.jobs)
            return workers.call(module_linking.to_bitcode, text, jobs)
    from irlink.llvm import judge

    return judge.to_bitcode(link.merge())  # which says what is wrong, and where


def _finished_pieces(link: Link) -> list[bytes] | None:
    """The result of a link that has no pipeline, or None if making it takes the model."""
    if link.qir_program:
        return None
    if not link.has_device_calls:
        return link.pieces()
    if link.options.device or link.options.insert_trap:
        return None
    from irlink.linker.merge.plain_device_calls import with_device_ids

    text = with_device_ids(lexer.decode(b"".join(link.pieces())))
    return None if text is None else [lexer.encode(text)]


def link_to_file(
    sources: Source | list[Source],
    options: Options,
    offer: Callable[[list[bytes]], None],
    as_text: bool,
) -> Link:
    """As `link`, for `output.drafting`.

    A link with no further steps builds no model of its result, and offers text before the verdicts.
    """
    begun = _begin(sources, options, as_text)
    if not isinstance(begun, Taken):
        offer([begun.data])
        return begun.link
    has_more_steps = options.pipeline or options.verify_output or options.for_llvm is not None
    merged: Module | None = None
    pieces: list[bytes] = []

    def merge(link: Link) -> None:
        nonlocal merged, pieces
        finished = None if has_more_steps else _finished_pieces(link)
        merged, pieces = (link.merge(), []) if finished is None else (None, finished)
        if merged is None and as_text:
            offer(pieces)

    checked = checked_link(begun, options, merge)
    with phase("write"):
        if merged is not None:
            from irlink.llvm import judge

            merged = finish(checked, merged)
            if not as_text:
                merged.check_bitcode_is_readable()
            offer([bytes(merged) if as_text else judge.to_bitcode(merged)])
        elif not as_text:
            offer([_to_bitcode(pieces, checked)])
    return checked


def passes_without_link(options: Options) -> list[Pass]:
    """With no link nothing lowers device calls unasked, so their options need the pass."""
    passes = passes_for(options, False)
    readers = ("device-call",) if options.insert_trap else ("device-call", "device-dispatch")
    if (options.device or options.insert_trap) and not any(p.name in readers for p in passes):
        raise Error("'device' and 'insert-trap' have no effect unless the pipeline has device-call")
    return passes


def optimize(source: Source, options: Options) -> Module:
    """Run a pipeline on one module, with no link."""
    passes = passes_without_link(options)
    return transform(read_one(source, options), passes, options)
