"""Answers whether a program behaves the same ahead of time and in the JIT. It runs the program.

Both sides come from one resolution, and share the options and the passes. Each has the code that
`build` or `run` would make. Their symbols are compared first, and then their runs.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial

from irlink.ir.module import Module
from irlink.ir.target import architecture
from irlink.jit.aot.build import Toolchain, Undefined, link_in
from irlink.jit.aot.processors import Request
from irlink.jit.aot.targets import is_native, machine_for
from irlink.jit.codegen import compiler
from irlink.jit.codegen.compiler import Resolved
from irlink.jit.codegen.settings import CodegenSettings
from irlink.jit.loader import image, lookup
from irlink.linker.inputs.reading import read_file
from irlink.support import children
from irlink.support.diagnostics import Error, listening
from irlink.support.options import Options, Source

from .child import JitSide, Provider
from .findings import Finding, Report
from .folder_copy import CannotCopy, FolderCopy
from .harness import CALLS, START, harness
from .runs import compare_runs
from .symbols import BuiltProgram, SymbolComparison, describe_provider, process_only

DEFAULT_SECONDS = 10.0
# The JIT's process must start Python and load the program before it runs.
_SECONDS_TO_LOAD = 2.0
_SECONDS_TO_LOAD_AT_WORST = 120.0


def _with_harness(
    sources: Sequence[Source], options: Options, entry: str, arguments: Sequence[str]
) -> Resolved:
    sources = [read_file("-")[1] if each == "-" else each for each in sources]  # it is read twice
    with listening(lambda _: None):  # the second link gives the same warnings
        alone = compiler.resolve(list(sources), options._replace(roots=[entry]))
    header, unit = lookup.function_header(alone, entry), lookup.definition(alone, entry).unit
    calls = Module(harness(header, unit, arguments), "<generated calls>")
    roots = [entry, START]
    return compiler.resolve([*sources, calls], options._replace(roots=roots))


def _lacking(fault: Error, side: str) -> Iterator[Finding]:
    for each in fault.diagnostics:
        why = ": ".join(map(str, filter(None, (each.location, each.message))))
        why = "; ".join((why, *(note.message for note in each.notes[:2])))
        native, jit = ("builds", "refused") if side == "the JIT" else ("refused", "loads")
        yield Finding("feature", f"{side} lacks a feature: {why}", native, jit)


def _unlinked(fault: Error, providers: dict[str, Provider]) -> Iterator[Finding]:
    if not isinstance(fault, Undefined):
        yield from _lacking(fault, "the native build")
        return
    for name in fault.names:
        provider = providers.get(name, Provider("runtime", ""))
        if provider.kind == "process":
            yield process_only(name, provider)
        else:
            message = "is not found by the system linker"
            yield Finding("provider", message, "nothing", describe_provider(provider), name)


def _uncopied(fault: CannotCopy) -> Finding:
    return Finding("folder", str(fault), "not compared", "not compared")


def _run_both(
    program: str, jit: JitSide, copy: FolderCopy, seconds: float, generated_calls: int
) -> tuple[list[Finding], str | None]:
    """The findings, and how the native run ended."""
    environment = copy.environment
    native = partial(
        children.run, jit.arguments, executable=program, environment=environment, seconds=seconds
    )
    try:
        findings, outcome = compare_runs(
            partial(copy.run, native),
            partial(copy.run, partial(jit.run, seconds + _SECONDS_TO_LOAD, environment)),
            generated_calls,
        )
    except CannotCopy as fault:
        return [_uncopied(fault)], None
    return findings, outcome.ending


def compare(
    sources: Sequence[Source],
    options: Options,
    *,
    entry: str | None = None,
    libraries: Sequence[str] = (),
    level: int | None = None,
    request: Request = Request(),  # noqa: B008 (it is immutable)
    arguments: Sequence[str] = (),
    seconds: float = DEFAULT_SECONDS,
) -> Report:
    """Raises `Error` for a program that neither side can run."""
    tools = Toolchain.find(libraries, keep_symbols=True)
    if entry is None or entry == "main":
        start, flags = "main", []
        resolved = compiler.resolve(list(sources), options._replace(roots=[start]))
        lookup.function_header(resolved, start)
    else:
        start, flags = START, ["-Wl,--wrap=main"]
        resolved = _with_harness(sources, options, entry, arguments)
    name = os.fspath(sources[0]) if isinstance(sources[0], str | os.PathLike) else "a"
    if architecture(triple := resolved.link.resolution.triple) and not is_native(triple):
        image.compile_resolved(resolved, level)  # which refuses it, and says why
    settings = CodegenSettings(machine_for(resolved.original, request), level)

    with tempfile.TemporaryDirectory(prefix="irlink-") as folder:
        copy = FolderCopy(folder)
        argv = [name, *map(copy.redirected, arguments)]
        refusal: Error | None = None
        try:
            jit = JitSide(image.compile_resolved(resolved, level), libraries, start, argv, folder)
            jit.save()
            providers = jit.providers(copy, _SECONDS_TO_LOAD_AT_WORST)
        except CannotCopy as fault:
            return Report([_uncopied(fault)])
        except Error as fault:
            refusal, providers = fault, {}
        try:
            program = link_in(folder, resolved, tools, settings, flags=flags)
        except Error as fault:
            if refusal:
                raise
            return Report(list(_unlinked(fault, providers)))
        if refusal:
            return Report(list(_lacking(refusal, "the JIT")))

        symbols = SymbolComparison(resolved, providers, BuiltProgram(program, tools.libraries))
        generated_calls = 0 if start == "main" or arguments else CALLS
        findings, ending = _run_both(program, jit, copy, seconds, generated_calls)
    return Report(symbols.findings + findings, symbols.count, tuple(symbols.imports), ending)
