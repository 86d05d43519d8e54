"""Where each value of a signature travels: in which register, or where on the stack.

This follows LLVM's code generators, not the C rules of the ABI documents: a front end has
applied those already. An aggregate is taken apart into its scalars, a scalar into pieces that fit
a register, and each piece takes the next free register of its class or else a slot on the stack.
The tests hold this model against `llc`.

What it does not cover (other targets and conventions, scalable or odd vectors) is placed
`by_type`: each value has a place of its own, where only an equal type agrees with it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from irlink.ir.data_layout import align_up
from irlink.ir.syntax.types import (
    FLOAT_BITS,
    PTR,
    VOID,
    Array,
    Integer,
    Pointer,
    Primitive,
    Type,
    Vector,
)
from irlink.ir.target import Triple

from .signatures import Signature, Value

STACK = "stack"
RESULT = -1  # the owner of a result's slots, and of the hidden pointer to a large result
# Conventions that differ from C's only in which registers survive the call.
_LIKE_C = ("", "fastcc", "coldcc", "preserve_mostcc", "preserve_allcc")

# How many of the four vector registers for results can hold a scalar of each type.
_X86_RESULT_REGISTERS = {"half": 3, "bfloat": 3, "float": 2, "double": 2, "fp128": 2, "x86_fp80": 0}


class Unmodelled(Exception):
    """The signature holds something whose way of travelling is not known here."""


class Slot(NamedTuple):
    """One piece of a value, and where it is."""

    owner: int  # the number of the parameter, from 0, or RESULT
    kind: str  # "integer", "vector", "byval", "sret", or the name of another type
    bits: int  # for "byval" and "sret", of the memory
    place: str = ""  # a register, or STACK
    offset: int = 0
    extension: str = (
        ""  # "zeroext" or "signext", if the sender must and the receiver may rely on it
    )
    extended_bits: int = 0
    address_space: int | None = None  # of a pointer

    @property
    def is_integer(self) -> bool:
        return self.kind in ("integer", "sret")


class Placement(NamedTuple):
    arguments: list[Slot]
    results: list[Slot]


class _Frame:
    """The registers and the stack that are still free."""

    def __init__(self, integers: Sequence[str], vectors: Sequence[str]) -> None:
        self.integers, self.vectors, self.top = list(integers), list(vectors), 0

    def registers(self, slot: Slot) -> list[str]:
        return self.integers if slot.is_integer else self.vectors

    def push(self, slot: Slot, size: int, alignment: int) -> Slot:
        offset = align_up(self.top, alignment)
        self.top = offset + size
        return slot._replace(place=STACK, offset=offset)

    def take(self, slot: Slot) -> Slot | None:
        free = self.registers(slot)
        return slot._replace(place=free.pop(0)) if free else None


def _bytes(slot: Slot) -> int:
    """The size of the narrowest machine type that holds it."""
    return 8 if slot.kind == "sret" else 1 << ((slot.bits + 7) // 8 - 1).bit_length()


class Machine:
    """What the modelled targets share."""

    roles: ClassVar[dict[str, str]]
    counts_vector_arguments: ClassVar[bool] = False
    c_convention: ClassVar[str] = ""  # another name for C's

    def __init__(self, is_darwin: bool) -> None:
        self.is_darwin = is_darwin

    def place(self, signature: Signature) -> Placement:
        if signature.convention not in _LIKE_C:
            raise Unmodelled
        values = list(enumerate(signature.parameters))
        results = self._results(signature)
        if results is None:
            size = signature.result.size
            values.insert(0, (RESULT, Value("", PTR, "ptr", (PTR,), 8, "", "sret", size)))
        frame, arguments = self._frame(), []
        for owner, value in values:
            pieces = self._pieces(owner, value, signature)
            if value.role == "byval":
                size, alignment = max(8, align_up(value.memory_size, 8)), max(8, value.alignment)
                arguments.append(frame.push(pieces[0][0], size, alignment))
            elif value.role in self.roles:
                arguments.append(pieces[0][0]._replace(place=self.roles[value.role]))
            else:
                is_variadic = signature.fixed is not None and owner >= signature.fixed
                arguments += self._argument(frame, value, pieces, is_variadic)
        return Placement(arguments, results or [])

    def _pieces(self, owner: int, value: Value, signature: Signature) -> list[list[Slot]]:
        """For each scalar of the value, the pieces that it is cut into."""
        if value.scalars is None or value.role in ("inalloca", "preallocated"):
            raise Unmodelled
        if value.role in ("byval", "sret"):
            return [[Slot(owner, value.role, value.memory_size * 8)]]
        return [list(self._cut(owner, each, value.extension, signature)) for each in value.scalars]

    def _cut(self, owner: int, type_: Type, extension: str, signature: Signature) -> Iterator[Slot]:
        match type_:
            case Pointer(space):
                yield Slot(owner, "integer", _pointer_bits(space), address_space=space)
            case Integer(bits) if bits <= 64 * 64:
                for start in range(0, bits, 64):
                    yield self._integer(owner, min(64, bits - start), extension)
            case Primitive(name) if name in FLOAT_BITS and name != "ppc_fp128":
                yield Slot(owner, name, FLOAT_BITS[name])
            case Vector(count, element, False):
                yield from self._vector(owner, count, element, signature)
            case _:
                raise Unmodelled

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        extended = 32 if bits <= 32 else 64
        return Slot(owner, "integer", bits, extension=extension, extended_bits=extended)

    def _vector(
        self, owner: int, count: int, element: Type, signature: Signature
    ) -> Iterator[Slot]:
        raise NotImplementedError

    def _frame(self) -> _Frame:
        raise NotImplementedError

    def _argument(
        self, frame: _Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        raise NotImplementedError

    def _results(self, signature: Signature) -> list[Slot] | None:
        """None if the result is too large for registers, and so goes through a hidden pointer."""
        raise NotImplementedError


def _pointer_bits(address_space: int) -> int:
    return 32 if address_space in (270, 271) else 64  # `__ptr32`


def _lane_bits(element: Type) -> int:
    match element:
        case Pointer(0):
            return 64
        case Integer(8 | 16 | 32 | 64 as bits):
            return bits
        case Primitive("half" | "float" | "double" as name):
            return FLOAT_BITS[name]
    raise Unmodelled


def _split_vector(owner: int, count: int, element: Type, widest: int) -> Iterator[Slot]:
    bits = count * _lane_bits(element)
    if (count & (count - 1) and (count, bits) != (3, 96)) or bits > 64 * widest:
        raise Unmodelled
    for _ in range(0, bits, widest):
        yield Slot(owner, "vector", min(bits, widest))


class X86(Machine):
    """x86-64 System V."""

    roles: ClassVar = {"nest": "r10", "swiftself": "r13", "swifterror": "r12", "swiftasync": "r14"}
    counts_vector_arguments = True
    c_convention = "x86_64_sysvcc"

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        slot = super()._integer(owner, bits, extension)
        if owner == RESULT and not self.is_darwin and bits in (1, 8, 16):
            return slot._replace(extended_bits=max(8, bits))
        return slot

    def _vector(
        self, owner: int, count: int, element: Type, signature: Signature
    ) -> Iterator[Slot]:
        if count == 1 and _lane_bits(element):
            return self._cut(owner, element, "", signature)
        return _split_vector(owner, count, element, signature.vector_bits or 128)

    def _frame(self) -> _Frame:
        return _Frame(("rdi", "rsi", "rdx", "rcx", "r8", "r9"), [f"xmm{n}" for n in range(8)])

    def _argument(
        self, frame: _Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        if value.type == Integer(128) and len(frame.integers) < 2:
            low, high = pieces[0]
            yield from (frame.push(low, 8, 16), frame.push(high, 8, 8))
            return
        for slot in (slot for scalar in pieces for slot in scalar):
            size = max(16 if slot.kind == "vector" else 8, _bytes(slot))
            taken = None if slot.kind == "x86_fp80" else frame.take(slot)
            yield taken or frame.push(slot, size, size)

    def _results(self, signature: Signature) -> list[Slot] | None:
        frame = _Frame(("rax", "rdx", "rcx"), [f"xmm{n}" for n in range(4)])
        x87, slots = ["st0", "st1"], []
        for slot in (s for each in self._pieces(RESULT, signature.result, signature) for s in each):
            if 4 - len(frame.vectors) >= _X86_RESULT_REGISTERS.get(slot.kind, 5):
                if not x87 or slot.kind not in ("float", "double", "x86_fp80"):
                    return None
                slots.append(slot._replace(place=x87.pop(0)))
            elif taken := frame.take(slot):
                slots.append(taken)
            else:
                return None
        return slots


class AArch64(Machine):
    """AAPCS64, and Apple's variant of it."""

    roles: ClassVar = {
        **{"sret": "x8", "nest": "x15"},
        **{"swiftself": "x20", "swifterror": "x21", "swiftasync": "x22"},
    }

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        return super()._integer(owner, bits, extension or "zeroext" * (bits == 1))

    def _vector(
        self, owner: int, count: int, element: Type, signature: Signature
    ) -> Iterator[Slot]:
        if count * _lane_bits(element) < 64:  # its lanes are widened or taken apart
            raise Unmodelled
        return _split_vector(owner, count, element, 128)

    def _frame(self) -> _Frame:
        return _Frame([f"x{n}" for n in range(8)], [f"v{n}" for n in range(8)])

    def _argument(
        self, frame: _Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        if is_variadic and self.is_darwin:
            frame.integers, frame.vectors = [], []
        is_packed = self.is_darwin and not is_variadic
        slots = [slot for scalar in pieces for slot in scalar]
        if any(slot.kind == "x86_fp80" for slot in slots):
            raise Unmodelled
        is_block = _is_block(value, slots)
        if is_block and len(frame.registers(slots[0])) < len(slots):
            frame.registers(slots[0]).clear()
            size = _bytes(slots[0])
            natural = 16 if len(pieces[0]) > 1 else size
            alignment = max(min(16, value.alignment or natural), 1 if self.is_darwin else 8)
            frame.top = align_up(frame.top, alignment)
            yield from (frame.push(slot, size, 1) for slot in slots)
            return
        for scalar in pieces:
            is_wide = len(scalar) > 1 and scalar[0].is_integer
            if is_wide and scalar[0].owner != RESULT and not is_block:
                # It starts in an even register, or else 16-byte aligned.
                left = len(frame.integers)
                del frame.integers[: left == 1 if self.is_darwin else left % 2]
                frame.top = frame.top if frame.integers else align_up(frame.top, 16)
            for slot in scalar:
                size = _bytes(slot) if is_packed and not is_wide else max(8, _bytes(slot))
                if slot.is_integer and not isinstance(value.type, Integer):
                    size = max(4, size)
                yield frame.take(slot) or frame.push(slot, size, size)

    def _results(self, signature: Signature) -> list[Slot] | None:
        value = signature.result
        slots = self._argument(self._frame(), value, self._pieces(RESULT, value, signature), False)
        placed = list(slots)
        return None if any(slot.place == STACK for slot in placed) else placed


def _is_block(value: Value, slots: list[Slot]) -> bool:
    """An array of like members goes wholly in registers or wholly on the stack."""
    members = {Integer(64) if isinstance(s, Pointer) else s for s in value.scalars or ()}
    if not isinstance(value.type, Array) or len(members) != 1:
        return False
    return not slots[0].is_integer or slots[0].bits > 32


def machine_for(text: str) -> Machine | None:
    """The model of the target with this triple, if there is one. No triple means x86-64."""
    triple = Triple.parse(text)
    model = {"": X86, "x86_64": X86, "aarch64": AArch64}.get(triple.architecture)
    if model is None or triple.system == "windows" or triple.has_short_pointers:
        return None
    return model(triple.system == "darwin")


def by_type(signature: Signature) -> Placement:
    def slot(owner: int, value: Value) -> Slot:
        place = "result" if owner == RESULT else f"argument {owner + 1}"
        kind = f"{value.form} {value.role} {value.memory_size} {value.in_register}"
        bits = value.type.bits if isinstance(value.type, Integer) else 0
        return Slot(owner, kind, bits, place, 0, value.extension, max(bits, 64))

    results = [] if signature.result.type == VOID else [slot(RESULT, signature.result)]
    return Placement([slot(*each) for each in enumerate(signature.parameters)], results)
