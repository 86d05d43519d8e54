"""QIR entry points, and what linking can break about them.

An entry point promises how many qubits and results it needs. A function from another module can
break that promise, or be an entry point too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from irlink.ir import values
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.calls import FAST_MATH_FLAGS, Call
from irlink.ir.syntax.cursor import Cursor, elements, split_commas, strip_casts, typed_value
from irlink.ir.syntax.types import VOID, Named, Pointer
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.liveness import Place
from irlink.linker.resolution.resolve import Resolution, is_shared
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Note, warning

if TYPE_CHECKING:
    pass

_MEASUREMENTS = frozenset(("m", "mx", "my", "mz", "mresetx", "mresety", "mresetz", "mzz", "mxx"))
_READS_A_RESULT = frozenset(("read_result", "result_record_output", "write_result"))
_TAKES_NO_QUBIT = frozenset(("dumpmachine", "dumpregister", "exp", "measure", "message"))
_CASTS = frozenset(("inttoptr", "bitcast", "zext", "sext"))

PREFIX = "__quantum__"
QUBIT, RESULT = "qubit", "result"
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

    def promise(self, kind: str) -> tuple[str, int] | None:
        """The attribute that says how many qubits or results it needs, and the number."""
        for key in _COUNT_KEYS[kind]:
            value = self.attributes.value(key) or ""
            if value.isdecimal() and len(value) < 20:
                return key, int(value)
        return None

    def highest(self, resolution: Resolution) -> dict[str, Use]:
        """Of the qubits and of the results that it addresses by number, the last one."""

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


def _is_qir(resolution: Resolution) -> bool:
    flags = (flag.name for unit in resolution.units for flag in unit.summary.flags)
    return "qir_major_version" in flags or PREFIX in "\n".join(resolution.entries)


def _is_dynamic(unit: InputModule, kind: str) -> bool:
    name = f"dynamic_{kind}_management"
    return any(f.name == name and f.value.meaning == "i1 true" for f in unit.summary.flags)


def _low_counts(resolution: Resolution, kernel: Kernel) -> Iterator[Diagnostic]:
    for kind, use in kernel.highest(resolution).items():
        promise = kernel.promise(kind)
        if promise and use.number >= promise[1] and not _is_dynamic(kernel.unit, kind):
            key, count = promise
            yield warning(
                f"{describe(use.function)} uses {kind} {use.number}, but the entry point "
                f'{describe(kernel.name)} has {key}="{count}"',
                use.instruction.location,
                Note("the entry point is here", kernel.unit.locate(kernel.name)),
                f"that count is too low: raise it to {use.number + 1}",
            )


def findings(resolution: Resolution) -> list[Diagnostic]:
    """Warnings for a link that a QIR consumer would refuse or run wrongly."""
    if not _is_qir(resolution):
        return []
    kernels = entry_points(resolution)
    found = [each for kernel in kernels for each in _low_counts(resolution, kernel)]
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
    return found


class Use(NamedTuple):
    number: int
    function: str
    instruction: Instruction


class _Operand(NamedTuple):
    place: Place
    value: str
    instruction: Instruction


def _roles(name: str, call: Call) -> Iterator[tuple[str, str]]:
    """Each argument of a runtime function that is a qubit or a result, with which it is."""
    family, operation, *form = [*name.removeprefix(PREFIX).split("__"), ""]
    is_gate = family == "qis" and form[:1] in (["body"], ["adj"], ["ctl"], ["ctladj"])
    pointers = [(a.type.pointee, a.value) for a in call.arguments if isinstance(a.type, Pointer)]
    for index, (pointee, value) in enumerate(pointers):
        if pointee is not None:
            if pointee in (Named("Qubit"), Named("Result")):
                yield QUBIT if pointee == Named("Qubit") else RESULT, value
        elif operation in _READS_A_RESULT:
            if index == 0:
                yield RESULT, value
        elif is_gate and operation not in _TAKES_NO_QUBIT:
            writes = operation in _MEASUREMENTS and call.function_type.result == VOID
            yield RESULT if writes and 0 < index == len(pointers) - 1 else QUBIT, value


def _number(constant: str) -> int | None:
    constant = strip_casts(constant)
    if constant.startswith("inttoptr"):
        constant = typed_value(elements(constant)[0])[1]
    if constant in ("null", "zeroinitializer"):
        return 0
    return int(constant) if constant.isdecimal() and len(constant) < 20 else None


def _copied(instruction: Instruction) -> Iterator[tuple[str, str]]:
    """Pairs of a local and a value that it takes on. A stack slot stands for what it holds."""
    cursor = Cursor(instruction.text)
    while cursor.next() != instruction.opcode:
        pass
    while cursor.accept_any({"volatile", "atomic", "nneg", *FAST_MATH_FLAGS}):
        pass
    operands = split_commas(instruction.text[cursor.start :])
    if instruction.opcode == "store":
        yield typed_value(operands[1])[1], typed_value(operands[0])[1]
    elif instruction.opcode == "phi":
        cursor.type()
        for pair in split_commas(instruction.text[cursor.start :]):
            if pair[0] == "[":
                yield instruction.result, elements(pair)[0]
    else:
        chosen = {"load": operands[1:2], "select": operands[1:3]}.get(instruction.opcode)
        for operand in chosen or operands[:1]:
            yield instruction.result, typed_value(operand)[1]


def _reached(resolution: Resolution, place: Place, name: str) -> Place:
    unit = place[0]
    return (resolution.winners[name].unit if is_shared(unit.symbols[name]) else unit), name


def _quantum_functions(resolution: Resolution, start: Place) -> list[Place]:
    """What lies on a way from `start` to a gate. A classical library's bodies are never parsed."""
    users: dict[Place, list[Place]] = {start: []}
    waiting = [start]
    while waiting:
        place = waiting.pop()
        for name in place[0].references[place[1]]:
            used = _reached(resolution, place, name)
            if used not in users:
                waiting.append(used)
            users.setdefault(used, []).append(place)
    waiting = [place for place in users if place[1].startswith(PREFIX)]
    quantum = set(waiting)
    while waiting:
        fresh = set(users[waiting.pop()]) - quantum
        quantum |= fresh
        waiting += fresh
    return [place for place in users if place in quantum]


def highest_operands(resolution: Resolution, start: Place) -> dict[str, Use]:
    # What flows into each local. A parameter is known by its position too.
    sources: dict[tuple[Place, str | int], list[_Operand]] = defaultdict(list)
    positions: dict[tuple[Place, str], int] = {}
    waiting: list[tuple[str, _Operand]] = []
    for place in _quantum_functions(resolution, start):
        function = place[0].module.function(place[1])
        if function is None or not function.is_definition:
            continue
        unnamed = 0
        for position, parameter in enumerate(function.header.parameters):
            local = values.canonical(parameter.value or f"%{unnamed}")
            unnamed = int(local[1:]) + 1 if local[1:].isdecimal() else unnamed
            positions[place, local] = position
        for instruction in function.instructions():
            if instruction.is_call and (name := (call := instruction.call).callee_name):
                if name.startswith(PREFIX):
                    roles = _roles(name, call)
                    waiting += [(kind, _Operand(place, v, instruction)) for kind, v in roles]
                callee = _reached(resolution, place, name)
                for position, argument in enumerate(call.arguments):
                    sources[callee, position].append(_Operand(place, argument.value, instruction))
            elif instruction.opcode in {"store", "load", "phi", "select", *_CASTS}:
                for local, value in _copied(instruction):
                    if local[:1] == "%":
                        operand = _Operand(place, value, instruction)
                        sources[place, values.canonical(local)].append(operand)

    highest: dict[str, Use] = {}
    seen: set[tuple[str, Place, str]] = set()
    for kind, (place, value, instruction) in waiting:  # the list grows as it is read
        if value[:1] == "%":
            local = values.canonical(value)
            if (kind, place, local) not in seen:
                seen.add((kind, place, local))
                flows = sources[place, positions.get((place, local), local)]
                waiting += [(kind, operand) for operand in flows]
        elif (number := _number(value)) is not None and (
            kind not in highest or number > highest[kind].number
        ):
            highest[kind] = Use(number, place[1], instruction)
    return highest
