"""Opaque copies, which keep from the optimiser what would cost Enzyme a derivative.

- The outcome of each test of an active value. Otherwise `x` becomes `2.0` wherever tests show that
  it is, and has no derivative there.
- An inactive float that is stored in active memory. Otherwise stores of zero become a `memset`,
  whose type Enzyme can't deduce.
- The operands and the result of a mathematical function of an active value. Otherwise it becomes
  one with the same values but another derivative at a pole or a tie: `pow(x, 0.5)` becomes `sqrt`.
- The address at which an active value is stored in const memory. Otherwise the store is forwarded
  to a load, which gains a derivative that Enzyme would have dropped.

The functions that a region leads to are guarded too, in place. A copy changes no value, whereas a
clone would miss calls through pointers and lose the rules that Enzyme knows a function by.
"""

from __future__ import annotations

from irlink.analysis import call_graph, def_use
from irlink.ir import old_control_flow as control_flow
from irlink.ir import values
from irlink.ir.entities import Function, Variable
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Cursor, global_named, split_commas
from irlink.ir.syntax.operations import standard
from irlink.ir.syntax.types import Integer, Type
from irlink.support.diagnostics import Error, error
from irlink.transforms.enzyme import old_flow as stack_slots
from irlink.transforms.enzyme.old_flow import Flow

from . import call as enzyme_call
from . import region
from .obstacles import with_block_addresses
from .region import OPAQUE

_TEST_INTRINSICS = (
    *("llvm.is.fpclass.", "llvm.scmp.", "llvm.ucmp."),
    *("llvm.experimental.constrained.fcmp", "llvm.vp.fcmp.", "llvm.vp.icmp."),
)
# These have a derivative everywhere, so no rewrite can change it.
_SMOOTH = tuple(f"llvm.{name}." for name in ("fmuladd", "fma", "sin", "cos", "exp"))
_COPYING = ("llvm.memcpy", "llvm.memmove", "memcpy", "memmove", "mempcpy", "__mem")
_ATTRIBUTES = "readnone nounwind willreturn nosync nofree speculatable"


def _is_test(each: Instruction) -> bool:
    if each.opcode in ("trunc", "bitcast", "extractvalue"):  # one bit of a number, or an overflow
        return def_use.scalar(def_use.result_type(each)) == Integer(1)
    return each.opcode in ("icmp", "fcmp") or def_use.calls_any(each, *_TEST_INTRINSICS)


def _carries_derivative(each: Instruction) -> bool:
    return each.opcode not in ("fptosi", "fptoui") and not _is_test(each)


def _may_load_active(load: Instruction) -> bool:
    """Even an integer may be the bits of a float."""
    address = def_use.operation(load).operands[0].value
    symbol = load.function.module.symbols.get(global_named(address) or "")
    if not isinstance(symbol, Variable):
        return True
    return not (symbol.header.is_constant or isinstance(symbol.header.value_type, Integer))


def _name_results(helper: Function) -> None:
    """The analysis can't follow a result that has neither a name nor a number."""
    is_needed = any(not each.result and values.has_result(each) for each in helper.instructions())
    if is_needed and helper.name not in with_block_addresses(helper.module):
        control_flow.prepare_for_edits(helper)


def _is_mathematical(each: Instruction) -> bool:
    if not each.is_call or def_use.calls_any(each, region.PREFIX, *_SMOOTH):
        return False
    callee = each.function.module.function(each.call.callee_name)
    if callee is None or enzyme_call.mode_of(callee.name):
        return False
    is_external = not callee.is_definition or callee.linkage == "available_externally"
    return is_external and def_use.is_floating(each.call.function_type.result)


def _copy(module: Module, type_: Type, value: str, suffix: str = "") -> str:
    name = lexer.spell("@", f"{OPAQUE}.{type_}{suffix}")
    module.declare(f"declare {type_} {name}({type_}) {_ATTRIBUTES}")
    return f"call {type_} {name}({type_} {value})"


def _hide(function: Function, active: set[str], const: set[str], taken: set[str]) -> None:
    module = function.module
    copies = region.markers(function, OPAQUE)
    hidden = {*def_use.used_by(copies), *map(def_use.name, copies)}

    def hide_first_operand(each: Instruction) -> None:
        cursor = Cursor(each.text, len(each.opcode))
        while cursor.accept_any(("atomic", "volatile")):
            pass
        type_, start, value = cursor.type(), cursor.start, cursor.value()
        if standard(value) not in hidden:
            copy = values.fresh_local(taken, "ad.hidden")
            each.insert_before(f"{copy} = {_copy(module, type_, value)}")
            each.text = each.text[:start] + copy + each.text[cursor.consumed :]

    def is_const(address: str) -> bool:
        return standard(address) in const or bool(lexer.referenced_names(address))

    def hide_argument(each: Instruction, index: int) -> None:
        arguments, copy = list(each.call.arguments), values.fresh_local(taken, "ad.hidden")
        type_, _, value = arguments[index]
        # A guard for each place, or `fmax(a, b)` would stand in for `fmax(b, a)`.
        each.insert_before(f"{copy} = {_copy(module, type_, value, f'.{index}')}")
        arguments[index] = arguments[index]._replace(value=copy)
        each.call = each.call._replace(arguments=tuple(arguments))

    def hide_result(each: Instruction) -> None:
        # The copy takes over the result's name, so that uses and numbering stay as they are.
        result, outcome = each.result, values.fresh_local(taken, "ad.test")
        each.insert_after(f"{result} = {_copy(module, def_use.result_type(each), outcome)}")
        each.text = outcome + each.text[len(result) :]

    for each in function.instructions():
        if def_use.calls_any(each, *_COPYING) and is_const(each.call.arguments[0].value):
            hide_argument(each, 0)
        if active.isdisjoint(def_use.uses(each)):
            continue
        if each.opcode == "switch":
            hide_first_operand(each)
        elif each.opcode == "store":
            stored, address = def_use.operation(each).operands
            if standard(stored.value) in active and is_const(address.value):
                copy = values.fresh_local(taken, "ad.hidden")
                each.insert_before(f"{copy} = {_copy(module, address.type, address.value)}")
                first, _, *rest = split_commas(each.text)
                each.text = ", ".join([first, f"{address.type} {copy}", *rest])
            if def_use.is_floating(stored.type) and standard(stored.value) not in active:
                hide_first_operand(each)
        elif each.result and _is_test(each) and def_use.name(each) not in hidden:
            hide_result(each)
        elif _is_mathematical(each):
            for index, argument in enumerate(each.call.arguments):
                if def_use.is_floating(argument.type):
                    hide_argument(each, index)
            if each.result and each.opcode == "call" and each.call.tail != "musttail":
                hide_result(each)


class Guards:
    """Guards the bodies of a module's regions as they are made, and at last what they lead to."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._inputs: dict[Function, set[str]] = {}  # the parameters that some call makes active
        self._pending: dict[Function, None] = {}
        self._const: dict[Function, set[str]] = {}
        self._sources: dict[Function, bool] = {}  # whether it may give an active value unasked

    def _is_source(self, each: Instruction) -> bool:
        """Whether the result may be active though no operand is."""
        if each.opcode == "load":
            return _may_load_active(each)
        if not each.is_call:
            return each.opcode in ("va_arg", "atomicrmw", "cmpxchg")
        callee = call_graph.definition_called(each)
        if callee is None or enzyme_call.is_replaceable(callee):
            return not (def_use.is_pure(each) or _is_test(each))
        return self._sources.get(callee, True)

    def _active_values(self, function: Function, inputs: set[str]) -> set[str]:
        """Every value that may have a derivative or a shadow."""
        flow = Flow(function)
        sources = {def_use.name(i) for i in flow.instructions if i.result and self._is_source(i)}
        return flow.spread(inputs | sources.difference(flow.reads), _carries_derivative)

    def _survey(self, body: Function) -> None:
        """Find which helpers are sources, callees first. One in a cycle counts as a source."""
        pending = [(callee, False) for callee in call_graph.callees(body)]
        while pending:
            helper, is_ready = pending.pop()
            if is_ready:
                returned = def_use.used_by(helper.instructions("ret"))
                self._sources[helper] = not self._active_values(helper, set()).isdisjoint(returned)
            elif helper not in self._sources:
                self._sources[helper] = True
                _name_results(helper)
                pending += [(helper, True), *((f, False) for f in call_graph.callees(helper))]

    def _enter(self, function: Function, inputs: set[str]) -> None:
        if function not in self._inputs or not inputs <= self._inputs[function]:
            self._inputs.setdefault(function, set()).update(inputs)
            self._pending[function] = None

    def _follow(self, function: Function, inputs: set[str]) -> set[str]:
        """Enter the functions that this one leads to, and give its active values."""
        self._survey(function)
        active, escaping = self._active_values(function, inputs), set()
        for each in function.instructions():
            named = lexer.referenced_names(each.text)
            if each.is_call and (callee := call_graph.definition_called(each)):
                given = stack_slots.arguments(each)
                pairs = zip(stack_slots.parameters(callee), given, strict=False)
                self._enter(callee, {parameter for parameter, value in pairs if value in active})
                named = lexer.referenced_names(" ".join(given))
            escaping |= named
        # Nothing is known of the arguments of a call through a pointer.
        reached = call_graph.reached_from(self._module, escaping)
        for target in filter(None, map(self._module.function, sorted(reached))):
            if target.is_definition:
                _name_results(target)
                self._enter(target, set(stack_slots.parameters(target)))
        return active

    def guard_body(
        self, body: Function, inputs: list[str], const: dict[Function, set[str]], taken: set[str]
    ) -> None:
        for function, pointers in const.items():
            self._const.setdefault(function, set()).update(pointers)
        _hide(body, self._follow(body, set(inputs)), const[body], taken)

    def guard_helpers(self) -> None:
        active = {}
        while self._pending:
            helper, _ = self._pending.popitem()
            active[helper] = self._follow(helper, self._inputs[helper])
        for helper, found in active.items():
            _hide(helper, found, self._const.get(helper, set()), values.local_names(helper))


def _remove_copies(function: Function) -> None:
    control_flow.prepare_for_edits(function)
    copies = region.markers(function, OPAQUE)
    users = def_use.Users(function.instructions())
    debug = list(filter(def_use.is_debug, function.instructions()))
    originals: dict[str, str] = {}
    for copy in copies:
        originals[def_use.name(copy)] = standard(copy.call.arguments[0].value)
        copy.remove()
    for name, value in originals.items():
        for _ in originals:  # a copy of a copy; dead code may even copy itself
            if value not in originals:
                break
            value = originals[value]
        originals[name] = "undef" if value in originals else value
    for each in (*users.of(originals), *debug):
        if not each.is_removed:
            values.replace_uses(each, originals)


def remove_guards(module: Module) -> None:
    numbered = with_block_addresses(module)
    for function in module.definitions:
        copies = region.markers(function, OPAQUE)
        for copy in copies:
            call = copy.call
            if not copy.result or [each.type for each in call.arguments] != [call.type]:
                raise Error(error(f"'{OPAQUE}' must take one value and return it", copy.location))
            if function.name in numbered:  # its blocks must keep their numbers
                value = call.arguments[0].value
                copy.text = f"{copy.result} = bitcast {call.type} {value} to {call.type}"
        if copies and function.name not in numbered:
            _remove_copies(function)
