"""The form of a region: writing its markers, and finding and checking them again.

    %b = call {i32, T...} @irlink.ad.begin.N(primals..., extra operands...)
    ...the body, which takes its arguments from %b...
    %r = call R @irlink.ad.end.N(i32 handle, [sret], [result], primals with shadows..., extras...)

The attributes of `begin` say what Enzyme is asked. Extra operands only keep values alive: one is
`@irlink.ad.callee.N`, a declaration with the attributes of the function that the body came from.
Strings could not hold those, since they name types, which the linker and the optimiser rename.
"""

from __future__ import annotations

import zlib
from collections.abc import Container, Iterable
from typing import NamedTuple

from irlink.analysis import call_attributes, callee_name
from irlink.ir import VOID, Function, Instruction, Integer, Module, Pointer, Struct, Type, Value
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes, string_attribute
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.support.diagnostics import Error, Note, error

from .call import (
    ENTRY_POINTS,
    FLAGS,
    Input,
    Operand,
    Request,
    can_have,
    default_activity,
    operands_of,
    origin,
)
from .queries import holds_pointer, symbol_at

PREFIX = "irlink.ad."
BEGIN, END, CALLEE, OPAQUE = (PREFIX + role for role in ("begin", "end", "callee", "opaque"))
HANDLE = Integer(32)
# No `memory(...)`: Enzyme reads and writes shadows that only a loaded pointer may lead to.
_MARKER_ATTRIBUTES = Attributes(("noduplicate", "nomerge", "nounwind", "willreturn"))


def _record(request: Request, callee: str) -> list[str]:
    fields = {
        "mode": request.mode,
        "activity": ",".join(given.activity for given in request.inputs),
        "width": str(request.width),
        "flags": ",".join(request.flags),
        "markers": "globals" if request.uses_globals else "metadata",
        "callee": callee.removeprefix(lexer.UNNAMED),
    }
    return [string_attribute(PREFIX + key, value) for key, value in fields.items() if value]


class Markers:
    """Declares the markers of one region and spells their calls."""

    def __init__(self, caller: Function, signature: FunctionHeader, request: Request) -> None:
        self._module, self._request, self._signature = caller.module, request, signature
        # A plain count would clash when two modules with regions are linked.
        source = [directive.value for directive in self._module.directives("source_filename")]
        origin = f"{source} {caller.name} {caller.revision} {signature} {request!r}"
        self._tag = zlib.crc32(lexer.encode(origin))
        while f"{BEGIN}.{self._tag}" in self._module.symbols:
            self._tag += 1

    def _declare(self, role: str, header: FunctionHeader) -> Function:
        attributes = self._module.group(header.attributes)
        header = header._replace(name=f"{role}.{self._tag}", attributes=attributes)
        return self._module.add_function(str(header))

    def _call(self, role: str, result: Type, operands: list[Operand], *record: str) -> Call:
        parameters = tuple(Parameter(operand.type, operand.attributes) for operand in operands)
        attributes = _MARKER_ATTRIBUTES.adding(*record)
        marker = self._declare(role, FunctionHeader("", result, parameters, attributes=attributes))
        return Call(str(marker), result, tuple(map(Operand.spelled, operands)))

    def begin(self) -> Call:
        request = self._request
        primals = [given.primal for given in request.inputs]
        # The optimiser would otherwise sink what computes these into the region.
        pinned = [shadow for given in request.inputs for shadow in given.shadows]
        if request.sret:
            pinned.append(request.sret)
        operands = [Operand(operand.value) for operand in (*primals, *pinned)]
        operands.append(Operand(self._declare(CALLEE, self._signature)))
        result = Struct((HANDLE, *(primal.type for primal in primals)))
        call = self._call(BEGIN, result, operands, *_record(request, self._signature.name))
        return call._replace(result_attributes=Attributes(("noundef",)))

    def end(
        self, type_: Type, handle: Value, result: Value | None, written: Iterable[Value]
    ) -> Call:
        leading = (Operand(handle), self._request.sret, Operand(result) if result else None)
        operands = [operand for operand in leading if operand]
        for _, primal, shadows in self._request.inputs:
            operands += [primal, *shadows]
        return self._call(END, type_, [*operands, *map(Operand, written)])


class Region(NamedTuple):
    begin: Instruction
    end: Instruction
    request: Request
    result: Value | None  # what the body yields
    signature: FunctionHeader | None  # its groups are not expanded
    listed: tuple[Value, ...]  # the extra operands of `end`

    def broken(self, message: str, place: Instruction, *notes: str) -> Error:
        if place is self.begin:
            return _broken(message, place, *notes)
        return _broken(message, place, Note("the region begins here", self.begin.location), *notes)


def _broken(message: str, place: Instruction, *notes: str | Note) -> Error:
    return Error(error(message, place.location, *notes))


def has_role(name: str | None, role: str) -> bool:
    return f"{name}.".startswith(f"{role}.")


def is_marker(instruction: Instruction, *roles: str) -> bool:
    return instruction.is_call and any(has_role(callee_name(instruction), role) for role in roles)


def markers(function: Function, *roles: str) -> list[Instruction]:
    """A function that names none is not parsed."""
    if not any(has_role(name, role) for name in function.references for role in roles):
        return []
    return [call for call in function.calls() if is_marker(call, *roles)]


def _check_marker(marker: Instruction) -> None:
    attributes = call_attributes(marker)
    memory = attributes.value("memory")
    if attributes.only(("readnone", "readonly")) or (memory is not None and "write" not in memory):
        raise _broken(
            "this marker has no side effect, so code may have moved across it",
            marker,
            "declare it without 'memory(...)'",
        )
    if marker.opcode != "call":
        raise _broken(f"a marker must be a 'call', not '{marker.opcode}'", marker)


def _read_begin(begin: Instruction) -> Request:
    """The request, as yet without shadows."""
    attributes = call_attributes(begin)

    def recorded(key: str, default: list[str]) -> list[str]:
        value = attributes.value(lexer.quote(PREFIX + key))
        return default if value is None else value.replace(",", " ").split()

    def refuse(key: str, wanted: str) -> Error:
        return _broken(f"'{PREFIX}{key}' must be {wanted}", begin)

    mode, width = ",".join(recorded("mode", ["reverse"])), ",".join(recorded("width", ["1"]))
    if mode not in ENTRY_POINTS:
        raise refuse("mode", "'reverse' or 'forward'")
    if not (width.isascii() and width.isdecimal() and len(width) < 10 and int(width)):
        raise refuse("width", "a positive number")
    flags = tuple(recorded("flags", []))
    if not set(flags) <= set(FLAGS):
        raise refuse("flags", f"among {', '.join(FLAGS)}")
    given = begin.function.module.resolve(begin.type)
    types = given.fields if isinstance(given, Struct) else ()
    primals = operands_of(begin)[: len(types[1:])]
    if types != (HANDLE, *(primal.type for primal in primals)):
        raise _broken("a begin marker must return an 'i32' handle and its arguments", begin)
    defaults = [default_activity(primal.type, mode) or "" for primal in primals]
    activities = recorded("activity", defaults)
    if len(activities) != len(primals):
        raise refuse("activity", f"one activity for each of the {len(primals)} arguments")
    for number, (activity, primal) in enumerate(zip(activities, primals, strict=True), 1):
        if not can_have(activity, primal.type, mode):
            message = f"argument {number} of this region can't be '{activity}' in {mode} mode"
            raise _broken(message, begin)
    inputs = tuple(map(Input, activities, primals))
    uses_globals = recorded("markers", []) == ["globals"]
    return Request(mode, inputs, int(width), flags, uses_globals=uses_globals)


def _signature(begin: Instruction, request: Request) -> FunctionHeader | None:
    for operand in begin.arguments[len(request.inputs) :]:
        found = symbol_at(begin.function.module, operand)
        if isinstance(found, Function) and has_role(found.name, CALLEE):
            if found.header.value_type.parameters != tuple(i.primal.type for i in request.inputs):
                raise _broken(f"the arguments of this region do not match '{found.name}'", begin)
            return found.header
    return None


def _match_operands(
    module: Module, request: Request, operands: list[Operand]
) -> tuple[Request, tuple[Value, ...]] | None:
    """Give the request its shadows, and say what is left. None if the operands do not fit."""
    inputs = []
    for activity, primal, _ in request.inputs:
        count = 1 + request.shadow_count(activity)
        group, operands = operands[:count], operands[count:]
        if len(group) != count or any(operand.type != primal.type for operand in group):
            return None
        inputs.append(Input(activity, group[0]._replace(value=primal.value), (*group[1:],)))
    if not all(holds_pointer(module, operand.type) for operand in operands):
        return None
    return request._replace(inputs=tuple(inputs)), tuple(operand.value for operand in operands)


def _yields_nothing(request: Request, operands: list[Operand]) -> bool:
    """Without a signature: whether each primal stands where it would with no result before it."""
    position = 0
    for activity, primal, _ in request.inputs:
        if position >= len(operands) or operands[position].value != primal.value:
            return False
        position += 1 + request.shadow_count(activity)
    # The body may yield the primal itself. Only a shadow makes sense of one that yields nothing.
    is_shifted = len(operands) > position and not isinstance(operands[0].type, Pointer)
    return position > len(request.inputs) and not is_shifted


def read_region(begin: Instruction, end: Instruction) -> Region:
    request = _read_begin(begin)
    signature = _signature(begin, request)
    operands = operands_of(end)[1:]
    if operands and operands[0].attributes.has("sret"):
        request = request._replace(sret=operands.pop(0))
    yields = signature.result != VOID if signature else not _yields_nothing(request, operands)
    result = operands.pop(0).value if yields and operands else None
    fit = _match_operands(begin.function.module, request, operands)
    if not fit or (yields and (not result or (signature and signature.result != result.type))):
        raise _broken(
            "the operands of this end marker do not match its region",
            end,
            Note("the region begins here", begin.location),
            "it takes the handle, the result, and each argument of begin with its shadows",
        )
    return Region(begin, end, fit[0], result, signature, fit[1])


def _begin_of(end: Instruction, begins: Container[Instruction]) -> Instruction:
    handle = origin(end.arguments[0]) if end.arguments else None
    if isinstance(handle, Instruction) and handle.opcode == "extractvalue":
        begin = handle.operands[0]
        if isinstance(begin, Instruction) and begin in begins and handle.indices == (0,):
            return begin
    raise _broken(
        "the handle of this end marker does not come from one begin marker",
        end,
        "the optimiser merges markers unless they are 'nomerge' and 'noduplicate'",
    )


def find_regions(function: Function) -> list[Region]:
    """The regions of a function, in the order of its text."""
    ends: dict[Instruction, list[Instruction]] = {begin: [] for begin in markers(function, BEGIN)}
    for end in markers(function, END):
        ends[_begin_of(end, ends)].append(end)
    regions = []
    for begin, found in ends.items():
        if not found:
            raise _broken("this region has no end marker, so it yields nothing", begin)
        if len(found) > 1:
            raise _broken(
                "this region has a second end marker",
                found[1],
                Note("the first is here", found[0].location),
                "the optimiser copies markers unless they are 'noduplicate'",
            )
        _check_marker(begin)
        _check_marker(found[0])
        regions.append(read_region(begin, found[0]))
    return regions
