"""QIR entry points, and what linking can break about them.

An entry point promises how many qubits and results it needs. A function from another module can
break that promise, or be an entry point too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from irlink.ir.qir import QUBIT, RESULT, Role
from irlink.ir.syntax.attributes import Attributes
from irlink.linker.index.summary import Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.flags import number
from irlink.linker.resolution.resolve import Resolution, final_target, winning_copy
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Note, warning

if TYPE_CHECKING:
    from irlink.transforms.for_llvm.qir import QirProgram

    from .qubits import Use

_ENTRY_MARKS = ('"entry_point"', '"EntryPoint"')
_COUNT_KEYS = {
    QUBIT: ('"required_num_qubits"', '"requiredQubits"'),
    RESULT: ('"required_num_results"', '"requiredResults"'),
}


class Kernel(NamedTuple):
    """A function where a QIR program starts."""

    unit: InputModule
    name: str

    @property
    def attributes(self) -> Attributes:
        function = self.unit.module.function(self.name)
        return function.attributes if function else Attributes()

    def promise(self, kind: Role) -> tuple[str, int] | None:
        """The attribute that says how many qubits or results it needs, and the number."""
        for key in _COUNT_KEYS[kind]:
            value = self.attributes.value(key) or ""
            if value.isdecimal() and len(value) < 20:
                return key, int(value)
        return None

    def reached_names(self, resolution: Resolution) -> set[str]:
        """Every global that it may use, at any depth."""
        from irlink.analysis.graphs import closure

        def used_by(place: tuple[InputModule, str]) -> Iterator[tuple[InputModule, str]]:
            for name in place[0].references[place[1]]:
                target = final_target(resolution, winning_copy(resolution, place[0], name))
                yield target.unit, target.symbol.name

        return {name for _, name in closure([(self.unit, self.name)], used_by)}

    def highest(self, resolution: Resolution) -> dict[Role, Use]:
        """Of the qubits and of the results that it addresses by number, the last one."""
        from .qubits import highest_operands

        return highest_operands(resolution, (self.unit, self.name))


def entry_points(resolution: Resolution) -> list[Kernel]:
    """The functions that are marked as entry points, in input order."""
    return [
        Kernel(unit, function.name)
        for unit in resolution.units
        if any(mark.encode() in unit.data for mark in _ENTRY_MARKS)
        for function in unit.module.definitions
        if function.attributes.only(_ENTRY_MARKS)
        and resolution.wins(unit, unit.symbols[function.name])
    ]


def _is_dynamic(unit: InputModule, kind: Role) -> bool:
    name = f"dynamic_{kind.name.lower()}_management"
    return any(f.name == name and f.value.meaning == "i1 true" for f in unit.summary.flags)


def _low_counts(resolution: Resolution, kernel: Kernel) -> Iterator[tuple[str, int, Diagnostic]]:
    """Each attribute whose count is too low, the right count, and a warning."""
    if not (kernel.promise(QUBIT) or kernel.promise(RESULT)):
        return
    remedy = "it is raised" if resolution.options.writes_qir else "raise it"
    for kind, use in kernel.highest(resolution).items():
        promise = kernel.promise(kind)
        if promise and use.number >= promise[1] and not _is_dynamic(kernel.unit, kind):
            key, count = promise
            finding = warning(
                f"{describe(use.function)} uses {kind.name.lower()} {use.number}, but the entry "
                f'point {describe(kernel.name)} has {key}="{count}"',
                use.location,
                Note("the entry point is here", kernel.unit.locate(kernel.name)),
                f"that count is too low: {remedy} to {use.number + 1}",
            )
            yield key.strip('"'), use.number + 1, finding


def _has_typed_pointers(unit: InputModule) -> bool:
    """Bitcode is read with opaque ones, so there the version of QIR decides."""
    summary = (unit.original or unit).summary
    if unit.from_bitcode:
        return any(f.name == "qir_major_version" and number(f) == 1 for f in summary.flags)
    return Trait.TYPED_POINTERS in summary.traits


def _program(
    resolution: Resolution, unit: InputModule, entries: dict[str, dict[str, int]]
) -> QirProgram:
    from irlink.transforms.for_llvm.qir import QirProgram

    own = (
        symbol.name
        for symbol in unit.summary.symbols
        if symbol.is_definition and (symbol.is_local or resolution.wins(unit, symbol))
    )
    return QirProgram(
        entries=entries,
        has_typed_pointers=_has_typed_pointers(unit),
        roots=frozenset(resolution.roots),
        own=frozenset(() if resolution.options.pipeline else own),
    )


def check(resolution: Resolution) -> tuple[list[Diagnostic], QirProgram | None]:
    """Warnings for what a QIR consumer would refuse or run wrongly, and the program, if it is to
    be written for one."""
    kernels = entry_points(resolution)
    found = []
    entries: dict[str, dict[str, int]] = {kernel.name: {} for kernel in kernels}
    for kernel in kernels:
        for key, count, finding in _low_counts(resolution, kernel):
            entries[kernel.name][key] = count
            found.append(finding)
    if not any(kernel.name in resolution.options.roots for kernel in kernels):
        found += [
            warning(
                f"this link has two entry points, {describe(kernels[0].name)} and {describe(name)}",
                unit.locate(name),
                Note("the first is here", kernels[0].unit.locate(kernels[0].name)),
                "a QIR consumer expects one; remove the attribute from the other",
            )
            for unit, name in kernels[1:]
        ]
    is_wanted = kernels and resolution.options.writes_qir
    return found, _program(resolution, kernels[0].unit, entries) if is_wanted else None
