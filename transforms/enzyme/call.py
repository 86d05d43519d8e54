"""Reads and writes the calls by which a program asks Enzyme for a derivative."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from functools import cached_property
from typing import NamedTuple

from irlink.analysis import def_use
from irlink.ir.entities import Alias, Function, Variable
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import global_named
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.operations import CAST_OPCODES, Operation, standard
from irlink.ir.syntax.types import PRIMITIVES, Integer, Pointer, Type
from irlink.support.demangle import describe

ENTRY_POINTS = {"reverse": "__enzyme_autodiff", "forward": "__enzyme_fwddiff"}
ACTIVITIES = ("const", "out", "dup", "dupnoneed")
# The markers that take no operand.
FLAGS = (
    *("strong_zero", "primal_return", "const_return", "active_return", "dup_return"),
    *("runtime_activity", "noret", "nofree"),
)
_PREFIX = "enzyme_"
_METADATA = PRIMITIVES["metadata"]


class Unsupported(Exception):
    """Why a call must stay as it is."""


class Argument(NamedTuple):
    activity: str
    primal: Parameter
    shadows: tuple[Parameter, ...] = ()


class Request(NamedTuple):
    """All that a call says, but for the function."""

    mode: str
    arguments: tuple[Argument, ...] = ()
    width: int = 1
    flags: tuple[str, ...] = ()
    sret: Parameter | None = None
    # Whether markers are globals. Bitcode can't hold the other spelling, a metadata string.
    uses_globals: bool = False

    def shadow_count(self, activity: str) -> int:
        return self.width if activity.startswith("dup") else 0


def mode_of(name: str | None) -> str | None:
    """The mode that a call of a function with this name asks for."""
    return next((mode for mode, entry in ENTRY_POINTS.items() if entry in (name or "")), None)


def default_activity(type_: Type, mode: str) -> str | None:
    if def_use.is_floating(type_):
        return "out" if mode == "reverse" else "dup"
    if isinstance(def_use.scalar(type_), Integer):
        return "const"
    return "dup" if isinstance(type_, Pointer) else None


def can_have(activity: str, type_: Type, mode: str) -> bool:
    is_number = not isinstance(def_use.scalar(type_), (Integer, Pointer))
    return activity in ACTIVITIES and (activity != "out" or (is_number and mode == "reverse"))


class Operands:
    """Works out what a caller's operands stand for, also where -O0 keeps them in variables."""

    def __init__(self, caller: Function) -> None:
        self._caller, self._module = caller, caller.module
        self._definitions = def_use.definitions(caller.instructions())

    @cached_property
    def _writes(self) -> dict[str, list[str | None]]:
        """What is stored at each address, with None for any other use that might change it."""
        found = defaultdict[str, list[str | None]](list)
        for each in self._caller.instructions():
            used = def_use.used_by([each])
            if each.opcode == "store":
                stored, address = def_use.operation(each).operands
                found[address.value].append(stored.value)
                used = [stored.value]
            if each.opcode != "load" and not def_use.calls_any(each, "llvm.lifetime."):
                for value in used:
                    found[value].append(None)
        return found

    def _loaded(self, load: Operation) -> str | None:
        address = load.operands[0].value
        variable = self._definitions.get(address)
        if variable and variable.opcode == "alloca":
            is_whole = def_use.operation(variable).type == load.type
            writes = self._writes[address]
            return writes[0] if is_whole and len(writes) == 1 else None
        symbol = self._module.symbols.get(global_named(address) or "")
        if not isinstance(symbol, Variable):
            return None
        if symbol.name.startswith(_PREFIX):
            return symbol.reference
        is_fixed = symbol.header.is_constant and not is_replaceable(symbol)
        is_whole = symbol.header.value_type == load.type
        return symbol.header.initializer if is_fixed and is_whole else None

    def _sources(self, value: str) -> list[str]:
        instruction = self._definitions.get(value)
        if instruction is None or instruction.opcode not in ("load", "phi", *CAST_OPCODES):
            return []
        operation = def_use.operation(instruction)
        if operation.opcode == "load":
            return list(filter(None, [self._loaded(operation)]))
        return [operand.value for operand in operation.operands]

    def origin(self, value: str) -> str:
        """Where the value comes from on every path. A load of a marker counts as the marker."""
        origins, seen, pending = set(), set(), [value]
        while pending:
            if (each := standard(pending.pop())) not in seen:
                seen.add(each)
                sources = self._sources(each)
                pending += sources
                origins.update([] if sources else [each])
        return origins.pop() if len(origins) == 1 else value

    def marker(self, value: str) -> str | None:
        """`dup` for each spelling of `enzyme_dup`; None for an ordinary operand."""
        if value.startswith('!"'):
            name = lexer.unescape(value)
        else:
            name = global_named(self.origin(value)) or ""
            name = name if isinstance(self._module.symbols.get(name), Variable) else ""
        return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else None

    def function(self, value: str) -> Function:
        symbol = self._module.symbols.get(global_named(self.origin(value)) or "")
        if isinstance(symbol, Alias) and not is_replaceable(symbol):
            is_alias = symbol.header.keyword == "alias"
            symbol = self._module.function(global_named(symbol.header.target)) if is_alias else None
        if not isinstance(symbol, Function):
            raise Unsupported("the function to differentiate is not known here")
        if not symbol.is_definition:
            raise Unsupported(f"{describe(symbol.name)} is only declared")
        return symbol


def is_replaceable(symbol: Function | Variable | Alias) -> bool:
    return symbol.linkage in ("weak", "linkonce")


def _take_options(
    mode: str, given: tuple[Parameter, ...], operands: Operands
) -> tuple[Request, deque[Parameter | str]]:
    """The width and the flags, which may stand anywhere; and the other markers and values."""
    request, rest, pending = Request(mode), deque[Parameter | str](), iter(given)
    widths = []
    for operand in pending:
        marker = operands.marker(operand.value)
        if marker is not None and operand.type != _METADATA:
            request = request._replace(uses_globals=True)
        if marker == "width":
            widths.append(operands.origin(next(pending, operand).value))
        elif marker in FLAGS:
            request = request._replace(flags=(*request.flags, marker))
        elif marker is None or marker in ACTIVITIES:
            rest.append(marker or operand)
        else:
            raise Unsupported(f"the marker '{_PREFIX}{marker}' is not supported")
    if widths and not (len(widths) == 1 and widths[0].isdecimal() and int(widths[0])):
        raise Unsupported("'enzyme_width' must come once, before a positive constant")
    return request._replace(width=int(widths[0]) if widths else 1), rest


def read_call(instruction: Instruction) -> tuple[Function, Request]:
    """The function to differentiate and how. The operands keep the types that the call gave."""
    call, operands = instruction.call, Operands(instruction.function)
    mode, given, sret = mode_of(call.callee_name), call.arguments, None
    assert mode
    if given and given[0].attributes.has("sret"):
        sret, given = given[0], given[1:]
    if not given:
        raise Unsupported("it names no function to differentiate")
    callee = operands.function(given[0].value)
    if any(parameter.attributes.has("sret") for parameter in callee.header.parameters):
        raise Unsupported(f"{describe(callee.name)} returns its result through 'sret'")
    request, rest = _take_options(mode, given[1:], operands)

    def take() -> Parameter:
        if not rest or isinstance(operand := rest.popleft(), str):
            raise Unsupported(f"it has too few arguments for {describe(callee.name)}")
        return Parameter(operand.type, operand.attributes.only(("byval", "align")), operand.value)

    arguments = []
    for number, parameter in enumerate(callee.header.parameters, 1):
        is_marked = rest and isinstance(rest[0], str)
        activity = str(rest.popleft()) if is_marked else default_activity(parameter.type, mode)
        if activity is None:
            raise Unsupported(f"argument {number}, of type '{parameter.type}', needs a marker")
        if not can_have(activity, parameter.type, mode):
            raise Unsupported(f"argument {number} can't be '{_PREFIX}{activity}' in {mode} mode")
        primal = take()
        shadows = tuple(take() for _ in range(request.shadow_count(activity)))
        arguments.append(Argument(activity, primal, shadows))
    if rest:
        raise Unsupported(f"it has too many arguments for {describe(callee.name)}")
    return callee, request._replace(arguments=tuple(arguments), sret=sret)


def _marker(module: Module, name: str, request: Request) -> Parameter:
    if not request.uses_globals:
        return Parameter(_METADATA, value="!" + lexer.quote(_PREFIX + name))
    return address_of(module.declare(f"@{_PREFIX}{name} = external global i32"))


def address_of(symbol: Function | Variable | Alias) -> Parameter:
    header = symbol.header
    pointer = symbol.module.pointer_to(header.value_type, header.address_space or 0)
    return Parameter(pointer, value=symbol.reference)


def _entry_point(module: Module, mode: str, result: Type, fixed: list[Parameter]) -> Function:
    """A variadic declaration. Enzyme takes any name that contains its own."""
    parameters = tuple(Parameter(p.type, p.attributes.only(("sret",))) for p in fixed)
    wanted = FunctionHeader("", result, parameters, variadic=True)
    for number in itertools.count():
        name = ENTRY_POINTS[mode] + (f".{number}" if number else "")
        found = module.symbols.get(name) or module.declare(str(wanted._replace(name=name)))
        if isinstance(found, Function) and not found.is_definition:
            header = found.header
            srets = [parameter.attributes.only(("sret",)) for parameter in header.parameters]
            if header.value_type == wanted.value_type and srets == [p[1] for p in parameters]:
                break
    assert isinstance(found, Function)
    return found


def write_call(function: Function, request: Request, result: Type) -> Call:
    """The call that differentiates `function`. It marks every argument."""
    module, address = function.module, address_of(function)
    if module.typed_pointers:
        address = Parameter(
            module.pointer_to(Integer(8)), value=f"bitcast ({address} to {Pointer(0, Integer(8))})"
        )
    operands = [request.sret, address] if request.sret else [address]
    entry = _entry_point(module, request.mode, result, operands)
    if request.width > 1:
        width = Parameter(Integer(32), value=str(request.width))
        operands += [_marker(module, "width", request), width]
    operands += [_marker(module, flag, request) for flag in request.flags]
    for activity, primal, shadows in request.arguments:
        operands += [_marker(module, activity, request), primal, *shadows]
    return Call(entry.reference, entry.header.value_type, tuple(operands))
