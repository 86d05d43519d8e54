"""Lets C++ pass a callable to a kernel that takes it as a `{ function, closure }` pair.

The host passes one pointer, to a `std::function` or to a plain function. In the host's module each
use of the kernel becomes a use of an adapter, which pairs that pointer with a trampoline and calls
the kernel. The kernel calls `trampoline(pair, arguments...)`, which calls the C++ callable.

An adapter is made only when the mangled name gives the callable's whole signature, every other
parameter agrees, and nothing that the kernel does with the pair contradicts either.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from irlink.abi import prototypes
from irlink.abi.aarch64 import AArch64
from irlink.abi.agreement import Harm, differences
from irlink.abi.machines import machine_for
from irlink.abi.placement import Machine
from irlink.abi.prototypes import Unprovable
from irlink.abi.signatures import Signature, Value
from irlink.abi.windows_x64 import WindowsX64
from irlink.abi.x86_64 import X86
from irlink.ir.syntax.abi_attributes import travelling
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.types import Integer
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.signature_readers import Readers
from irlink.linker.resolution.resolve import Copy, Resolution, final_target
from irlink.support.demangle import describe
from irlink.support.diagnostics import emit, remark

from .adapters import PAIR, Adapters, Bridge, trampoline_header
from .pair_flow import PairUses, pair_uses


def _declaration(host: FunctionHeader, pairs: Container[int], extends: bool) -> FunctionHeader:
    """The host's hints were about other code. If the kernel extends no result, the adapter will."""
    parameters = tuple(
        Parameter(PAIR) if i in pairs else Parameter(each.type, travelling(each.attributes))
        for i, each in enumerate(host.parameters)
    )
    return FunctionHeader(
        *(host.name, host.result, parameters),
        convention=host.convention,
        result_attributes=travelling(host.result_attributes) if extends else Attributes(),
    )


def _is_pair(value: Value) -> bool:
    return value.form == "{ptr, ptr}"


def _is_pointer(value: Value) -> bool:
    return value.form == "ptr" and not value.role


def _scalars(signature: Signature) -> int:
    """C passes a pair as two arguments."""
    return sum(len(each.scalars or (each.type,)) for each in signature.parameters)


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


def _long_double(machine: X86 | AArch64) -> str:
    return "x86_fp80" if isinstance(machine, X86) else "double" if machine.is_darwin else "fp128"


def _check_uses(
    uses: PairUses, expected: Signature, machine: Machine, spelled: str, is_borrowed: bool
) -> None:
    """`is_borrowed` if the closure points at the caller's object."""
    for signature, call in uses.calls:
        faults = [d for d in differences(signature, expected, machine) if d.harm is not Harm.NONE]
        if faults or _scalars(signature) != _scalars(expected):
            why = faults[0].message if faults else "the number of arguments differs"
            raise Unprovable(f"the call at {call.location} does not fit '{spelled}': {why}")
    if uses.closure_calls:
        place = uses.closure_calls[0].location
        raise Unprovable(f"the call at {place} takes the closure for the function")
    if uses.escapes and is_borrowed:
        raise Unprovable(
            f"the kernel keeps the callable, at {uses.escapes[0].location}, "
            "and the std::function may not outlive the call"
        )
    if uses.lost:
        raise Unprovable(f"the callable can't be followed past {uses.lost[0].location}")


def _plan(resolution: Resolution, readers: Readers, claim: Copy, target: Copy) -> Bridge | None:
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
    if not isinstance(machine, (X86, AArch64)) or isinstance(machine, WindowsX64):
        raise Unprovable("adapters are made only for x86-64 and AArch64, and not on Windows")
    if host.variadic or kernel.variadic:
        raise Unprovable("the function is variadic")
    long_double = _long_double(machine)
    spelled = {number: _spelled_as(host, number, long_double) for number in numbers}
    callables = {i: prototypes.read_callable(text, long_double) for i, text in spelled.items()}
    bridge = Bridge(host, _declaration(host, numbers, bool(theirs.result.extension)), callables)
    if rest := differences(readers[claim.unit].of_function(bridge.kernel), theirs, machine):
        raise Unprovable(f"more than the callable differs: {rest[0].message}")
    for number, callable_ in bridge.callables.items():
        expected = readers[claim.unit].of_function(trampoline_header("", callable_))
        uses = pair_uses(resolution, readers, target, number)
        _check_uses(uses, expected, machine, spelled[number], callable_.is_std_function)
    return bridge


def advice(resolution: Resolution, readers: Readers, claim: Copy, target: Copy) -> str | None:
    """The way out of a mismatch that a callable or a vector causes."""
    if "{ ptr, i64 }" in claim.symbol.shape.signature:
        from . import vectors

        if found := vectors.advice(resolution, claim):
            return found
    try:
        bridge = _plan(resolution, readers, claim, target)
    except Unprovable as fault:
        return f"this looks like a callable, but --bridge-callables can't convert it: {fault}"
    if bridge is None or resolution.options.bridge_callables:
        return None
    return "this looks like a callable; --bridge-callables converts it"


def with_adapters(
    resolution: Resolution, unit: InputModule, suspect_symbols: Iterable[str]
) -> InputModule:
    """The unit with an adapter for each kernel that can have one. The check refuses the rest."""
    readers = Readers(resolution.triple, resolution.datalayout)
    bridges = []
    for name in sorted(suspect_symbols):
        winner = resolution.definition(name)
        if winner is None or winner.unit is unit:
            continue
        target = final_target(resolution, Copy(winner.unit, winner.symbol))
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
    adapters = Adapters(module, typed=resolution.has_typed_pointers)
    for bridge in bridges:
        adapters.add(bridge)
    return unit.rewritten(str(module))
