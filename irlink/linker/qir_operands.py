"""Finds the qubits and results that a QIR kernel addresses by number.

They are constants: `null` is 0 and `inttoptr (i64 4 to ptr)` is 4. Each operand of each gate that
the kernel reaches is followed backwards, through parameters, casts, phis, selects and stack slots,
to the constants that it can be. A number that is computed at run time is not seen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..ir import values
from ..ir.body import Instruction
from ..ir.calls import FAST_MATH_FLAGS, Call
from ..ir.cursor import Cursor, elements, split_commas, strip_casts, typed_value
from ..ir.types import VOID, Named, Pointer
from .liveness import Place
from .qir import PREFIX, QUBIT, RESULT
from .resolve import Resolution, is_shared

_MEASUREMENTS = frozenset(("m", "mx", "my", "mz", "mresetx", "mresety", "mresetz", "mzz", "mxx"))
_READS_A_RESULT = frozenset(("read_result", "result_record_output", "write_result"))
_TAKES_NO_QUBIT = frozenset(("dumpmachine", "dumpregister", "exp", "measure", "message"))
_CASTS = frozenset(("inttoptr", "bitcast", "zext", "sext"))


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
