"""Opaque copies, which keep from the optimiser what would cost Enzyme a derivative.

- The outcome of each test of an active value. Otherwise `x` becomes `2.0` wherever tests show that
  it is, and has no derivative there.
- An inactive float that is stored in active memory. Otherwise stores of zero become a `memset`,
  whose type Enzyme can't deduce.
- The operands and the result of a mathematical function of an active value. Otherwise it becomes
  one with the same values but another derivative at a pole or a tie: `pow(x, 0.5)` becomes `sqrt`.
- A const factor, divisor or exponent that comes from an argument. Enzyme folds a zero that it can
  see, so at a pole `0 * inf` would be 0 and not NaN. A guard that comes to hold one leaves a fence.
- The address at which an active value is stored in const memory. Otherwise the store is forwarded
  to a load, which gains a derivative that Enzyme would have dropped.

The functions that a region leads to are guarded too, in place. A copy changes no value, whereas a
clone would miss calls through pointers and lose the rules that Enzyme knows a function by.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from irlink.analysis import call_graph, callee_name, calls_any, dependents, stack_slots
from irlink.ir import Builder, Constant, Function, Instruction, Integer, Module, Value, Variable
from irlink.ir.syntax import lexer
from irlink.support.diagnostics import Error, error
from irlink.transforms.for_llvm.overloads import mangled

from .call import Request, mode_of
from .pointer_kinds import const_pointers
from .queries import is_floating, is_pure, is_replaceable, names_global, scalar, symbol_at
from .region import OPAQUE, PREFIX, is_marker, markers

_TEST_INTRINSICS = (
    "llvm.experimental.constrained.fcmp",
    "llvm.is.fpclass.",
    "llvm.scmp.",
    "llvm.ucmp.",
    "llvm.vp.fcmp.",
    "llvm.vp.icmp.",
)
# These have a derivative everywhere, so no rewrite can change it.
_SMOOTH = ("llvm.fmuladd.", "llvm.fma.", "llvm.sin.", "llvm.cos.", "llvm.exp.")
_COPYING = ("llvm.memcpy", "llvm.memmove", "memcpy", "memmove", "mempcpy", "__mem")
_ATTRIBUTES = "readnone nounwind willreturn nosync nofree speculatable"
_GIVEN = f"{OPAQUE}.given"


class _Place(NamedTuple):
    instruction: Instruction
    operand: int | None  # None for its result
    role: str = OPAQUE


def _is_test(instruction: Instruction) -> bool:
    if instruction.opcode in ("trunc", "bitcast", "extractvalue"):  # one bit, or an overflow
        return scalar(instruction.type) == Integer(1)
    return instruction.opcode in ("icmp", "fcmp") or calls_any(instruction, *_TEST_INTRINSICS)


def _carries_derivative(instruction: Instruction) -> bool:
    return instruction.opcode not in ("fptosi", "fptoui") and not _is_test(instruction)


def _may_load_active(load: Instruction) -> bool:
    """Even an integer may be the bits of a float."""
    symbol = symbol_at(load.function.module, load.pointer)
    if not isinstance(symbol, Variable):
        return not stack_slots(load.function).slot_of(load)
    return not (symbol.header.is_constant or isinstance(symbol.header.value_type, Integer))


def _is_mathematical(call: Instruction) -> bool:
    if not (call.is_call and is_floating(call.type)) or calls_any(call, PREFIX, *_SMOOTH):
        return False
    callee = call_graph(call.function.module).target(call)
    if callee is None:
        return calls_any(call, "llvm.")
    is_external = not callee.is_definition or callee.linkage == "available_externally"
    return is_external and not mode_of(callee.name)


def _factors(user: Instruction) -> tuple[int, ...]:
    if calls_any(user, "llvm.fmuladd.", "llvm.fma."):
        return 1, 2
    return (0, 1) if user.opcode in ("fmul", "fdiv") else ()


def _given_values(function: Function, active: set[Value]) -> set[Value]:
    """The inactive values that Enzyme takes for variables, and that inlining may make constant."""
    if function.attributes.has("alwaysinline"):  # Enzyme inlines it too
        return set()
    arguments = (argument for argument in function.arguments if argument not in active)
    return dependents(arguments, slots=stack_slots(function)) - active


def _places(function: Function, active: set[Value], const: set[Value]) -> Iterator[_Place]:
    def is_const(address: Value) -> bool:
        return address in const or names_global(address)

    given = _given_values(function, active)
    for user in function.instructions():
        if calls_any(user, *_COPYING) and user.arguments and is_const(user.arguments[0]):
            yield _Place(user, 1)
        elif active.isdisjoint(user.operands):
            continue
        elif user.opcode == "switch":
            yield _Place(user, 0)
        elif user.opcode == "store" and user.value in active:
            if is_const(user.pointer):
                yield _Place(user, 1)
        elif user.opcode == "store" and is_floating(user.value.type):
            yield _Place(user, 0)
        elif _is_test(user):
            yield _Place(user, None)
        elif _is_mathematical(user):
            for place, value in enumerate(user.arguments, 1):
                if is_floating(value.type):
                    yield _Place(user, place, _GIVEN if value in given else OPAQUE)
            if user.call.tail != "musttail":
                yield _Place(user, None)
        else:
            yield from (
                _Place(user, n, _GIVEN) for n in _factors(user) if user.operands[n] in given
            )


def _guard(builder: Builder, value: Value, role: str, suffix: str = "") -> Instruction:
    module, type_ = builder.function.module, value.type
    name = f"{role}.{type_}{suffix}"
    declaration = f"declare {type_} {lexer.spell('@', name)}({type_}) {_ATTRIBUTES}"
    return builder.call(
        module.function(name) or module.declare(declaration), value, name="ad.guard"
    )


def _hide(instruction: Instruction, place: int | None, role: str) -> None:
    if place is None:
        if not all(is_marker(user, OPAQUE) for user in instruction.users):
            instruction.replace_all_uses_with(_guard(Builder.after(instruction), instruction, role))
    else:
        operand = instruction.operands[place]
        # A guard for each place, or `fmax(a, b)` would stand in for `fmax(b, a)`.
        instruction.operands[place] = _guard(
            Builder.before(instruction), operand, role, f".{place}"
        )


class Guards:
    """Guards the bodies of a module's regions as they are made, and at last what they lead to."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._inputs: dict[Function, set[Value]] = {}  # the arguments that some call makes active
        self._pending: dict[Function, None] = {}
        self._const: dict[Function, set[Value]] = {}  # the pointers that some call makes const
        self._sources: dict[Function, bool] = {}  # whether it may give an active value unasked

    def _definition_called(self, call: Instruction) -> Function | None:
        callee = self._module.function(callee_name(call))
        return callee if callee and callee.is_definition else None

    def _is_source(self, instruction: Instruction) -> bool:
        """Whether the result may be active though no operand is."""
        if instruction.opcode == "load":
            return _may_load_active(instruction)
        if not (instruction.is_call and instruction.has_result):
            return instruction.opcode in ("va_arg", "atomicrmw", "cmpxchg")
        callee = self._definition_called(instruction)
        if callee is None or is_replaceable(callee):
            return not (is_pure(instruction) or _is_test(instruction))
        return self._sources.get(callee, True)

    def _active_values(self, function: Function, inputs: Iterable[Value]) -> set[Value]:
        """Every value that may have a derivative or a shadow."""
        sources = filter(self._is_source, function.instructions())
        return dependents([*inputs, *sources], _carries_derivative, stack_slots(function))

    def _survey(self, function: Function) -> None:
        """Find which helpers are sources, callees first. One in a cycle may count as a source."""
        if function in self._sources:
            return
        for group in call_graph(self._module).bottom_up(function):
            for helper in group:
                if helper.is_definition and helper not in self._sources:
                    returned = [
                        value for end in helper.instructions("ret") for value in end.operands
                    ]
                    self._sources[helper] = not self._active_values(helper, ()).isdisjoint(returned)

    def _enter(self, function: Function, inputs: Iterable[Value]) -> None:
        inputs = set(inputs)
        if function not in self._inputs or not inputs <= self._inputs[function]:
            self._inputs.setdefault(function, set()).update(inputs)
            self._pending[function] = None

    def _enter_by_address(self, values: Iterable[Value]) -> None:
        """Nothing is known of the arguments of a call through a pointer."""
        for symbol in call_graph(self._module).reachable(*filter(names_global, values)):
            if isinstance(symbol, Function) and symbol.is_definition:
                self._enter(symbol, symbol.arguments)

    def _follow(self, function: Function, inputs: Iterable[Value]) -> set[Value]:
        """Enter the functions that this one leads to, and give its active values."""
        self._survey(function)
        active, escaping = self._active_values(function, inputs), list[Value]()
        for user in function.instructions():
            if user.is_call and (callee := self._definition_called(user)):
                pairs = zip(callee.arguments, user.arguments, strict=False)
                self._enter(callee, (argument for argument, value in pairs if value in active))
                escaping += user.arguments
            else:
                escaping += user.operands
        self._enter_by_address(escaping)
        return active

    def guard_body(
        self,
        callee: Function,
        request: Request,
        inputs: Iterable[Value],
        copies: Mapping[Value, Value],
    ) -> None:
        """Guard a copy of the callee, in which the arguments in `inputs` come from `begin`."""
        const = const_pointers(callee, request)
        for function, pointers in const.items():
            self._const.setdefault(function, set()).update(pointers)
        self._enter_by_address(copies[argument] for argument in callee.arguments)
        for original, place, role in list(
            _places(callee, self._follow(callee, inputs), const[callee])
        ):
            copy = copies[original]
            assert isinstance(copy, Instruction)
            _hide(copy, place, role)

    def guard_helpers(self) -> None:
        active = {}
        while self._pending:
            helper, _ = self._pending.popitem()
            active[helper] = self._follow(helper, self._inputs[helper])
        places: list[_Place] = []
        for helper, values in active.items():
            places += _places(helper, values, self._const.get(helper, set()))
        for place in places:
            _hide(*place)


def _has_zero(value: Value) -> bool:
    if not isinstance(value, Constant):
        return False
    return (
        value.value == 0 or value.text == "zeroinitializer" or any(map(_has_zero, value.operands))
    )


def _fence(guard: Instruction, value: Value) -> Value:
    module, type_ = guard.function.module, value.type
    fence = module.declare(f"declare {type_} @llvm.arithmetic.fence.{mangled(type_)}({type_})")
    return Builder.before(guard).call(fence, value, name="ad.zero")


def remove_guards(module: Module) -> None:
    for function in module.definitions:
        for guard in markers(function, OPAQUE):
            if guard.opcode != "call" or [value.type for value in guard.arguments] != [guard.type]:
                raise Error(error(f"'{OPAQUE}' must take one value and return it", guard.location))
            (value,) = guard.arguments
            if value is guard:  # as dead code may have it
                value = Constant.poison(guard.type)
            elif is_marker(guard, _GIVEN) and _has_zero(value):
                value = _fence(guard, value)
            function.body.replace_uses(guard, str(value))
            guard.remove()
