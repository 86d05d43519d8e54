"""The highest qubit and the highest result that a QIR program may address by number.

Each operand of a gate is followed back to constants: through casts, phis and selects, the stack,
and calls and their results. A number that is computed at run time is not seen.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from irlink.analysis import Merge, Node, pointer_flow, stack_slots
from irlink.analysis.calls import callee_name
from irlink.analysis.constants import signed
from irlink.analysis.graphs import closure
from irlink.analysis.pointer_flow import alternatives
from irlink.ir import Argument, Constant, Function, Instruction, Named, Pointer, Value
from irlink.ir.gate_lines import OPAQUE, TYPED, gate_line
from irlink.ir.qir import PREFIX, QUBIT, RESULT, Role, meaning
from irlink.ir.syntax.types import Type
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.liveness import Place
from irlink.linker.resolution.resolve import Resolution, final_target, winning_copy
from irlink.support.diagnostics import Location

_POINTEES: dict[Type | None, Role] = {Named("Qubit"): QUBIT, Named("Result"): RESULT}
_CASTS = frozenset(("inttoptr", "ptrtoint", "bitcast", "zext", "sext"))

_GATE = re.compile(
    gate_line(f"{OPAQUE}|{TYPED}", captures=True) + r"(?: #\d++)?(?:, !dbg !\d++)?\s*+"
)


class Use(NamedTuple):
    number: int
    unit: InputModule
    function: str
    instruction: str

    @property
    def location(self) -> Location:
        """Found on demand: to number a long circuit's lines takes a fifth of its link."""
        text = self.unit.text_of(self.unit.symbols[self.function])
        return self.unit.locate(self.function, text.find(self.instruction))


def _without_lesser_gates(text: str) -> str:
    """A function with, of each gate, only the calls with the highest number in some operand."""
    lines = text.split("\n")
    gates = {line: found for line in dict.fromkeys(lines) if (found := _GATE.fullmatch(line))}
    by_name = defaultdict(list)
    for found in gates.values():
        by_name[found[1]].append(found)
    highest = {
        max(calls, key=lambda found: int(found[group] or 0)).string
        for calls in by_name.values()
        for group in range(2, _GATE.groups + 1)
    }
    kept = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        # Only the start of another instruction shows that this one has ended.
        if line in highest or line not in gates or following not in gates:
            kept.append(line)
            highest.discard(line)
    return "\n".join(kept)


def _roles(name: str, call: Instruction) -> Iterator[tuple[Role, Value]]:
    """Each argument of a runtime function that is a qubit or a result, with which it is."""
    if known := meaning(name, call.call.function_type):
        yield from zip(known.parameters, call.arguments, strict=False)
        return
    for value in call.arguments:  # of a vendor's own function, only a typed pointer says
        if isinstance(value.type, Pointer) and value.type.pointee in _POINTEES:
            yield _POINTEES[value.type.pointee], value


def _number(constant: Value) -> int | None:
    while isinstance(constant, Constant) and constant.opcode in _CASTS:
        constant = constant.operands[0]
    number = 0 if str(constant) in ("null", "zeroinitializer") else signed(constant)
    return number if number is not None and number >= 0 else None


class _Search:
    def __init__(self, resolution: Resolution, start: Place) -> None:
        self._resolution = resolution
        self._bodies: dict[Place, Function | None] = {}
        self._units: dict[Function, InputModule] = {}
        self._callers: defaultdict[Place, list[Instruction]] = defaultdict(list)
        self._stores: dict[Node, dict[int | None, list[Instruction]]] = {}
        self._operands: list[tuple[Role, Value, Instruction]] = []
        for function in filter(None, map(self._body, self._quantum_places(start))):
            for call in function.calls():
                name = callee_name(call)
                if name.startswith(PREFIX):
                    self._operands += [(kind, value, call) for kind, value in _roles(name, call)]
                if name in self._units[function].symbols:  # an intrinsic need not be declared
                    self._callers[self._target(self._units[function], name)].append(call)

    def _target(self, unit: InputModule, name: str) -> Place:
        target = final_target(self._resolution, winning_copy(self._resolution, unit, name))
        return target.unit, target.symbol.name

    def _quantum_places(self, start: Place) -> list[Place]:
        """What lies on a way from `start` to a gate. A classical library is never parsed."""
        users: defaultdict[Place, list[Place]] = defaultdict(list)

        def used_by(place: Place) -> Iterator[Place]:
            unit, name = place
            for used in (self._target(unit, other) for other in unit.references[name]):
                users[used].append(place)
                yield used

        reached = closure([start], used_by)
        gates = (place for place in reached if place[1].startswith(PREFIX))
        quantum = set(closure(gates, users.__getitem__))
        return [place for place in reached if place in quantum]

    def _body(self, place: Place) -> Function | None:
        if place not in self._bodies:
            unit, name = place
            self._bodies[place] = None
            if (whole := unit.module.function(name)) and whole.is_definition:
                function = Function(unit.module, name, _without_lesser_gates(whole.text), "", -1)
                self._bodies[place], self._units[function] = function, unit
        return self._bodies[place]

    def _sources(self, value: Value, user: Instruction) -> Iterator[tuple[Value, Instruction]]:
        """The values that a local may take on, each with the instruction that names it."""
        if isinstance(value, Argument):
            for call in self._callers[self._units[value.function], value.function.name]:
                if value.index < len(call.arguments):
                    yield call.arguments[value.index], call
        elif isinstance(value, Merge) or (
            isinstance(value, Instruction) and value.opcode == "load"
        ):
            for writer in self._writers(value):
                yield (writer, user) if isinstance(writer, Merge) else (writer.value, writer)
        elif isinstance(value, Instruction) and value.is_call and (name := callee_name(value)):
            unit = self._units[value.function]
            callee = self._body(self._target(unit, name)) if name in unit.symbols else None
            for end in callee.instructions("ret") if callee else ():
                yield from ((result, end) for result in end.operands)
        elif isinstance(value, Instruction):
            operands = value.operands[:1] if value.opcode in _CASTS else alternatives(value)
            yield from ((operand, value) for operand in operands)

    def _writers(self, reader: Instruction | Merge) -> Iterator[Instruction | Merge]:
        slots = stack_slots((reader.slot if isinstance(reader, Merge) else reader).function)
        if isinstance(reader, Merge) or slots.slot_of(reader):
            yield from slots.reaching(reader)
            return
        flow = pointer_flow(reader.function)
        offset = flow.offset(reader.pointer)
        for origin in flow.origins(reader.pointer):
            if origin not in self._stores:
                self._stores[origin] = flow.stores_into(origin)
            stores = self._stores[origin]
            # One visit of a store is enough, so each is handed out once.
            for place in list(stores) if offset is None else (offset, None):
                yield from stores.pop(place, ())

    def highest(self, kind: Role) -> Use | None:
        self._stores.clear()
        best: tuple[int, Instruction] | None = None
        seen: set[Value] = set()
        waiting = [(value, call) for role, value, call in self._operands if role == kind]
        for value, user in waiting:  # the list grows as it is read
            if value not in seen:
                seen.add(value)
                number = _number(value) if isinstance(value, Constant) else None
                if number is not None and (best is None or number > best[0]):
                    best = number, user
                waiting += self._sources(value, user)
        if best is None:
            return None
        number, user = best
        return Use(number, self._units[user.function], user.function.name, user.text)


def highest_operands(resolution: Resolution, start: Place) -> dict[Role, Use]:
    search = _Search(resolution, start)
    return {kind: use for kind in (QUBIT, RESULT) if (use := search.highest(kind))}
