"""Builds a program, a shared library, an object or assembly ahead of time."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from irlink.ir import marks
from irlink.ir.target import Triple, is_elf
from irlink.jit.codegen import compiler
from irlink.jit.codegen.compiler import Resolved
from irlink.jit.codegen.jobs import Job, compile_all
from irlink.jit.codegen.settings import CodegenSettings
from irlink.jit.loader import profiling
from irlink.jit.loader.missing import NearNames, undefined_symbols
from irlink.jit.loader.native_files import NativeFile
from irlink.linker.inputs.input_module import InputModule
from irlink.llvm import codegen
from irlink.llvm.codegen import Machine
from irlink.support import elf, output
from irlink.support.diagnostics import Diagnostic, Error, error
from irlink.support.options import Options, Source

from . import support
from .link_driver import Driver, LinkFailed
from .processors import Request
from .targets import is_native, machine_for

Kind = Literal["program", "shared", "object", "assembly"]
Path = str | os.PathLike[str]

_TASK = "irlink.jit.aot.objects:for_"
_LINES_SHOWN = 12


class Undefined(Error):
    """The system linker found no definition of these `names`."""

    def __init__(self, names: list[str], *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.args = (names, *diagnostics)
        self.names = names


class Toolchain(NamedTuple):
    driver: Driver
    libraries: list[NativeFile]

    @classmethod
    def find(cls, libraries: Sequence[Path], keep_symbols: bool = False) -> Toolchain:
        driver = Driver(keep_symbols)
        return cls(driver, [driver.find(os.fspath(library)) for library in libraries])

    def provided(self, names: set[str]) -> set[str]:
        """The linker must not see our stand-ins for these: a weak definition beats a library."""
        everywhere = (*self.libraries, *self.driver.system_libraries)
        return set().union(*(library.defined_among(names) for library in everywhere))


def _support(
    resolved: Resolved, objects: list[bytes], tools: Toolchain, on: Machine
) -> list[bytes]:
    """An object with the trap function and the device-pointer resolver, if either is needed."""
    names = {n for n in support.NAMES if any(n.encode() + b"\0" in code for code in objects)}
    if not names:
        return []
    asked = {marks.TRAP_FUNCTION, marks.EXTRACT_POINTER}
    provided = tools.provided(asked) | set(filter(resolved.link.resolution.definition, asked))
    text = support.support_module(names, provided, on.triple)
    job = Job("irlink's runtime", f"{_TASK}support", text, lambda: text, CodegenSettings(on))
    return compile_all([job], resolved.link.options)


def _has_fixed_addresses(resolved: Resolved) -> bool:
    """Assembly in a module that was not compiled as PIC may hold absolute addresses."""
    return any(
        all(flag.name != "PIC Level" for flag in unit.summary.flags) and b"asm" in unit.data
        for unit in resolved.link.units
    )


def _calls_gprof(objects: list[bytes]) -> bool:
    hooks = [name.encode() + b"\0" for name in profiling.GPROF_HOOKS]
    return any(
        symbol.name in profiling.GPROF_HOOKS and not symbol.section
        for code in objects
        if any(hook in code for hook in hooks)
        for symbol in elf.ObjectFile(code).symbols
    )


def _has_profile_runtime(path: str) -> bool:
    """It is known by the variable that it reads, since a stripped file has no symbols."""
    with open(path, "rb") as file:
        return b"LLVM_PROFILE_FILE" in file.read()


def _explained(fault: LinkFailed, resolved: Resolved, objects: list[bytes]) -> Error:
    missing: dict[str, list[InputModule]] = {}
    for unit, code in zip(resolved.link.units, objects, strict=False):
        for symbol in elf.ObjectFile(code).symbols:
            if symbol.name and not symbol.section and fault.misses(symbol.name):
                missing.setdefault(symbol.name, [unit])
    if missing:
        return Undefined(list(missing), *undefined_symbols(resolved, missing, ()))
    return Error(error("the system linker failed", None, *fault.said.splitlines()[:_LINES_SHOWN]))


def _written(objects: list[bytes], folder: str) -> Iterator[str]:
    for number, code in enumerate(objects):
        with open(path := os.path.join(folder, f"{number}.o"), "wb") as file:
            file.write(code)
        yield path


def link_in(
    folder: str,
    resolved: Resolved,
    tools: Toolchain,
    settings: CodegenSettings,
    kind: Literal["program", "shared"] = "program",
    flags: Sequence[str] = (),
) -> str:
    """Compile and link in a scratch folder, and give the path of the result."""
    jobs = resolved.jobs(_TASK + kind, settings, tools.provided(set(resolved.stubs)))
    objects = compile_all(jobs, resolved.link.options)
    objects += _support(resolved, objects, tools, settings.machine)
    if instrumented := profiling.instrumented_input(resolved.original):
        flags = [*flags, "-u", profiling.PROFILE_RUNTIME]
    if _calls_gprof(objects):
        flags = [*flags, "-pg"]
    if kind == "shared":
        flags = [*flags, "-shared"]
    elif settings.machine.reloc == "static" or _has_fixed_addresses(resolved):
        flags = [*flags, "-no-pie"]
    result = os.path.join(os.path.abspath(folder), "linked")
    try:
        paths = list(_written(objects, os.path.dirname(result)))
        tools.driver.link(paths, tools.libraries, flags, result)
    except LinkFailed as fault:
        raise _explained(fault, resolved, objects) from None
    # Only the result tells, since $LDFLAGS may have brought the runtime.
    if instrumented and not _has_profile_runtime(result):
        raise profiling.lacking_runtime(instrumented)
    return result


def _require_main(resolved: Resolved, tools: Toolchain) -> None:
    resolution = resolved.link.resolution
    may_be_in_assembly = any(unit.summary.asm for unit in resolution.units)
    if not (resolution.definition("main") or may_be_in_assembly or tools.provided({"main"})):
        hint = "--shared writes a library, and -c an object"
        near = NearNames(resolved.original).notes("main")
        raise Error(error("the program does not define 'main'", None, *near, hint))


def _write_linked(
    resolved: Resolved,
    path: Path,
    tools: Toolchain,
    settings: CodegenSettings,
    kind: Literal["program", "shared"],
) -> None:
    if not is_native(triple := settings.machine.triple):
        message = f"cannot link for '{triple}' on this machine"
        raise Error(error(message, None, "-c writes an object for it, and -S assembly"))
    if kind == "program":
        _require_main(resolved, tools)
    with tempfile.TemporaryDirectory(prefix="irlink-") as folder:
        linked = link_in(folder, resolved, tools, settings, kind)
        if os.fspath(path) == "-":
            with open(linked, "rb") as file:
                output.write(path, file)
            return
        with output.replacing(path, executable=True) as draft:
            shutil.copyfile(linked, draft)


def _write_unlinked(
    resolved: Resolved, path: Path, libraries: Sequence[Path], settings: CodegenSettings, kind: Kind
) -> None:
    if Triple.parse(settings.machine.triple).is_nvptx:
        kind = "assembly"  # PTX has no object format
    stubs = set(resolved.stubs)
    beaten = Toolchain.find(libraries).provided(stubs) if libraries else ()
    jobs = resolved.jobs(_TASK + kind, settings, beaten)
    output.write(path, compile_all(jobs, resolved.link.options))


def build(
    sources: Source | list[Source],
    path: Path,
    options: Options,
    kind: Kind = "program",
    libraries: Sequence[Path] = (),
    level: int | None = None,
    request: Request = Request(),  # noqa: B008 (it is immutable)
) -> None:
    """Write `path` whole, or leave it as it was."""
    codegen.host()  # workers that are forked after this need not import LLVM again
    if kind == "program" and request.triple and not is_native(request.triple):
        kind = "object"
    tools = Toolchain.find(libraries) if kind in ("program", "shared") else None
    roots = [*options.roots, "main"] if kind == "program" else options.roots
    resolved = compiler.resolve(sources, options._replace(roots=roots), merge=tools is None)
    machine = machine_for(resolved.original, request)
    settings = CodegenSettings(machine, level, init_arrays=is_elf(machine.triple))
    if tools is None:
        _write_unlinked(resolved, path, libraries, settings, kind)
    else:
        _write_linked(resolved, path, tools, settings, "shared" if kind == "shared" else "program")
