"""Reads and writes the calls by which a program asks Enzyme for a derivative."""

from __future__ import annotations

import itertools
from collections import deque
from typing import NamedTuple

from irlink.analysis import call_graph, callee_name, stack_slots
from irlink.analysis.graphs import closure
from irlink.ir import (
    Alias,
    Constant,
    Function,
    Instruction,
    Integer,
    Module,
    Pointer,
    Type,
    Value,
    Variable,
)
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.instructions import CAST_OPCODES, METADATA
from irlink.support.demangle import describe

from .queries import is_floating, is_replaceable, scalar, symbol_at

ENTRY_POINTS = {"reverse": "__enzyme_autodiff", "forward": "__enzyme_fwddiff"}
ACTIVITIES = ("const", "out", "dup", "dupnoneed")
# The markers that take no operand.
FLAGS = (
    *("strong_zero", "primal_return", "const_return", "active_return", "dup_return"),
    *("runtime_activity", "noret", "nofree"),
)
_PREFIX = "enzyme_"


class Unsupported(Exception):
    """Why a call must stay as it is."""


class Operand(NamedTuple):
    """A value as a call passes it."""

    value: Value
    attributes: Attributes = NO_ATTRIBUTES

    @property
    def type(self) -> Type:
        return self.value.type

    def spelled(self) -> Parameter:
        return Parameter(self.type, self.attributes, str(self.value))


class Input(NamedTuple):
    """An argument of the function to differentiate."""

    activity: str
    primal: Operand
    shadows: tuple[Operand, ...] = ()


class Request(NamedTuple):
    """All that a call says, but for the function."""

    mode: str
    inputs: tuple[Input, ...] = ()
    width: int = 1
    flags: tuple[str, ...] = ()
    sret: Operand | None = None
    # Whether markers are globals. Bitcode can't hold the other spelling, a metadata string.
    uses_globals: bool = False

    def shadow_count(self, activity: str) -> int:
        return self.width if activity.startswith("dup") else 0


def mode_of(name: str | None) -> str | None:
    """The mode that a call of a function with this name asks for."""
    return next((mode for mode, entry in ENTRY_POINTS.items() if entry in (name or "")), None)


def default_activity(type_: Type, mode: str) -> str | None:
    if is_floating(type_):
        return "out" if mode == "reverse" else "dup"
    if isinstance(scalar(type_), Integer):
        return "const"
    return "dup" if isinstance(type_, Pointer) else None


def can_have(activity: str, type_: Type, mode: str) -> bool:
    is_number = not isinstance(scalar(type_), (Integer, Pointer))
    return activity in ACTIVITIES and (activity != "out" or (is_number and mode == "reverse"))


def operands_of(call: Instruction) -> list[Operand]:
    """A call's arguments, with the attributes that matter to Enzyme."""
    return [
        Operand(value, spelled.attributes.only(("sret", "byval", "align")))
        for value, spelled in zip(call.arguments, call.call.arguments, strict=True)
    ]


def replace_call(instruction: Instruction, call: Call) -> None:
    """Make it another call of the same type. Of its metadata only the location stays."""
    location = instruction.attachment("!dbg")
    metadata = f", !dbg {location}" if location else ""
    instruction.call = call._replace(result=instruction.result, metadata=metadata)


def _loaded(load: Instruction) -> list[Value]:
    slots = stack_slots(load.function)
    if slots.slot_of(load):
        return slots.values(load)
    symbol = symbol_at(load.function.module, load.pointer)
    if not isinstance(symbol, Variable):
        return []
    if symbol.name.startswith(_PREFIX):
        return [symbol]
    is_fixed = symbol.header.is_constant and not is_replaceable(symbol)
    contents = symbol.initializer if is_fixed else None
    return [contents] if contents and contents.type == load.type else []


def _sources(value: Value) -> list[Value]:
    if isinstance(value, (Instruction, Constant)) and value.opcode in ("phi", *CAST_OPCODES):
        return value.operands[::2]
    return _loaded(value) if isinstance(value, Instruction) and value.opcode == "load" else []


def origin(value: Value) -> Value:
    """Where the value comes from on every path, also where -O0 keeps it in a variable.

    A load of a marker counts as the marker.
    """
    origins = [source for source in closure([value], _sources) if not _sources(source)]
    return origins[0] if len(origins) == 1 else value


def marker_of(value: Value) -> str | None:
    """`dup` for each spelling of `enzyme_dup`; None for an ordinary operand."""
    source, name = origin(value), ""
    if isinstance(source, Variable):
        name = source.name
    elif isinstance(source, Constant) and source.text.startswith('!"'):
        name = lexer.unescape(source.text)
    return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else None


def _function_at(module: Module, address: Value) -> Function:
    source = origin(address)
    while isinstance(source, Alias) and not is_replaceable(source):
        if call_graph(module).function_behind(source) is None:  # an ifunc, or a cycle
            break
        source = symbol_at(module, source.target) or address
    if not isinstance(source, Function):
        raise Unsupported("the function to differentiate is not known here")
    if not source.is_definition:
        raise Unsupported(f"{describe(source.name)} is only declared")
    return source


def _take_options(mode: str, given: list[Operand]) -> tuple[Request, deque[Operand | str]]:
    """The width and the flags, which may stand anywhere; and the other markers and values."""
    request, rest, pending = Request(mode), deque[Operand | str](), iter(given)
    widths = []
    for operand in pending:
        marker = marker_of(operand.value)
        if marker is not None and operand.type != METADATA:
            request = request._replace(uses_globals=True)
        if marker == "width":
            width = origin(next(pending, operand).value)
            widths.append(width.value if isinstance(width, Constant) else None)
        elif marker in FLAGS:
            request = request._replace(flags=(*request.flags, marker))
        elif marker is None or marker in ACTIVITIES:
            rest.append(marker or operand)
        else:
            raise Unsupported(f"the marker '{_PREFIX}{marker}' is not supported")
    match widths or [1]:
        case [int(count)] if count > 0:
            return request._replace(width=count), rest
    raise Unsupported("'enzyme_width' must come once, before a positive constant")


def read_call(call: Instruction) -> tuple[Function, Request]:
    """The function to differentiate and how. The operands keep the types that the call gave."""
    mode, given = mode_of(callee_name(call)), operands_of(call)
    assert mode
    sret = given.pop(0) if given and given[0].attributes.has("sret") else None
    if not given:
        raise Unsupported("it names no function to differentiate")
    callee = _function_at(call.function.module, given[0].value)
    if any(argument.attributes.has("sret") for argument in callee.arguments):
        raise Unsupported(f"{describe(callee.name)} returns its result through 'sret'")
    request, rest = _take_options(mode, given[1:])

    def take() -> Operand:
        if not rest or isinstance(operand := rest.popleft(), str):
            raise Unsupported(f"it has too few arguments for {describe(callee.name)}")
        return operand

    inputs = []
    for number, argument in enumerate(callee.arguments, 1):
        is_marked = rest and isinstance(rest[0], str)
        activity = str(rest.popleft()) if is_marked else default_activity(argument.type, mode)
        if activity is None:
            raise Unsupported(f"argument {number}, of type '{argument.type}', needs a marker")
        if not can_have(activity, argument.type, mode):
            raise Unsupported(f"argument {number} can't be '{_PREFIX}{activity}' in {mode} mode")
        primal = take()
        shadows = tuple(take() for _ in range(request.shadow_count(activity)))
        inputs.append(Input(activity, primal, shadows))
    if rest:
        raise Unsupported(f"it has too many arguments for {describe(callee.name)}")
    return callee, request._replace(inputs=tuple(inputs), sret=sret)


def _marker(module: Module, name: str, request: Request) -> Operand:
    if not request.uses_globals:
        return Operand(Constant(METADATA, "!" + lexer.quote(_PREFIX + name)))
    present = module.symbols.get(_PREFIX + name)
    return Operand(present or module.declare(f"@{_PREFIX}{name} = external global i32"))


def _entry_point(module: Module, mode: str, result: Type, fixed: list[Operand]) -> Function:
    """A variadic declaration. Enzyme takes any name that contains its own."""

    def shape(header: FunctionHeader) -> tuple[Type, list[Attributes]]:
        return header.value_type, [p.attributes.only(("sret",)) for p in header.parameters]

    parameters = tuple(Parameter(given.type, given.attributes.only(("sret",))) for given in fixed)
    wanted, name = FunctionHeader("", result, parameters, variadic=True), ENTRY_POINTS[mode]
    numbers = itertools.count(1)
    while found := module.symbols.get(name):
        if (
            isinstance(found, Function)
            and shape(found.header) == shape(wanted)
            and not found.blocks
        ):
            return found
        name = f"{ENTRY_POINTS[mode]}.{next(numbers)}"
    return module.add_function(str(wanted._replace(name=name)))


def write_call(function: Function, request: Request, result: Type) -> Call:
    """The call that differentiates `function`. It marks every argument."""
    module, address = function.module, Operand(function)
    if module.typed_pointers:
        untyped = module.pointer_to(Integer(8))
        address = Operand(Constant(untyped, f"bitcast ({function.type} {function} to {untyped})"))
    operands = [request.sret, address] if request.sret else [address]
    entry = _entry_point(module, request.mode, result, operands)
    if request.width > 1:
        operands += [_marker(module, "width", request), Operand(Constant.integer(request.width))]
    operands += [_marker(module, flag, request) for flag in request.flags]
    for activity, primal, shadows in request.inputs:
        operands += [_marker(module, activity, request), primal, *shadows]
    return Call(str(entry), entry.header.value_type, tuple(map(Operand.spelled, operands)))
