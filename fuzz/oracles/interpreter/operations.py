"""What each instruction and intrinsic does that neither calls a function nor branches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from irlink.ir import DataLayout, Pointer, Type, Vector
from irlink.ir.syntax.instructions import BINARY_OPCODES, CAST_OPCODES, Operation

from . import floats, integers, memory
from .floats import FORMATS
from .run import Run
from .values import (
    ADDRESS_BITS,
    ANY,
    JUNK,
    POISON,
    Action,
    Address,
    Datum,
    Mark,
    Undecided,
    Undefined,
    Unsupported,
    filled,
    from_bits,
    is_float,
    lane_bits,
    lane_type,
    lanewise,
    members,
    strict,
)

_WITHOUT_EFFECT = (
    "experimental.noalias.scope.decl",
    "donothing",
    "sideeffect",
    "va_end",
    "prefetch",
)
_REDUCTIONS = {"fmax": "maxnum", "fmin": "minnum", "fmaximum": "maximum", "fminimum": "minimum"}


def _frozen(run: Run, type_: Type, value: Datum) -> Datum:
    if (parts := members(type_)) is not None:
        return tuple(_frozen(run, *pair) for pair in zip(parts, value, strict=True))
    if type(value) is not Mark:
        return value
    if lane_bits(type_) == 1:
        return run.choose(2)
    return ANY if run.is_source else from_bits(type_, JUNK >> run.choose(8))


def flagged_value(type_: Type, flags: frozenset[str]) -> Action:
    """The fast-math flags of a `select` or a `phi` apply to the chosen value alone."""
    form = FORMATS[lane_bits(type_)]
    return lanewise(type_, floats.with_flags(lambda _, value: value, flags, None, form))


def _select(types: Sequence[Type], flags: frozenset[str]) -> Action:
    is_lanewise = isinstance(types[0], Vector)
    poison = POISON if is_lanewise else filled(types[1], lambda _: POISON)

    def select(run: Run, condition: Datum, chosen: Datum, other: Datum) -> Datum:
        if condition is POISON:
            return poison
        return chosen if (run.choose(2) if condition is ANY else condition) else other

    action = lanewise(types[0], select)
    if not flags:
        return action
    flagged = flagged_value(types[1], flags)
    return lambda run, *values: flagged(run, action(run, *values))


def _bitcast(old: Type, new: Type) -> Action:
    old_bits, new_bits = lane_bits(old), lane_bits(new)

    def bitcast(run: Run, value: Datum) -> Datum:
        lanes = value if isinstance(old, Vector) else (value,)
        if is_float(lane_type(old)):
            lanes = [FORMATS[old_bits].exposed(run, lane) for lane in lanes]
        whole = sum(lane << i * old_bits for i, lane in enumerate(lanes) if type(lane) is int)
        made = []
        for start in range(0, old_bits * len(lanes), new_bits):
            sources = lanes[start // old_bits : (start + new_bits - 1) // old_bits + 1]
            mark = POISON if POISON in sources else ANY if ANY in sources else None
            made.append(mark or whole >> start & (1 << new_bits) - 1)
        return tuple(made) if isinstance(new, Vector) else made[0]

    return bitcast


def _number(run: Run, address: Address) -> int:
    if run.is_source and address.is_on_stack:
        raise Undecided("the address of a stack slot")
    return address.number


def _cast(opcode: str, old: Type, new: Type, flags: frozenset[str]) -> Action:
    if opcode in ("bitcast", "addrspacecast"):
        is_pointer = isinstance(lane_type(old), Pointer)
        return (lambda _, value: value) if is_pointer else _bitcast(old, new)
    if opcode in ("trunc", "zext", "sext"):
        action = integers.resize(opcode, lane_bits(old), lane_bits(new), flags)
    elif opcode in ("ptrtoint", "ptrtoaddr"):
        action = strict(lambda run, address: from_bits(lane_type(new), _number(run, address)))
    elif opcode == "inttoptr":
        action = strict(lambda run, number: memory.address_at(run, number % 2**ADDRESS_BITS))
    else:
        action = floats.conversion(opcode, lane_bits(old), lane_bits(new), flags)
    return lanewise(new, action)


def _comparison(operation: Operation, type_: Type) -> Action:
    if operation.opcode == "fcmp":
        return floats.comparison(operation.keyword, FORMATS[lane_bits(type_)], operation.flags)
    compare = integers.comparison(operation.keyword, lane_bits(type_), operation.flags)
    if not isinstance(lane_type(type_), Pointer):
        return compare

    def compare_addresses(run: Run, a: Address, b: Address) -> Datum:
        if a.allocation is b.allocation or not (a.number and b.number):
            return compare(run, a.number, b.number)
        return compare(run, _number(run, a), _number(run, b))

    return strict(compare_addresses, bool(operation.flags))


def _inserted(whole: Datum, value: Datum, path: Sequence[int]) -> Datum:
    if not path:
        return value
    return (*whole[: path[0]], _inserted(whole[path[0]], value, path[1:]), *whole[path[0] + 1 :])


def _is_lane(index: Datum, vector: Datum) -> bool:
    return type(index) is int and index < len(vector)


def _shuffle(_: Run, first: Datum, second: Datum, mask: Datum) -> Datum:
    lanes = first + second
    return tuple(lanes[index] if _is_lane(index, lanes) else POISON for index in mask)


def _allocate(size: int, align: int) -> Action:
    def allocate(run: Run, count: Datum = 1) -> Address:
        if type(count) is Mark:
            raise Undefined("the size of an alloca is poison")
        return run.allocate(size * count, align)

    return allocate


def _next_argument(run: Run, cursor: Address) -> Datum:
    if not run.lists.get(cursor.number):
        raise Undefined("a va_arg has no argument left")
    return run.lists[cursor.number].pop(0)


def action_of(
    operation: Operation, types: Sequence[Type], result: Type, layout: DataLayout
) -> Action:
    """`types` are those of the operands. It may be a constant expression, too."""
    opcode, flags = operation.opcode, operation.flags
    if opcode in BINARY_OPCODES or opcode == "fneg":
        bits = lane_bits(result)
        action = floats.operation(opcode, FORMATS[bits], flags) if opcode[0] == "f" else None
        return lanewise(result, action or integers.binary(opcode, bits, flags))
    if opcode in CAST_OPCODES:
        return _cast(opcode, types[0], result, flags)
    match opcode:
        case "icmp" | "fcmp":
            return lanewise(result, _comparison(operation, types[0]))
        case "select":
            return _select(types, flags)
        case "freeze":
            return lambda run, value: _frozen(run, result, value)
        case "extractelement":
            return lambda _, vector, index: vector[index] if _is_lane(index, vector) else POISON
        case "insertelement":
            return lambda _, vector, value, index: (
                _inserted(vector, value, [index])
                if _is_lane(index, vector)
                else (POISON,) * len(vector)
            )
        case "shufflevector":
            return _shuffle
        case "extractvalue":
            return lambda _, whole: reduce(lambda part, i: part[i], operation.indices, whole)
        case "insertvalue":
            return lambda _, whole, value: _inserted(whole, value, operation.indices)
        case "getelementptr":
            return lanewise(result, memory.element_address(operation, types, layout))
        case "alloca" if operation.type:
            return _allocate(layout.size(operation.type), operation.align)
        case "load":
            return memory.access(operation, result, layout)
        case "store" | "atomicrmw" | "cmpxchg":
            return memory.access(operation, types[0 if opcode == "store" else 1], layout)
        case "fence":
            return memory.fence(operation)
        case "va_arg":
            return _next_argument
        case "landingpad":
            return lambda *_: filled(result, lambda part: from_bits(part, 0))
        case "catchpad" | "cleanuppad":
            return lambda *_: None
    raise Unsupported(f"the instruction '{opcode}'")


def _assume(_: Run, condition: Datum) -> None:
    if condition != 1:
        raise Undefined("an assumption is false")


def _lifetime(is_start: bool) -> Action:
    def mark(run: Run, address: Datum) -> None:
        if type(address) is Address and address.allocation:
            run.forget(address.allocation)
            (run.dead.discard if is_start else run.dead.add)(address.allocation)

    return mark


def _trap(*_: Datum) -> None:
    raise Undefined("it traps")


def _on_lanes(name: str, given: Type, result: Type, flags: frozenset[str]) -> Action | None:
    if not is_float(lane_type(given)):
        return integers.intrinsic(name, lane_bits(given), lane_bits(result))
    if name == "is.fpclass":
        return floats.class_test(FORMATS[lane_bits(given)])
    if name in ("fptosi.sat", "fptoui.sat"):
        return floats.conversion(name, lane_bits(given), lane_bits(result), flags)
    return floats.operation(name, FORMATS[lane_bits(given)], flags)


def _reduction(name: str, result: Type, flags: frozenset[str]) -> Action:
    name = _REDUCTIONS.get(name, name)
    combine = _on_lanes(name, result, result, flags) or integers.binary(name, lane_bits(result))
    return lambda run, *values: reduce(
        lambda total, lane: combine(run, total, lane), (*values[:-1], *values[-1])
    )


def _without_types(name: str) -> str:
    """`uadd.sat` for `llvm.uadd.sat.v2i8`. Each type's suffix has a digit."""
    return ".".join(word for word in name.split(".")[1:] if not any(map(str.isdigit, word)))


def intrinsic(full_name: str, types: Sequence[Type], result: Type, flags: frozenset[str]) -> Action:
    name = _without_types(full_name)
    if name in _WITHOUT_EFFECT:
        return lambda *_: None
    if name.endswith(".with.overflow"):
        parts = [lanewise(types[0], a) for a in integers.with_overflow(name, lane_bits(types[0]))]
        return lambda run, *values: tuple(part(run, *values) for part in parts)
    if name.startswith("vector.reduce."):
        return _reduction(name.removeprefix("vector.reduce."), result, flags)
    match name:
        case "assume":
            return _assume
        case "expect" | "expect.with.probability" | "threadlocal.address":
            return lambda _, value, *hints: value
        case "trap" | "ubsantrap":
            return _trap
        case "lifetime.start" | "lifetime.end":
            return _lifetime(name == "lifetime.start")
        case "memset" | "memcpy" | "memmove":
            return memory.block_operation(name)
        case "va_start":
            return lambda run, cursor: run.lists.update({cursor.number: list(run.variadic[-1])})
        case "vector.reverse":
            return lambda _, vector: vector[::-1]
        case "ptrmask":
            masked = strict(lambda _, address, mask: replace(address, number=address.number & mask))
            return lanewise(result, masked)
    if types and (action := _on_lanes(name, types[0], result, flags)):
        return lanewise(result, action)
    raise Unsupported(f"the intrinsic '{full_name}'")
