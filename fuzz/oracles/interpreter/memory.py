"""Values as bytes, and the instructions on memory and addresses.

A byte is a number, a `Mark`, or a pair of an address and which of its bytes this is.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from irlink.ir import Array, DataLayout, Pointer, Struct, Type, Vector
from irlink.ir.syntax.instructions import Operation

from . import floats, integers
from .run import Event, Run
from .values import (
    ADDRESS_BITS,
    ADDRESS_MASK,
    ANY,
    POISON,
    Action,
    Address,
    Datum,
    Mark,
    Undecided,
    Undefined,
    Unsupported,
    from_bits,
    is_float,
    lane_bits,
    lane_type,
    lanewise,
    signed,
    strict,
)

# What each ordering guarantees. A pass may add to that.
_GUARANTEES = {
    "unordered": (),
    "monotonic": ("atomic",),
    "acquire": ("atomic", "acquire"),
    "release": ("atomic", "release"),
    "acq_rel": ("atomic", "acquire", "release"),
    "seq_cst": ("atomic", "acquire", "release", "seq_cst"),
}
_ATOMIC_INTRINSICS = {
    "max": "smax",
    "min": "smin",
    "usub_sat": "usub.sat",
    "fmax": "maxnum",
    "fmin": "minnum",
    "fmaximum": "maximum",
    "fminimum": "minimum",
}


def _parts(type_: Type, layout: DataLayout) -> list[tuple[int, Type]] | None:
    match type_:
        case Struct(fields):
            return list(zip(layout.offsets(type_), fields, strict=False))
        case Vector() if lane_bits(type_) % 8:
            raise Unsupported(f"{type_} in memory")
        case Vector(count, element):
            return [(index * lane_bits(element) // 8, element) for index in range(count)]
        case Array(count, element):
            return [(index * layout.size(element), element) for index in range(count)]
    return None


def encode(run: Run, type_: Type, value: Datum, layout: DataLayout) -> list[Datum]:
    if (parts := _parts(type_, layout)) is not None:
        data: list[Datum] = [ANY if run.is_source else 0] * layout.store_size(type_)
        for (offset, part), member in zip(parts, value, strict=True):
            piece = encode(run, part, member, layout)
            data[offset : offset + len(piece)] = piece
        return data
    size = (lane_bits(type_) + 7) // 8
    if is_float(type_):
        value = floats.FORMATS[8 * size].exposed(run, value)
    if type(value) is Mark:
        return [value] * size
    if type(value) is Address:
        return [(value, index) for index in range(size)]
    return list(value.to_bytes(size, "little"))


def plain_byte(byte: Datum) -> Datum:
    return byte[0].number >> 8 * byte[1] & 0xFF if type(byte) is tuple else byte


def decode(run: Run, type_: Type, data: list[Datum], layout: DataLayout) -> Datum:
    if (parts := _parts(type_, layout)) is not None:
        return tuple(
            decode(run, part, data[offset : offset + layout.store_size(part)], layout)
            for offset, part in parts
        )
    if POISON in data or ANY in data:
        return POISON if POISON in data else ANY
    is_pointer = isinstance(type_, Pointer)
    if is_pointer and type(data[0]) is tuple and data == [(data[0][0], i) for i in range(8)]:
        return data[0][0]
    number = int.from_bytes(map(plain_byte, data), "little")
    return address_at(run, number) if is_pointer else from_bits(type_, number)


def address_at(run: Run, number: int) -> Address:
    """An integer may stand for whatever lies there."""
    for allocation in (*run.outside, *run.stack):
        if 0 <= number - allocation.start <= allocation.size:
            return Address(number, allocation)
    return Address(number)


def element_address(operation: Operation, types: Sequence[Type], layout: DataLayout) -> Action:
    """One lane of a `getelementptr`."""
    flags, widths = operation.flags, [lane_bits(type_) for type_ in types[1:]]
    is_signed, is_unsigned = bool(flags & {"inbounds", "nusw"}), "nuw" in flags
    assert operation.type
    outermost = Array(0, operation.type)

    def step(_: Run, base: Address, *indices: int) -> Datum:
        type_: Type = outermost
        number, total, allocation = base.number, 0, base.allocation
        for index, bits in zip(indices, widths, strict=True):
            if bits > ADDRESS_BITS:
                raise Unsupported("an index that is wider than an address")
            count, type_ = signed(index, bits), layout.resolve(type_)
            if isinstance(type_, Struct):
                count, stride, type_ = layout.offsets(type_)[count], 1, type_.fields[count]
            else:
                type_ = layout.member(type_, (0,))
                stride = layout.size(type_)
            move = count * stride
            if is_unsigned and number + (count & ADDRESS_MASK) * stride > ADDRESS_MASK:
                return POISON
            total += move
            fits = min(move, total) >= -(2**63) and max(move, total) < 2**63
            if is_signed and not (fits and 0 <= number + move <= ADDRESS_MASK):
                return POISON
            if "inbounds" in flags and any(indices):
                ends = (number, number + move)
                if not (
                    allocation and all(0 <= e - allocation.start <= allocation.size for e in ends)
                ):
                    return POISON
            number = number + move & ADDRESS_MASK
        return Address(number, allocation, base.origins)

    return strict(step, may_poison=True)


def _guarantees(operation: Operation) -> list[str]:
    found = list(_GUARANTEES[operation.orderings[0]]) if operation.orderings else []
    return [*found, "cross-thread"] if found and "singlethread" not in operation.flags else found


def _marks(operation: Operation) -> list[str]:
    """What must stay visible of an access."""
    irrelevant = {"load": "release", "store": "acquire"}.get(operation.opcode)
    marks = [f"{mark} access" for mark in _guarantees(operation) if mark != irrelevant]
    if "volatile" in operation.flags:
        marks.append("volatile load" if operation.opcode == "load" else "volatile store")
    return marks


def _update(name: str, type_: Type) -> Action:
    """What an `atomicrmw` stores, from the old value and its operand."""
    if name == "xchg":
        return lambda _, old, given: given
    name, bits = _ATOMIC_INTRINSICS.get(name, name), lane_bits(type_)
    mask = (1 << bits) - 1
    special: dict[str, Action] = {
        "nand": lambda _, old, given: ~(old & given) & mask,
        "uinc_wrap": lambda _, old, given: 0 if old >= given else old + 1,
        "udec_wrap": lambda _, old, given: given if old == 0 or old > given else old - 1,
        "usub_cond": lambda _, old, given: old - given if old >= given else old,
    }
    if is_float(lane_type(type_)):
        action = floats.operation(name, floats.FORMATS[bits])
    elif name in special:
        action = strict(special[name])
    else:
        action = integers.intrinsic(name, bits, bits) or integers.binary(name, bits)
    if action is None:
        raise Unsupported(f"atomicrmw {name}")
    return lanewise(type_, action)


def access(operation: Operation, type_: Type, layout: DataLayout) -> Action:
    """A load, a store or an atomic, of a value of this type."""
    size, align, marks = layout.store_size(type_), operation.align, _marks(operation)

    def read(run: Run, address: Datum) -> Datum:
        return decode(run, type_, run.read(address, size, align), layout)

    def write(run: Run, value: Datum, address: Datum) -> None:
        run.write(address, encode(run, type_, value, layout), align)
        if type(value) is Address and value.origins:
            for scope in run.scopes:
                scope.check_escape(value, address)
        elif value is ANY and isinstance(type_, Pointer):
            for scope in run.scopes:
                scope.check_unknown_escape()

    def load(run: Run, address: Datum) -> Datum:
        value = read(run, address)
        for mark in marks:
            run.note_access(mark, address)
        return value

    def store(run: Run, value: Datum, address: Datum) -> None:
        write(run, value, address)
        for mark in marks:
            run.note_access(mark, address)

    def modify(run: Run, address: Datum, given: Datum) -> Datum:
        old = load(run, address)
        write(run, update(run, old, given), address)
        return old

    def exchange(run: Run, address: Datum, expected: Datum, new: Datum) -> Datum:
        old = load(run, address)
        if type(old) is not int or type(expected) is not int:
            raise Undecided("a cmpxchg of what is no known integer")
        succeeds = old == expected and not ("weak" in operation.flags and run.choose(2))
        write(run, new if succeeds else old, address)
        return old, int(succeeds)

    if operation.opcode == "atomicrmw":
        update = _update(operation.keyword, type_)
    actions: dict[str, Action] = {"load": load, "store": store, "atomicrmw": modify}
    return actions.get(operation.opcode, exchange)


def fence(operation: Operation) -> Action:
    events = [Event(f"{mark} fence") for mark in _guarantees(operation)[1:]]

    def order(run: Run) -> None:
        """Fences with nothing seen between them may be merged."""
        adjacent = list(takewhile(lambda event: event.what.endswith(" fence"), run.events[::-1]))
        merged = sorted({*adjacent, *events})
        run.events[len(run.events) - len(adjacent) :] = merged

    return order


def block_operation(name: str) -> Action:
    """`memset`, `memcpy` or `memmove`."""

    def act(run: Run, target: Datum, source: Datum, size: Datum, is_volatile: int) -> None:
        if type(size) is Mark or size >= 2**32:
            raise Undefined(f"the length of a {name} is poison or too large")
        if not size:
            return
        data = [source] * min(size, 2**17) if name == "memset" else run.read(source, size)
        run.write(target, data)
        if name == "memcpy" and 0 < abs(target.number - source.number) < size:
            raise Undefined("the two sides of a memcpy overlap")
        if is_volatile:
            run.note_access("volatile store", target)

    return act
