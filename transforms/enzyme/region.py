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
from collections.abc import Container
from typing import NamedTuple

from irlink.analysis import def_use
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes, string_attribute
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import global_named
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.operations import standard
from irlink.ir.syntax.types import VOID, Integer, Pointer, Struct, Type
from irlink.support.diagnostics import Error, Note, error

from . import call as enzyme_call
from .call import Argument, Request

PREFIX = "irlink.ad."
BEGIN, END, CALLEE, OPAQUE = (PREFIX + role for role in ("begin", "end", "callee", "opaque"))
HANDLE = Integer(32)
# No `memory(...)`: Enzyme reads and writes shadows that only a loaded pointer may lead to.
_MARKER_ATTRIBUTES = Attributes(("noduplicate", "nomerge", "nounwind", "willreturn"))


def _record(request: Request, callee: str) -> list[str]:
    fields = {
        "mode": request.mode,
        "activity": ",".join(argument.activity for argument in request.arguments),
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
        source = [each.value for each in self._module.directives("source_filename")]
        self._tag = zlib.crc32(lexer.encode(f"{source} {caller.name} {signature} {request}"))
        while f"{BEGIN}.{self._tag}" in self._module.symbols:
            self._tag += 1

    def _declare(self, role: str, header: FunctionHeader) -> Function:
        attributes = self._module.group(header.attributes)
        header = header._replace(name=f"{role}.{self._tag}", attributes=attributes)
        return self._module.add_function(str(header))

    def _call(self, role: str, result: Type, operands: list[Parameter], *record: str) -> Call:
        parameters = tuple(operand._replace(value="") for operand in operands)
        attributes = _MARKER_ATTRIBUTES.adding(*record)
        marker = self._declare(role, FunctionHeader("", result, parameters, attributes=attributes))
        return Call(marker.reference, result, tuple(operands))

    def begin(self) -> Call:
        request = self._request
        primals = [argument.primal for argument in request.arguments]
        # The optimiser would otherwise sink what computes these into the region.
        pinned = [shadow for argument in request.arguments for shadow in argument.shadows]
        pinned += [request.sret] if request.sret else []
        operands = [Parameter(each.type, value=each.value) for each in (*primals, *pinned)]
        operands.append(enzyme_call.address_of(self._declare(CALLEE, self._signature)))
        result = Struct((HANDLE, *(primal.type for primal in primals)))
        return self._call(BEGIN, result, operands, *_record(request, self._signature.name))

    def end(
        self, type_: Type, handle: str, result: Parameter | None, written: list[Parameter]
    ) -> Call:
        operands = [Parameter(HANDLE, value=handle), *filter(None, (self._request.sret, result))]
        for _, primal, shadows in self._request.arguments:
            operands += [primal, *shadows]
        return self._call(END, type_, operands + written)


class Region(NamedTuple):
    begin: Instruction
    end: Instruction
    request: Request
    result: Parameter | None  # what the body yields
    signature: FunctionHeader | None  # its groups are not expanded
    listed: tuple[Parameter, ...]  # the extra operands of `end`

    def broken(self, message: str, place: Instruction, *notes: str) -> Error:
        start = [Note("the region begins here", self.begin.location)] * (place is not self.begin)
        return Error(error(message, place.location, *start, *notes))


def _broken(message: str, place: Instruction, *notes: str | Note) -> Error:
    return Error(error(message, place.location, *notes))


def has_role(name: str | None, role: str) -> bool:
    return f"{name}.".startswith(f"{role}.")


def markers(function: Function, *roles: str) -> list[Instruction]:
    names = [name for name in function.references if any(has_role(name, r) for r in roles)]
    return list(function.calls(*names)) if names else []


def _check_marker(marker: Instruction) -> None:
    attributes = def_use.call_attributes(marker)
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
    attributes, call = def_use.call_attributes(begin), begin.call

    def recorded(key: str, default: list[str]) -> list[str]:
        value = attributes.value(lexer.quote(PREFIX + key))
        return default if value is None else value.replace(",", " ").split()

    def refuse(key: str, wanted: str) -> Error:
        return _broken(f"'{PREFIX}{key}' must be {wanted}", begin)

    mode, width = ",".join(recorded("mode", ["reverse"])), ",".join(recorded("width", ["1"]))
    if mode not in enzyme_call.ENTRY_POINTS:
        raise refuse("mode", "'reverse' or 'forward'")
    if not (width.isascii() and width.isdecimal() and len(width) < 10 and int(width)):
        raise refuse("width", "a positive number")
    flags = tuple(recorded("flags", []))
    if not set(flags) <= set(enzyme_call.FLAGS):
        raise refuse("flags", f"among {', '.join(enzyme_call.FLAGS)}")
    given = begin.function.module.resolve(call.function_type.result)
    types = given.fields if isinstance(given, Struct) else ()
    primals = call.arguments[: len(types[1:])]
    if types != (HANDLE, *(primal.type for primal in primals)):
        raise _broken("a begin marker must return an 'i32' handle and its arguments", begin)
    defaults = [enzyme_call.default_activity(primal.type, mode) or "" for primal in primals]
    activities = recorded("activity", defaults)
    if len(activities) != len(primals):
        raise refuse("activity", f"one activity for each of the {len(primals)} arguments")
    for number, (activity, primal) in enumerate(zip(activities, primals, strict=True), 1):
        if not enzyme_call.can_have(activity, primal.type, mode):
            message = f"argument {number} of this region can't be '{activity}' in {mode} mode"
            raise _broken(message, begin)
    arguments = tuple(map(Argument, activities, primals))
    uses_globals = recorded("markers", []) == ["globals"]
    return Request(mode, arguments, int(width), flags, uses_globals=uses_globals)


def _signature(begin: Instruction, request: Request) -> FunctionHeader | None:
    for operand in begin.call.arguments[len(request.arguments) :]:
        name = global_named(operand.value)
        if has_role(name, CALLEE) and (found := begin.function.module.function(name)):
            if found.header.value_type.parameters != tuple(a[1].type for a in request.arguments):
                raise _broken(f"the arguments of this region do not match '{name}'", begin)
            return found.header
    return None


def _match_operands(
    module: Module, request: Request, operands: list[Parameter]
) -> tuple[Request, tuple[Parameter, ...]] | None:
    """Give the request its shadows, and say what is left. None if the operands do not fit."""
    arguments = []
    for activity, primal, _ in request.arguments:
        count = 1 + request.shadow_count(activity)
        group, operands = operands[:count], operands[count:]
        if len(group) != count or any(each.type != primal.type for each in group):
            return None
        arguments.append(Argument(activity, group[0]._replace(value=primal.value), (*group[1:],)))
    if not all(def_use.holds_pointer(module, each.type) for each in operands):
        return None
    return request._replace(arguments=tuple(arguments)), tuple(operands)


def _yields_nothing(request: Request, operands: list[Parameter]) -> bool:
    """Without a signature: whether each primal stands where it would with no result before it."""
    position = 0
    for activity, primal, _ in request.arguments:
        if [standard(each.value) for each in operands[position:][:1]] != [standard(primal.value)]:
            return False
        position += 1 + request.shadow_count(activity)
    # The body may yield the primal itself. Only a shadow makes sense of one that yields nothing.
    is_shifted = len(operands) > position and not isinstance(operands[0].type, Pointer)
    return position > len(request.arguments) and not is_shifted


def _read_region(begin: Instruction, end: Instruction) -> Region:
    request = _read_begin(begin)
    signature = _signature(begin, request)
    operands = [
        each._replace(attributes=each.attributes.only(("sret", "byval", "align")))
        for each in end.call.arguments[1:]
    ]
    if operands and operands[0].attributes.has("sret"):
        request = request._replace(sret=operands.pop(0))
    yields = signature.result != VOID if signature else not _yields_nothing(request, operands)
    result = None
    if yields and operands:
        result = operands.pop(0)._replace(attributes=NO_ATTRIBUTES)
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
    defined = def_use.definitions(end.function.instructions())
    handle = next(iter(end.call.arguments), None)
    value = enzyme_call.Operands(end.function).origin(handle.value) if handle else ""
    source = defined.get(value)
    if source and source.opcode == "extractvalue":
        extraction = def_use.operation(source)
        begin = defined.get(extraction.operands[0].value)
        if begin and begin in begins and extraction.indices == (0,):
            return begin
    raise _broken(
        "the handle of this end marker does not come from one begin marker",
        end,
        "the optimiser merges markers unless they are 'nomerge' and 'noduplicate'",
    )


def find_regions(function: Function) -> list[Region]:
    """The regions of a function whose values all have names, in the order of its text."""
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
        regions.append(_read_region(begin, found[0]))
    return regions
