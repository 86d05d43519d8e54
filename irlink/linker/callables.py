"""Lets C++ pass a callable to a kernel that takes it as a `{ function, closure }` pair.

The host passes one pointer, to a `std::function` or to a plain function. In the host's module each
use of the kernel becomes a use of an adapter, which pairs that pointer with a trampoline and calls
the kernel. The kernel calls `trampoline(pair, arguments...)`, which calls the C++ callable.

An adapter is made only when the mangled name gives the callable's whole signature, every other
parameter agrees, and nothing that the kernel does with the pair contradicts either.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from ..demangle import describe
from ..diagnostics import emit, remark
from ..ir.attributes import Attributes
from ..ir.calls import Call
from ..ir.headers import Binding, FunctionHeader, Parameter, words
from ..ir.lexer import spell
from ..ir.marks import DEVICE_CALL, FUNCTION_ID
from ..ir.module import Module
from ..ir.types import PTR, VOID, Integer, Struct
from . import prototypes
from .agreement import Harm, differences
from .disputes import Copy, reached
from .pair_flow import PairFlow
from .placement import X86, Machine, machine_for
from .prototypes import Callable, Scalar, Unprovable
from .resolve import Resolution
from .signatures import Readers, Value, relevant
from .unit import Unit

PAIR = Struct((PTR, PTR))
# In libstdc++'s std::function: the manager, null if it is empty, and the invoker.
_MANAGER_OFFSET, _INVOKER_OFFSET = 16, 24
_THROW_IF_EMPTY = "_ZSt25__throw_bad_function_callv"


class _Bridge(NamedTuple):
    host: FunctionHeader  # the function as its callers see it
    kernel: FunctionHeader  # the declaration by which the adapter calls it
    callables: dict[int, Callable]  # by the number of the parameter


def _declaration(host: FunctionHeader, pairs: Container[int], extends: bool) -> FunctionHeader:
    """The host's hints were about other code. If the kernel extends no result, the adapter will."""
    parameters = tuple(
        Parameter(PAIR) if i in pairs else Parameter(each.type, _travel(each.attributes))
        for i, each in enumerate(host.parameters)
    )
    return FunctionHeader(
        *(host.name, host.result, parameters),
        convention=host.convention,
        result_attributes=_travel(host.result_attributes) if extends else Attributes(),
    )


def _travel(attributes: Attributes) -> Attributes:
    kept = relevant(attributes)
    return Attributes((*kept, *attributes.only(["align"]))) if kept.has("byval") else kept


def _is_pair(value: Value) -> bool:
    return value.form == "{ptr, ptr}"


def _is_pointer(value: Value) -> bool:
    return value.form == "ptr" and not value.role


def _spelled_as(header: FunctionHeader, number: int, long_double: str) -> str:
    """The C++ type of an IR parameter. A class passed by value may take any number of those."""
    listed, may_have_this = prototypes.parameters(header.name)

    def is_single(text: str) -> bool:
        known = prototypes.scalar(text, long_double)
        return known.type != Integer(128) if known else text.startswith("std::function<")

    hidden = sum(each.attributes.has("sret") for each in header.parameters[:2])
    from_the_end = number - len(header.parameters) + len(listed)
    if all(map(is_single, listed)) and number - from_the_end - hidden not in range(
        may_have_this + 1
    ):
        raise Unprovable("its parameters are not those that its name lists")
    if from_the_end >= 0 and all(map(is_single, listed[from_the_end + 1 :])):
        return listed[from_the_end]
    index = number - hidden
    if not may_have_this and index < len(listed) and all(map(is_single, listed[:index])):
        return listed[index]
    raise Unprovable(f"the name does not tell which C++ parameter argument {number + 1} is")


def _long_double(machine: Machine) -> str:
    return "x86_fp80" if isinstance(machine, X86) else "double" if machine.is_darwin else "fp128"


def _plan(resolution: Resolution, readers: Readers, claim: Copy, target: Copy) -> _Bridge | None:
    """None if no callable is at stake."""
    host, kernel = claim.unit.header(claim.symbol), target.unit.header(target.symbol)
    if not (isinstance(host, FunctionHeader) and isinstance(kernel, FunctionHeader)):
        return None
    ours, theirs = readers[claim.unit].of_function(host), readers[target.unit].of_function(kernel)
    pairs = list(enumerate(zip(ours.parameters, theirs.parameters, strict=False)))
    numbers = [i for i, (given, wanted) in pairs if _is_pointer(given) and _is_pair(wanted)]
    machine = machine_for(resolution.triple)
    if not differences(ours, theirs, machine):
        return None
    if not numbers:
        if resolution.options.bridge_callables and prototypes.mentions_callable(host.name):
            raise Unprovable(f"no pointer that is passed here is received as '{PAIR}'")
        return None
    if machine is None:
        raise Unprovable("adapters are made only for x86-64 and AArch64, and not on Windows")
    if host.variadic or kernel.variadic:
        raise Unprovable("the function is variadic")
    long_double = _long_double(machine)
    spelled = {number: _spelled_as(host, number, long_double) for number in numbers}
    callables = {i: prototypes.read_callable(text, long_double) for i, text in spelled.items()}
    bridge = _Bridge(host, _declaration(host, numbers, bool(theirs.result.extension)), callables)
    if rest := differences(readers[claim.unit].of_function(bridge.kernel), theirs, machine):
        raise Unprovable(f"more than the callable differs: {rest[0].message}")
    for number, callable_ in bridge.callables.items():
        expected = readers[claim.unit].of_function(_trampoline_header("", callable_))
        flow = PairFlow(resolution, readers, target, number)
        for call, place in flow.calls:
            faults = [d for d in differences(call, expected, machine) if d.harm is not Harm.NONE]
            if faults or len(call.parameters) != len(expected.parameters):
                why = faults[0].message if faults else "the number of arguments differs"
                raise Unprovable(f"the call at {place} does not fit '{spelled[number]}': {why}")
        if flow.escape and callable_.is_std_function:
            raise Unprovable(
                f"the kernel keeps the callable, at {flow.escape}, "
                "and the std::function may not outlive the call"
            )
    return bridge


def advice(resolution: Resolution, readers: Readers, claim: Copy, target: Copy) -> str | None:
    """The way out of a mismatch that a callable causes."""
    try:
        bridge = _plan(resolution, readers, claim, target)
    except Unprovable as fault:
        return f"this looks like a callable, but --bridge-callables can't convert it: {fault}"
    if bridge is None or resolution.options.bridge_callables:
        return None
    return "this looks like a callable; --bridge-callables converts it"


def _extension(scalar: Scalar) -> Attributes:
    return Attributes([scalar.extension] if scalar.extension else [])


def _trampoline_header(name: str, callable_: Callable) -> FunctionHeader:
    """It relies on no extension by the kernel, and extends its own result."""
    arguments = [Parameter(s.type, value=f"%a{i}") for i, s in enumerate(callable_.parameters)]
    return FunctionHeader(
        *(name, callable_.result.type, (Parameter(PAIR, value="%pair"), *arguments)),
        is_definition=True,
        binding=Binding("internal"),
        result_attributes=_extension(callable_.result),
    )


def _call_and_return(call: Call) -> list[str]:
    if call.type == VOID:
        return [str(call), "ret void"]
    return [str(call._replace(result="%result")), f"ret {call.type} %result"]


def _invoke_std_function(callable_: Callable) -> Iterator[str]:
    """The invoker takes the object, and then each argument by reference."""
    arguments = [Parameter(PTR, value="%closure")]
    for i, (type_, _, is_reference) in enumerate(callable_.parameters):
        value = f"%a{i}"
        if type_ == Integer(1):
            yield f"%byte{i} = zext i1 {value} to i8"
            type_, value = Integer(8), f"%byte{i}"
        if not is_reference:
            yield f"%slot{i} = alloca {type_}, align 16"
            yield f"store {type_} {value}, ptr %slot{i}"
        arguments.append(Parameter(PTR, value=value if is_reference else f"%slot{i}"))
    for field, offset in (("manager", _MANAGER_OFFSET), ("invoker", _INVOKER_OFFSET)):
        yield f"%{field}.address = getelementptr inbounds i8, ptr %closure, i64 {offset}"
        yield f"%{field} = load ptr, ptr %{field}.address"
    yield "%is.empty = icmp eq ptr %manager, null"
    yield "br i1 %is.empty, label %empty, label %full"
    yield from ("empty:", f"call void @{_THROW_IF_EMPTY}()", "unreachable", "full:")
    yield from _call_and_return(Call("%invoker", callable_.result.type, tuple(arguments)))


def _definition(header: FunctionHeader, lines: Iterable[str]) -> str:
    body = "".join(f"{line}\n" if line.endswith(":") else f"  {line}\n" for line in lines)
    return f"{header} {{\n{body}}}"


def _trampoline(name: str, callable_: Callable) -> str:
    lines = [f"%closure = extractvalue {PAIR} %pair, 1"]
    if callable_.is_std_function:
        lines += _invoke_std_function(callable_)
    else:
        scalars = enumerate(callable_.parameters)
        arguments = tuple(Parameter(s.type, _extension(s), f"%a{i}") for i, s in scalars)
        lines += _call_and_return(Call("%closure", callable_.result.type, arguments))
    return _definition(_trampoline_header(name, callable_), lines)


def _add_adapter(module: Module, bridge: _Bridge) -> None:
    kernel = bridge.kernel
    name = module.fresh_name(f"{kernel.name}.bridge")
    module.rename({kernel.name: name})
    adapter = module.symbols[name]
    lines, parameters, arguments = [], [], []
    for i, (given, wanted) in enumerate(
        zip(bridge.host.parameters, kernel.parameters, strict=True)
    ):
        parameters.append(Parameter(given.type, _travel(given.attributes), f"%a{i}"))
        arguments.append(wanted._replace(value=f"%pair{i}" if i in bridge.callables else f"%a{i}"))
        if callable_ := bridge.callables.get(i):
            trampoline = module.fresh_name(f"{kernel.name}.trampoline{i}")
            module.add(_trampoline(trampoline, callable_), after=adapter)
            start = f"{{ ptr {spell('@', trampoline)}, ptr null }}"
            lines.append(words(f"%pair{i} = insertvalue", PAIR, f"{start}, ptr %a{i}, 1"))
    if any(callable_.is_std_function for callable_ in bridge.callables.values()):
        module.declare(f"declare void @{_THROW_IF_EMPTY}()")
    call = Call(spell("@", kernel.name), kernel.result, tuple(arguments))
    call = call._replace(convention=kernel.convention, result_attributes=kernel.result_attributes)
    # One adapter serves all inputs, so that the kernel has one address as the host sees it.
    header = kernel._replace(name=name, parameters=tuple(parameters), is_definition=True)
    header = header._replace(
        binding=Binding("linkonce_odr"), result_attributes=_travel(bridge.host.result_attributes)
    )
    marks = Attributes(module.expand(bridge.host.attributes).only((DEVICE_CALL, FUNCTION_ID)))
    adapter.text = _definition(header, [*lines, *_call_and_return(call)])
    module.add(str(kernel._replace(attributes=marks)), after=adapter)


def with_adapters(resolution: Resolution, unit: Unit, disputed: Iterable[str]) -> Unit:
    """The unit with an adapter for each kernel that can have one. The check refuses the rest."""
    readers = Readers(resolution.datalayout)
    bridges = []
    for name in sorted(disputed):
        winner = resolution.definition(name)
        if winner is None or winner.unit is unit:
            continue
        target = reached(resolution, Copy(winner.unit, winner.symbol))
        try:
            bridge = _plan(resolution, readers, Copy(unit, unit.symbols[name]), target)
        except Unprovable:
            continue
        if bridge:
            bridges.append(bridge)
            emit(
                remark(
                    f"an adapter makes the callables of {describe(name)} pairs", unit.locate(name)
                )
            )
    if not bridges:
        return unit
    module = unit.module.copy()
    for bridge in bridges:
        _add_adapter(module, bridge)
    return unit.rewritten(str(module))
