"""Runs a QIR program shot by shot on a simulator, and prints its output records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irlink.ir import marks
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import attribute_key
from irlink.ir.syntax.headers import FunctionHeader
from irlink.ir.syntax.types import Integer
from irlink.jit.codegen import compiler
from irlink.jit.loader import image, lookup
from irlink.jit.loader.libraries import Shared, open_all
from irlink.jit.loader.native_files import NativeFile
from irlink.jit.program import Program
from irlink.linker.checks.qir import Kernel, entry_points
from irlink.linker.checks.qir_names import PREFIX, QUBIT
from irlink.linker.resolution.resolve import Resolution
from irlink.support.demangle import describe
from irlink.support.diagnostics import (
    Diagnostic,
    Error,
    Location,
    Note,
    checkpoint,
    emit,
    error,
    remark,
)
from irlink.support.options import Options, Source

from .runtimes import RUNTIMES, Runtime, say

_CUDAQ_KERNEL = "__nvqpp__mlirgen__"
_ALLOCATORS = f"{PREFIX}rt__qubit_allocate"


def _unmarked_kernels(resolution: Resolution) -> list[Kernel]:
    """A host's `main`, or else the kernels of CUDA-Q's full QIR that no other calls."""
    if main := resolution.definition("main"):
        return [Kernel(main.unit, "main")]
    used = {n for unit in resolution.units for names in unit.references.values() for n in names}
    return [
        Kernel(winner.unit, name)
        for name, winner in resolution.winners.items()
        if name.startswith(_CUDAQ_KERNEL) and winner.defines and name not in used
    ]


def _kernel(resolved: compiler.Resolved, entry: str | None) -> Kernel:
    resolution = resolved.original.resolution
    if entry is not None:
        lookup.definition(resolved, entry)
        return Kernel(resolution.winners[entry].unit, entry)
    kernels = entry_points(resolution) or _unmarked_kernels(resolution)
    if len(kernels) == 1:
        return kernels[0]
    if kernels:
        message = "the program has several entry points"
        notes = [Note(f"{describe(name)} is one", unit.locate(name)) for unit, name in kernels]
    else:
        message = "the program has no entry point"
        notes = [Note(f'no function is marked "entry_point", or is named main or {_CUDAQ_KERNEL}*')]
    raise Error(error(message, None, *notes, "choose a function with --entry NAME"))


def _gates(compiled: image.Compiled, libraries: Sequence[str]) -> set[str]:
    """The QIR functions that are left for the runtime to provide."""
    needed = {name for each in compiled.objects for name in each.needs if name.startswith(PREFIX)}
    needed -= {marks.TRAP_FUNCTION, *(name for each in compiled.objects for name in each.defines)}
    for library in open_all(libraries):
        has = library.own_address if isinstance(library, Shared) else library.member_defining
        needed = {name for name in needed if not has(name)}
    return needed


def _use_of(resolution: Resolution, name: str) -> Location | None:
    entries = resolution.entries.get(name)
    return entries[0].unit.locate_use(name) if entries else None


def _choose_runtime(name: str | None, gates: set[str], resolution: Resolution) -> type[Runtime]:
    """The one that is named, or else the installed one that lacks the fewest of these gates."""
    lacks = {
        each: gates - NativeFile(each.paths()[0]).defined_among(gates)
        for each in RUNTIMES.values()
        if each.paths()
    }
    candidates = [RUNTIMES[name]] if name else list(RUNTIMES.values())
    chosen = min(
        lacks.keys() & candidates,
        key=lambda c: (len(lacks[c]), c.name != "qirrunner"),
        default=None,
    )
    if chosen is None:
        message = (
            f"the runtime '{name}' is not installed" if name else "no QIR runtime is installed"
        )
        raise Error(error(message, None, *(f"install it with: {c.install}" for c in candidates)))

    def ways_out(gate: str) -> Iterator[str]:
        for other in RUNTIMES.values():
            if other not in lacks:
                yield f"--runtime {other.name} may have it; install that with: {other.install}"
            elif gate not in lacks[other]:
                yield f"--runtime {other.name} has it (from {other.install})"
        yield "an input, or a library given with --load, can define it"

    checkpoint(
        error(
            f"the runtime '{chosen.name}' lacks '{gate}'",
            _use_of(resolution, gate),
            *ways_out(gate),
        )
        for gate in sorted(lacks[chosen])
    )
    return chosen


def _unlabelled_records(gates: set[str], resolution: Resolution) -> Iterator[Diagnostic]:
    """Early QIR recorded output with no label, and a runtime would read a stray one."""
    for gate in sorted(gate for gate in gates if gate.endswith("_record_output")):
        for unit, symbol, _ in resolution.entries.get(gate, ()):
            header = unit.header(symbol)
            takes = len(header.parameters) if isinstance(header, FunctionHeader) else 0
            if takes < 2 and "message" not in gate:
                message = f"'{gate}' is declared without the label that today's runtimes take"
                yield error(message, unit.locate(gate), "add a last argument, which may be null")


def _static_qubits(kernel: Kernel, resolution: Resolution, gates: set[str]) -> int:
    """How many qubits must exist before the kernel starts; 0 if it allocates its own."""
    if any(gate.startswith(_ALLOCATORS) for gate in gates):
        return 0
    promise, highest = kernel.promise(QUBIT), kernel.highest(resolution).get(QUBIT)
    return max(promise[1] if promise else 0, highest.number + 1 if highest else 0)


def _start_records(kernel: Kernel) -> bytes:
    attributes, lines = kernel.attributes, ["START"]
    for key in sorted({attribute_key(each) for each in attributes if each[0] == '"'}):
        fields = ("METADATA", lexer.unescape(key), attributes.value(key))
        lines.append("\t".join(filter(None, fields)))
    return lexer.encode("\n".join(lines) + "\n")


def run_shots(
    sources: Source | list[Source],
    options: Options,
    *,
    runtime: str | None = None,
    shots: int = 1,
    entry: str | None = None,
    libraries: Sequence[str] = (),
    level: int | None = None,
) -> int:
    """The exit status is that of the last shot that failed, if any. The runtime stays loaded."""
    resolved = compiler.resolve(sources, options._replace(roots=[entry] if entry else []))
    resolution, kernel = resolved.original.resolution, _kernel(resolved, entry)
    header = lookup.function_header(resolved, kernel.name)
    if header.parameters:
        message = f"the entry point {describe(kernel.name)} takes arguments"
        hint = "link a function that calls it with values, and name that with --entry"
        raise Error(error(message, kernel.unit.locate(kernel.name), hint))
    compiled = image.compile_resolved(resolved, level)
    gates = _gates(compiled, libraries)
    simulator = _choose_runtime(runtime, gates, resolution)()
    checkpoint(_unlabelled_records(gates, resolution))
    emit(remark(f"running {describe(kernel.name)} on {simulator.name}"))

    qubits, start, status = _static_qubits(kernel, resolution, gates), _start_records(kernel), 0
    # In CUDA-Q's full QIR a kernel's result is its value, and no status.
    gives_status = header.result in (Integer(32), Integer(64)) and _CUDAQ_KERNEL not in kernel.name
    replacements = {n: f for n, f in simulator.replacements().items() if n in gates}
    with Program(compiled, libraries, replacements) as program:
        function = program[kernel.name]
        for _ in range(shots):
            say(start)
            with simulator.shot(qubits):
                result = function()
            code = int(result) if gives_status else 0
            say(b"END\t%d\n" % code)
            status = (code % 256 or 1) if code else status
    return status
