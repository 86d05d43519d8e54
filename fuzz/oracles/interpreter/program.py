"""A module, ready to run: its globals, its constants, and calls of its functions."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import cached_property

from irlink.ir import (
    Alias,
    Constant,
    Function,
    FunctionType,
    Integer,
    Module,
    Type,
    Value,
    Variable,
)
from irlink.ir.syntax import lexer
from irlink.ir.syntax.instructions import read_constant
from irlink.ir.syntax.types import VOID

from . import memory
from .floats import FORMATS
from .library import library_function
from .operations import action_of
from .promises import Contract
from .routine import Routine, keeping
from .run import SPACING, Event, Exit, Run, Unwind
from .values import (
    ANY,
    JUNK,
    NULL,
    POISON,
    Address,
    Allocation,
    Datum,
    Undecided,
    Undefined,
    Unsupported,
    filled,
    from_bits,
    is_float,
    lane_bits,
    members,
)

_GLOBALS_START = 2**48
_DEEPEST = 40
_REPLACEABLE = ("weak", "linkonce")
_OF_THE_WORLD = ("clobber", "exit_if", "throw_if")
_BYTE = Integer(8)
_LARGEST_VARIABLE = 2**16


def _float_bits(constant: Constant) -> int:
    form, text = FORMATS[lane_bits(constant.type)], constant.text
    if isinstance(constant.value, float):
        return form.write(constant.value)
    if text.startswith("0xH"):
        return int(text[3:], 16)
    double = int(text, 16)  # a NaN of any other format is spelled as a double
    fraction = (double & 2**52 - 1) >> 52 - form.fraction_bits
    return (double >> 63) * form.sign | form.infinity | fraction


class Program:
    """`module` is as LLVM prints it. Declared functions stand for the world outside:

    | `observe...` | shows its arguments |
    | `input...` | gives another number each time |
    | `clobber` | shows the byte that its argument points to, and changes it |
    | `exit_if`, `throw_if` | end the program, or unwind, if their argument is true |

    Any other one is the C library's, or a hook that a pass added. A hook does nothing, and must
    have no result.
    In the runs that fill memory, the linker has replaced each weak definition.
    """

    def __init__(self, module: Module, is_source: bool) -> None:
        self.module, self.layout, self.is_source = module, module.layout, is_source
        self._allocations: dict[str, Allocation] = {}
        self._routines: dict[str, Routine] = {}
        self._contracts: dict[str, Contract] = {}
        self.labels: dict[int, str] = {}  # the block at each address that was taken

    def plain(self, type_: Type) -> Type:
        """Without named types."""
        return self.module.resolve(type_).map(self.plain) if self.module.types else type_

    def allocation(self, name: str) -> Allocation:
        """A global has the same address in every module."""
        if name not in self._allocations:
            start = _GLOBALS_START + zlib.crc32(lexer.encode(name)) * SPACING
            made = self._allocations[name] = Allocation(f"@{name}", start, 0, 1)
            if isinstance(variable := self.module.symbols[name], Variable):
                self._fill(made, variable)
        return self._allocations[name]

    def _fill(self, made: Allocation, variable: Variable) -> None:
        header, type_ = variable.header, self.plain(variable.header.value_type)
        made.size, made.align = (
            self.layout.size(type_),
            header.align or self.layout.alignment(type_),
        )
        made.is_constant = header.is_constant
        made.is_replaceable = variable.linkage in _REPLACEABLE
        made.is_shared = variable.linkage not in ("internal", "private")
        if made.size > _LARGEST_VARIABLE or (not header.initializer and not made.size):
            raise Unsupported(f"the variable @{variable.name}")
        if header.initializer:
            value = self.constant(Constant(type_, header.initializer, self.module))
            made.initial = memory.encode(self._scratch, type_, value, self.layout)
        made.initial += [0] * (made.size - len(made.initial))

    @cached_property
    def _scratch(self) -> Run:
        return Run(0) if self.is_source else Run.of_result(0, seed=0)

    def constant(self, value: Value) -> Datum:
        if isinstance(value, Alias):
            return self.constant(value.target)
        if isinstance(value, Variable) and value.linkage == "extern_weak":
            return NULL
        if isinstance(value, Function | Variable):
            allocation = self.allocation(value.name)
            return Address(allocation.start, allocation)
        assert isinstance(value, Constant)
        type_, text = self.plain(value.type), value.text
        if text == "none" or str(type_) == "metadata":
            return None
        if text == "poison":
            return filled(type_, lambda _: POISON)
        if text == "undef":
            return filled(type_, lambda part: ANY if self.is_source else from_bits(part, JUNK))
        if text in ("null", "zeroinitializer"):
            return filled(type_, lambda part: from_bits(part, 0))
        if (number := value.unsigned) is not None:
            return number
        if text.startswith('c"'):
            return tuple(lexer.encode(lexer.unescape(text[1:])))
        if value.opcode == "blockaddress":
            number = zlib.crc32(lexer.encode(text)) + 1
            self.labels[number] = text[:-1].rpartition(", ")[2]
            return Address(number)
        if is_float(type_) and not value.opcode:
            return _float_bits(value)
        parts = [self.constant(operand) for operand in value.operands]
        if value.opcode in ("", "splat"):
            return tuple(parts * len(members(type_) or ()) if value.opcode else parts)
        types = [self.plain(operand.type) for operand in value.operands]
        return action_of(read_constant(text), types, type_, self.layout)(self._scratch, *parts)

    def function_at(self, address: Datum) -> Function:
        allocation = address.allocation if type(address) is Address else None
        function = allocation and self.module.function(allocation.name[1:])
        if not function or address.offset:
            raise Undefined("it calls what is no function")
        return function

    def _contract(self, function: Function) -> Contract:
        if function.name not in self._contracts:
            header = function.header
            self._contracts[function.name] = Contract(
                function.attributes,
                [(self.plain(each.type), each.attributes) for each in header.parameters],
                (self.plain(header.result), header.result_attributes),
            )
        return self._contracts[function.name]

    def call(self, run: Run, function: Function, values: Sequence[Datum]) -> Datum:
        if len(run.callers) > _DEEPEST:
            raise Undecided("deep recursion")
        if function.name in run.callers and function.attributes.has("norecurse"):
            raise Undefined("a function that is 'norecurse' recurses")
        body: Callable[[Run, Function, Sequence[Datum]], Datum]
        if function.is_definition:
            body = self._inside
        elif function.name.startswith("observe") or function.name in _OF_THE_WORLD:
            body = self._outside
        else:
            body = self._added
        is_input = not function.is_definition and function.name.startswith("input")
        if is_input or (run.callers and run.is_filled and function.linkage in _REPLACEABLE):
            body = self._unknown
        return keeping(
            self._contract(function), run, values, lambda given: body(run, function, given)
        )

    def _inside(self, run: Run, function: Function, arguments: Sequence[Datum]) -> Datum:
        if function.name not in self._routines:
            self._routines[function.name] = Routine(self, function)
        return self._routines[function.name].execute(run, arguments)

    def _unknown(self, run: Run, function: Function, _: Sequence[Datum]) -> Datum:
        for scope in run.scopes:
            scope.check_effect("inaccessiblemem", "writes")
        run.events.append(Event(f"call @{function.name}", is_call=True))
        calls, result = sum(event.is_call for event in run.events), function.header.result
        if result == VOID:
            return None
        return filled(self.plain(result), lambda part: from_bits(part, calls))

    def _added(self, run: Run, function: Function, arguments: Sequence[Datum]) -> Datum:
        signature = function.header.value_type
        assert isinstance(signature, FunctionType)
        if action := library_function(function.name, signature):
            return action(run, *arguments)
        if function.attributes.has("noreturn"):
            raise Undefined(f"it ends in a call of @{function.name}")
        if signature.result != VOID:
            raise Unsupported(f"{Unsupported.CALL}@{function.name}")
        return None

    def _outside(self, run: Run, function: Function, arguments: Sequence[Datum]) -> None:
        name = function.name
        for scope in run.scopes:
            scope.check_effect("inaccessiblemem", "writes")
        types = tuple(self.plain(parameter.type) for parameter in function.header.parameters)
        if name.startswith("observe"):
            run.events.append(Event(f"call @{name}", types, tuple(arguments), is_call=True))
            return
        if len(arguments) != 1:
            raise Undecided(f"a call of @{name}")
        if name == "clobber":
            byte = memory.plain_byte(run.read(arguments[0], 1)[0])
            run.events.append(Event("call @clobber, which reads ", (_BYTE,), (byte,), is_call=True))
            run.write(arguments[0], [byte + 1 & 0xFF if type(byte) is int else byte])
            return
        run.events.append(Event(f"call @{name}", types, tuple(arguments), is_call=True))
        if arguments[0] if type(arguments[0]) is int else run.decide(arguments[0], 2):
            raise Exit if name == "exit_if" else Unwind
