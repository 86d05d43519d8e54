"""Works out what a program needs, and which runtime meets that, before any shot."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

from irlink.analysis import callee_name
from irlink.ir import Instruction, marks, qir
from irlink.ir.qir import GATES, QirFunction, Role
from irlink.ir.syntax.headers import FunctionHeader
from irlink.jit.loader.image import Compiled
from irlink.jit.loader.libraries import Shared, open_all
from irlink.linker.checks.qir import Kernel
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import Resolution
from irlink.linker.resolution.suspects import remembered
from irlink.support.diagnostics import Diagnostic, Error, Location, Note, checkpoint, error

from .runtime import Needs, Noise, Runtime
from .state_vectors.libraries import Nvqir, QirRunner
from .stim import Stim

RUNTIMES: dict[str, type[Runtime]] = {runtime.name: runtime for runtime in (QirRunner, Nvqir, Stim)}
# The operations that can't be composed, each with its key in `Runtime.extras` and what it does.
_EXTRAS = {
    "noise_channel": ("noise_channel", "apply a Kraus noise channel"),
    "unitary": ("unitary", "apply a gate that is given as a matrix"),
    "unitary_adjoint": ("unitary", "apply a gate that is given as a matrix"),
    "prepare_register": ("prepare_register", "start qubits in a given state"),
    "prepare_from_state": ("prepare_register", "start qubits in a given state"),
}
_ALLOCATIONS = ("allocate_qubit", "allocate_register", "prepare_")  # how their names start
_MANY_QUBITS = 24


def noise_from(given: Mapping[str | int, Any] | None) -> Noise:
    if not isinstance(given, Mapping | None):
        raise Error(f"'noise' must be a dict, such as {{'gate1': 1e-3}}, not {given!r:.80}")
    probabilities: dict[str, Any] = {}
    channels, kinds = [], Noise().probabilities()
    for key, value in (given or {}).items():
        if str(key).removeprefix("-").isdecimal():
            channels.append((int(key), str(value)))
        elif key not in kinds:
            raise Error(f"there is no noise '{key}'; the kinds are {', '.join(kinds)}")
        elif isinstance(value, numbers.Real) and 0 <= float(value) <= 1:
            probabilities[str(key)] = float(value)
        else:
            raise Error(f"the noise '{key}' must be a probability from 0 to 1, not {value!r:.80}")
    return Noise(**probabilities, channels=tuple(channels))


def _left_to_the_runtime(
    compiled: Compiled, libraries: Sequence[str | PathLike[str]], given: Collection[str]
) -> list[str]:
    objects = compiled.objects
    wanted = {name for code in objects for name in (*code.needs, *code.weak_needs)}
    wanted -= {marks.TRAP_FUNCTION, *given, *(name for code in objects for name in code.defines)}
    names = sorted(filter(qir.is_qir_name, wanted))
    for library in open_all(libraries):
        has = library.own_address if isinstance(library, Shared) else library.member_defining
        names = [name for name in names if not has(name)]
    return names


def _use_of(resolution: Resolution, name: str) -> Location | None:
    entries = resolution.entries.get(name)
    return entries[0].unit.locate_use(name) if entries else None


def _meaning(name: str, resolution: Resolution) -> QirFunction:
    """What every declaration of a name agrees that it is."""
    if not (rows := qir.meanings(name)):
        hint = "an input, a library given with --load, or symbols= can define it"
        raise Error(error(f"'{name}' is no known QIR function", _use_of(resolution, name), hint))
    found: dict[QirFunction, Location] = {}
    for unit, symbol, _ in resolution.entries[name]:
        header = unit.header(symbol)
        row = qir.meaning(name, header.value_type) if isinstance(header, FunctionHeader) else None
        if row is None:
            known = " or ".join(f"'{row.signature}'" for row in rows)
            message = f"'{name}' has no known meaning with the signature '{header.value_type}'"
            raise Error(error(message, unit.locate(name), f"it is known as {known}"))
        found.setdefault(row, unit.locate(name))
    (first, place), *others = found.items()
    for row, other_place in others:
        message = f"'{name}' is '{row.signature}' here, which is another dialect of QIR"
        raise Error(error(message, other_place, Note(f"it is '{first.signature}' here", place)))
    return first


def _odd_calls(
    unit: InputModule, rows: Mapping[str, QirFunction]
) -> Iterator[tuple[str, Instruction]]:
    """The calls that have another signature than their declaration, each with its caller."""
    for name, used in unit.references.items():
        if not rows.keys().isdisjoint(used) and (caller := unit.module.function(name)):
            for call in caller.calls():
                if (row := rows.get(callee_name(call))) and not row.fits(call.call.function_type):
                    yield name, call


def _mismatched_calls(
    unit: InputModule, functions: Collection[QirFunction]
) -> Iterator[Diagnostic]:
    rows = {function.name: function for function in functions if function.name in unit.symbols}

    def callers() -> set[str]:
        return {caller for caller, _ in _odd_calls(unit, rows)}

    # To parse every gate again would slow the start of each run.
    if rows and remembered(unit, ["odd QIR calls", *sorted(rows)], callers):
        for caller, call in _odd_calls(unit, rows):
            row, type_ = rows[callee_name(call)], call.call.function_type
            place = unit.locate(caller, unit.text_of(unit.symbols[caller]).find(call.text))
            message = f"'{row.name}' is called as '{type_}', but declared as '{row.signature}'"
            yield error(message, place)


def static_count(kernel: Kernel, resolution: Resolution, kind: Role, allocates: bool) -> int:
    """How many qubits or results are addressed by number. More appear as they are used, but those
    that a program allocates must be numbered after these."""
    promise, highest = kernel.promise(kind), kernel.highest(resolution).get(kind)
    promised = promise[1] if promise and not allocates else 0
    return max(promised, highest.number + 1 if highest else 0)


def needs_of(
    compiled: Compiled,
    kernel: Kernel,
    noise: Noise,
    libraries: Sequence[str | PathLike[str]],
    given: Collection[str],
) -> Needs:
    resolution = compiled.resolved.original.resolution
    functions, errors = {}, []
    for name in _left_to_the_runtime(compiled, libraries, given):
        declaring = resolution if name in resolution.entries else compiled.resolved.link.resolution
        try:
            functions[_meaning(name, declaring)] = _use_of(declaring, name)
        except Error as fault:
            errors += fault.diagnostics
    for function, place in functions.items():
        if noise.gate2 and function.operation in GATES and GATES[function.operation].qubits > 2:
            message = f"'{function.name}' acts on 3 qubits, and 'gate2' noise is defined for two"
            errors.append(error(message, place, "decompose it as the hardware would"))
    for unit in resolution.units:
        errors += _mismatched_calls(unit, functions)
    checkpoint(errors)
    allocates = any(function.operation.startswith(_ALLOCATIONS) for function in functions)
    qubits = static_count(kernel, resolution, Role.QUBIT, allocates)
    return Needs(
        resolution, kernel.name, functions, qubits, noise, compiled.resolved.link.resolution
    )


def _refusals(runtime: type[Runtime], needs: Needs) -> Iterator[Diagnostic]:
    for function, place in needs.functions.items():
        extra, does = _EXTRAS.get(function.operation, ("", ""))
        if extra and extra not in runtime.extras:
            able = [other for other in RUNTIMES.values() if extra in other.extras]
            hints = [f"--runtime {other.name} can (from {other.install})" for other in able]
            message = f"the runtime '{runtime.name}' can't {does}, as '{function.name}' does"
            yield error(message, place, *hints)
    if needs.qubits > runtime.most_qubits:
        place = needs.resolution.winners[needs.entry].location
        limit = f"the runtime '{runtime.name}' has at most {runtime.most_qubits}"
        yield error(f"the program needs {needs.qubits} qubits, and {limit}", place)
    yield from runtime.refusals(needs)


def choose_runtime(name: str | None, needs: Needs) -> type[Runtime]:
    """The one that is named, or else the first that is installed and refuses nothing."""
    if name is not None and name not in RUNTIMES:
        raise Error(f"there is no runtime '{name}'; choose from {', '.join(RUNTIMES)}")
    candidates = [RUNTIMES[name]] if name else list(RUNTIMES.values())
    if needs.qubits > _MANY_QUBITS:
        candidates.sort(key=lambda runtime: runtime is not Stim)
    refused = []
    for runtime in candidates:
        if runtime.is_installed():
            refused.append(list(_refusals(runtime, needs)))
            if not refused[-1]:
                return runtime
    if refused:
        raise Error(*(refusal for refusals in refused for refusal in refusals))
    message = f"the runtime '{name}' is not installed" if name else "no QIR runtime is installed"
    raise Error(error(message, None, *(f"install it with: {c.install}" for c in candidates)))
