"""Follows one pointer forwards: through copies, stack memory, calls and returns.

Where `pointer_flow` lets a pointer escape as soon as it is stored, this goes on, and so answers
"what is done with this argument?" across a whole program. A value *carries* the pointer at a
*place*, which is a tuple of byte offsets: `(8,)` if the value's own bytes from 8 on are it,
`(0, 16)` if the value is an address and the pointer lies 16 bytes past it. None is any offset.
"""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from irlink.ir import Argument, Array, Function, Instruction, Type, Value, Vector
from irlink.ir.data_layout import Path, Unsized

from .calls import argument_attributes, callee_name, calls_any
from .constants import signed
from .pointer_flow import pointer_flow
from .stack_slots import Merge, stack_slots
from .stays import Stay

Place = tuple[int | None, ...]
CalleeOf = Callable[[Instruction], Function | None]

_MOST_INDIRECTIONS = 6
# A loop may step an address on for ever. After this many places, a value has the pointer at any.
_MOST_PLACES = 16
_SAME_BYTES = ("bitcast", "addrspacecast", "ptrtoint", "inttoptr", "phi", "select", "freeze")
_ARITHMETIC = ("add", "sub", "and", "or")
_SMALLEST_ADDRESS = 1 << 16
_ITSELF = ((0,), (None,))
_ADDRESS_INTRINSICS = ("llvm.ptrmask.", "llvm.launder.", "llvm.strip.", "llvm.ptr.annotation.")
# These functions of the C library return an address inside their first argument.
_RETURN_THEIR_FIRST = frozenset(
    """memchr memrchr rawmemchr memmem strchr strchrnul strrchr strstr strcasestr strpbrk index
    rindex wcschr wcsrchr wcsstr wmemchr""".split()  # noqa: SIM905
)


@dataclass
class Trail:
    """What was seen of a pointer. Each list says *may*, and is in the order of discovery."""

    # Each instruction that takes the pointer, or an address computed from it, with that operand.
    uses: list[tuple[Instruction, Value]] = field(default_factory=list)
    # Where it is returned from the first function, or is stored anywhere but on the stack.
    escapes: list[Instruction] = field(default_factory=list)
    # Where it goes on in code that is there, but the analysis gave up.
    lost: list[Instruction] = field(default_factory=list)
    # Where memory that holds it goes to a function with no body, or its address leaves the stack.
    exposed: list[Instruction] = field(default_factory=list)


@dataclass(eq=False)
class _Visit:
    """A function, entered with the pointer at one place of one argument."""

    callers: list[tuple[_Visit, Instruction]] = field(default_factory=list)
    # What it hands back: in its result, or behind an argument.
    exits: list[tuple[Argument | None, Place]] = field(default_factory=list)


class _Carrier(NamedTuple):
    visit: _Visit
    value: Value
    place: Place


def _moved(place: Place, step: int | None) -> Place:
    return (None if place[0] is None or step is None else place[0] + step, *place[1:])


def _strayed(place: Place) -> Place:
    """The place in an address that has moved by an unknown distance."""
    return place if len(place) == 1 else (place[0], None, *place[2:])


def _size(value: Instruction, type_: Type) -> int | None:
    try:
        return value.function.module.layout.size(type_)
    except Unsized:
        return None


def _offset(value: Argument | Instruction, type_: Type, path: Sequence[int | None]) -> int | None:
    """The type is one of the module that has the value."""
    indices = [index for index in path if index is not None]
    if len(indices) < len(path):
        return None
    try:
        return value.function.module.layout.offset(type_, indices)
    except Unsized:
        return None


class _Follower:
    def __init__(self, argument: Argument | Instruction, start: Place, callee_of: CalleeOf) -> None:
        self.trail = Trail()
        self._callee_of = callee_of
        self._pointer_size = argument.function.module.layout.pointer_bits(0) // 8
        self._first = _Visit()
        self._visits: dict[tuple[Argument, Place], _Visit] = {}
        self._places: defaultdict[Value, set[Place]] = defaultdict(set)
        self._seen: set[_Carrier] = set()
        self._pending: deque[_Carrier] = deque()
        self._returns: list[tuple[_Visit, Instruction, Argument | None, Place]] = []
        self._stays: dict[tuple[_Visit, Value, int], Stay] = {}
        self._early_reads: list[tuple[_Carrier, Instruction]] = []
        self._add(self._first, argument, start)

    def run(self) -> Trail:
        while self._pending or self._returns:
            while self._pending or self._returns:
                if self._returns:
                    self._return(*self._returns.pop())
                else:
                    self._spread(self._pending.popleft())
            early_reads, self._early_reads = self._early_reads, []
            for carrier, reader in early_reads:
                self._read(carrier, reader)
        return self.trail

    def _widened(self, value: Value, place: Place) -> Place:
        places = self._places[value]
        if place not in places and len(places) >= _MOST_PLACES:
            place = (None,) * len(place)
        places.add(place)
        return place

    def _add(self, visit: _Visit, value: Value, place: Place) -> None:
        carrier = _Carrier(visit, value, self._widened(value, place))
        if carrier not in self._seen:
            self._seen.add(carrier)
            self._pending.append(carrier)

    def _spread(self, carrier: _Carrier) -> None:
        visit, value, place = carrier
        if isinstance(value, Merge):
            for reader in stack_slots(value.slot.function).reached(value):
                self._add(visit, reader, place)
            return
        for user in value.users:
            if place in _ITSELF:
                self.trail.uses.append((user, value))
            if user.is_call:
                self._call(carrier, user)
            elif user.opcode == "load":
                self._read(carrier, user)
            elif user.opcode == "ret":
                self._leave(visit, None, place, user)
            elif user.opcode == "store":
                if user.value is value:
                    self._store(carrier, user)
            elif user.opcode in ("atomicrmw", "cmpxchg"):
                if user.operands[-1] is value:
                    self._write(visit, user.operands[0], place, user)
            else:
                for moved in self._computed(user, value, place):
                    self._add(visit, user, moved)

    def _may_hold(self, size: int | None, place: Place) -> bool:
        """Whether this many bytes may hold the whole of a pointer at this place."""
        offset = place[0] or 0
        return offset >= 0 and (size is None or offset + self._pointer_size <= size)

    def _computed(self, user: Instruction, value: Value, place: Place) -> Iterator[Place]:
        """Where the result of an instruction that touches no memory carries the pointer."""
        opcode, operands = user.opcode, user.operands
        if opcode in _SAME_BYTES:
            yield place
        elif opcode in _ARITHMETIC and _keeps_address(user, value):
            yield _strayed(place)
        elif opcode == "shufflevector":
            yield _moved(place, None)
        elif opcode == "getelementptr" and operands[0] is value:
            yield from self._stepped(user, place)
        elif opcode in ("extractvalue", "extractelement") and operands[0] is value:
            start = _offset(user, value.type, user.indices or [signed(operands[1])])
            inner = _moved(place, start and -start)
            if self._may_hold(_size(user, user.type), inner):
                yield inner
        elif opcode in ("insertvalue", "insertelement"):
            start = _offset(user, user.type, user.indices or [signed(operands[2])])
            if operands[1] is value:
                yield _moved(place, start)
            if operands[0] is value and (start is None or start != place[0]):
                yield place

    def _stepped(self, address: Instruction, place: Place) -> Iterator[Place]:
        if isinstance(address.type, Vector):
            place = _moved(place, None)
        if len(place) == 1:
            yield place
            return
        assert address.element_type
        whole, indices = Array(0, address.element_type), [*map(signed, address.operands[1:])]
        fixed = [*itertools.takewhile(lambda index: index is not None, indices)]
        start = _offset(address, whole, fixed)
        behind = _moved(place[1:], start and -start)
        if len(fixed) < len(indices):
            # A variable index stays inside the array that the constant ones have chosen.
            array = address.function.module.layout.member(whole, (index or 0 for index in fixed))
            if fixed and not self._may_hold(_size(address, array) or None, behind):
                return
            behind = _moved(behind, None)
        yield (place[0], *behind)

    # Memory

    def _store(self, carrier: _Carrier, store: Instruction) -> None:
        slots = stack_slots(store.function)
        if slots.slot_of(store):
            for reader in slots.reached(store):
                self._add(carrier.visit, reader, carrier.place)
        else:
            self._write(carrier.visit, store.pointer, carrier.place, store)

    def _write(self, visit: _Visit, address: Value, place: Place, writer: Instruction) -> None:
        """Note that the memory at an address now has the pointer at this place."""
        if len(place) >= _MOST_INDIRECTIONS:
            self.trail.lost.append(writer)
            return
        flow = pointer_flow(writer.function)
        inner = _moved(place, flow.offset(address))
        for origin, path in flow.origins(address):
            is_alloca = isinstance(origin, Instruction) and origin.opcode == "alloca"
            if isinstance(origin, (Argument, Instruction)):
                self._add(visit, origin, (_offset(origin, origin.type, path), *inner))
            if is_alloca and inner[0] is not None:
                self._stay(visit, origin, inner[0]).begin(writer)
            elif isinstance(origin, Argument) and not path:
                if not origin.attributes.has("byval"):
                    self._leave(visit, origin, inner, writer)
            elif not is_alloca:
                (self.trail.escapes if len(place) == 1 else self.trail.exposed).append(writer)

    def _stay(self, visit: _Visit, alloca: Value, offset: int) -> Stay:
        if (visit, alloca, offset) not in self._stays:
            assert isinstance(alloca, Instruction)
            self._stays[visit, alloca, offset] = Stay(alloca, offset, self._pointer_size)
        return self._stays[visit, alloca, offset]

    def _read(self, carrier: _Carrier, reader: Instruction) -> None:
        """Follow a load or a `memcpy` from an address."""
        visit, address, place = carrier
        behind = place[1:]
        size = signed(reader.arguments[2]) if reader.is_call else _size(reader, reader.type)
        if not behind or not self._may_hold(size, behind):
            return
        flow = pointer_flow(reader.function)
        (origin, _), *others = flow.origins(address)
        offset = _moved(behind, flow.offset(address))[0]
        stay = None if others or offset is None else self._stays.get((visit, origin, offset))
        if stay and not stay.covers(reader):
            self._early_reads.append((carrier, reader))  # a write may yet be found that reaches it
        elif reader.is_call:
            self._write(visit, reader.arguments[0], behind, reader)
        else:
            self._add(visit, reader, behind)

    # Calls

    def _call(self, carrier: _Carrier, call: Instruction) -> None:
        visit, value, place = carrier
        positions = [index for index, argument in enumerate(call.arguments) if argument is value]
        callee = self._callee_of(call) if positions else None
        for index in positions:
            is_copied = argument_attributes(call, index).has("byval")
            if is_copied and len(place) == 1:
                continue
            if callee and index < len(callee.arguments):
                self._enter(visit, call, callee.arguments[index], place)
            elif callee:
                self.trail.lost.append(call)  # it is among the variable arguments
            elif index == 1 and _copies_memory(call):
                self._read(carrier, call)
            elif _returns_argument(call, index):
                self._add(visit, call, _strayed(place))
            elif len(place) > 1 and not calls_any(call, "llvm."):
                self.trail.exposed.append(call)

    def _enter(self, caller: _Visit, call: Instruction, argument: Argument, place: Place) -> None:
        place = self._widened(argument, place)
        if (argument, place) not in self._visits:
            self._visits[argument, place] = _Visit()
            self._add(self._visits[argument, place], argument, place)
        visit = self._visits[argument, place]
        visit.callers.append((caller, call))
        self._returns += [(caller, call, *way) for way in visit.exits]

    def _leave(self, visit: _Visit, out: Argument | None, place: Place, by: Instruction) -> None:
        """The function gives its callers the pointer, in its result or behind an argument."""
        place = self._widened(by.function, place)
        if visit is self._first:
            if len(place) == 1:
                self.trail.escapes.append(by)
        elif (out, place) not in visit.exits:
            visit.exits.append((out, place))
            self._returns += [(*caller, out, place) for caller in visit.callers]

    def _return(self, visit: _Visit, call: Instruction, out: Argument | None, place: Place) -> None:
        if out is None:
            self._add(visit, call, place)
        elif out.index < len(call.arguments):
            self._write(visit, call.arguments[out.index], place, call)


def _keeps_address(arithmetic: Instruction, value: Value) -> bool:
    """Whether an address that is held as an integer gives another, rather than a distance."""
    left, right = arithmetic.operands
    if arithmetic.opcode == "sub":
        return left is value and not (isinstance(right, Instruction) and right.opcode == "ptrtoint")
    mask = signed(right if left is value else left)
    return arithmetic.opcode != "and" or mask is None or not 0 <= mask < _SMALLEST_ADDRESS


def _copies_memory(call: Instruction) -> bool:
    is_library = callee_name(call) in ("memcpy", "memmove") and len(call.arguments) == 3
    return is_library or calls_any(call, "llvm.memcpy.", "llvm.memmove.")


def _returns_argument(call: Instruction, index: int) -> bool:
    if argument_attributes(call, index).has("returned"):
        return True
    is_known = callee_name(call) in _RETURN_THEIR_FIRST or calls_any(call, *_ADDRESS_INTRINSICS)
    return index == 0 and is_known


def _own_callee(call: Instruction) -> Function | None:
    callee = call.function.module.function(callee_name(call))
    return callee if callee and callee.is_definition else None


def trail(
    argument: Argument | Instruction,
    path: Path = (),
    callee_of: CalleeOf = _own_callee,
    behind: int | None = None,
) -> Trail:
    """Follow a pointer argument or result, or the pointer at `path` in an aggregate one. With
    `behind`, follow the pointer that is stored so many bytes past that one.

    `callee_of` gives the definition that a call leads to, which may be in another module. A call
    that has none is among the `uses`, and what happens inside it is not seen. Nor is what happens
    to the pointer once it has escaped.
    """
    offset = _offset(argument, argument.type, path)
    return _Follower(argument, (offset,) if behind is None else (offset, behind), callee_of).run()
