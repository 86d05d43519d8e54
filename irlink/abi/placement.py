"""Where each value of a signature travels: in which register, or where on the stack.

This follows LLVM's code generators, not the C rules of the ABI documents: a front end has
applied those already. An aggregate is taken apart into its scalars, a scalar into pieces that fit
a register, and each piece takes the next free register of its class or else a slot on the stack.
Each target has a `Machine` in a file of its own, which the tests hold against `llc`.

What those do not cover (other targets and conventions, scalable or odd vectors) is placed
`by_type`: each value has a place of its own, where only an equal type agrees with it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from irlink.ir.data_layout import align_up
from irlink.ir.syntax.types import FLOAT_BITS, PTR, VOID, Integer, Pointer, Primitive, Type, Vector

from .signatures import Signature, Value

STACK = "stack"
RESULT = -1  # the owner of a result's slots, and of the hidden pointer to a large result


class Unmodelled(Exception):
    """The signature holds something whose way of travelling is not known here."""


class Slot(NamedTuple):
    """One piece of a value, and where it is."""

    owner: int  # the number of the parameter, from 0, or RESULT
    # "integer", "vector" or the name of a floating-point type; "byval" for a copy on the stack,
    # "indirect" for the address of a copy, and "sret" for the address of the result.
    kind: str
    bits: int  # for the last three, of the memory
    place: str = ""  # a register, or STACK
    offset: int = 0
    extension: str = ""  # "zeroext" or "signext": the sender must, and the receiver may rely on it
    extended_bits: int = 0
    address_space: int | None = None  # of a pointer
    is_soft: bool = False  # a float that its function keeps out of the float registers

    @property
    def is_integer(self) -> bool:
        return self.kind in ("integer", "indirect", "sret")


class Placement(NamedTuple):
    arguments: list[Slot]
    results: list[Slot]


class Frame:
    """The registers and the stack that are still free."""

    def __init__(self, integers: Sequence[str], vectors: Sequence[str], top: int = 0) -> None:
        self.integers, self.vectors, self.top = list(integers), list(vectors), top

    def registers(self, slot: Slot) -> list[str]:
        return self.integers if slot.is_integer or slot.is_soft else self.vectors

    def push(self, slot: Slot, size: int, alignment: int) -> Slot:
        offset = align_up(self.top, alignment)
        self.top = offset + size
        return slot._replace(place=STACK, offset=offset)

    def take(self, slot: Slot) -> Slot | None:
        free = self.registers(slot)
        return slot._replace(place=free.pop(0)) if free else None


def machine_bytes(slot: Slot) -> int:
    """The size of the narrowest machine type that holds it."""
    return 8 if slot.kind == "sret" else 1 << ((slot.bits + 7) // 8 - 1).bit_length()


class Machine:
    """What the modelled targets share."""

    roles: ClassVar[dict[str, str]] = {}  # the register that each of `nest` and the like has
    # Conventions that differ from C's only in which registers survive the call.
    conventions: ClassVar[tuple[str, ...]] = (
        "",
        "fastcc",
        "coldcc",
        "preserve_mostcc",
        "preserve_allcc",
    )
    c_convention = ""  # another name for C's
    copies_onto_stack: ClassVar = True  # else `byval` is the address of the caller's copy
    counts_vector_arguments: ClassVar = False
    returns_result_pointer: ClassVar = False
    pops_result_pointer = False  # the callee takes it off the stack
    pointer_bits = 64
    register_bits = 64

    def place(self, signature: Signature) -> Placement:
        if signature.convention not in self.conventions:
            raise Unmodelled
        values = list(enumerate(signature.parameters))
        results = self._results(signature)
        if results is None:
            size = signature.result.size
            values.insert(0, (RESULT, Value("", PTR, "ptr", (PTR,), role="sret", memory_size=size)))
        frame, arguments = self._frame(signature), []
        for owner, value in values:
            pieces = self._pieces(owner, value, signature)
            if value.role == "byval" and self.copies_onto_stack:
                arguments += self._copy(frame, value, pieces[0][0])
            elif value.role in self.roles:
                arguments.append(pieces[0][0]._replace(place=self.roles[value.role]))
            else:
                is_variadic = signature.fixed is not None and owner >= signature.fixed
                arguments += self._argument(frame, value, pieces, is_variadic)
        return Placement(arguments, results or [])

    def traps(self, caller: Signature, callee: Signature) -> Iterator[int]:
        """The values, by owner, whose types make a call fail wherever they travel."""
        return iter(())

    def reaches_va_arg(self, caller: Signature, fixed: int) -> bool:
        """Whether the arguments after the first `fixed` are where a variadic callee looks."""
        return self.place(caller).arguments == self.place(caller._replace(fixed=fixed)).arguments

    def _copy(self, frame: Frame, value: Value, whole: Slot) -> list[Slot]:
        word = self.register_bits // 8
        size = max(word, align_up(value.memory_size, word))
        return [frame.push(whole, size, max(word, value.alignment))]

    def _pieces(self, owner: int, value: Value, signature: Signature) -> list[list[Slot]]:
        """For each scalar of the value, the pieces that it is cut into."""
        if value.scalars is None or value.role in ("inalloca", "preallocated"):
            raise Unmodelled
        if value.role == "byval" and not self.copies_onto_stack:
            return [[Slot(owner, "indirect", value.memory_size * 8)]]
        if value.role in ("byval", "sret"):
            return [[Slot(owner, value.role, value.memory_size * 8)]]
        if value.float_types and not self._models(signature.lacks or frozenset()):
            raise Unmodelled
        return [
            list(self._cut(owner, scalar, value.extension, signature)) for scalar in value.scalars
        ]

    def _models(self, lacks: frozenset[str]) -> bool:
        """Whether it is known here how floats travel in a function without these registers."""
        return not lacks

    def _cut(self, owner: int, type_: Type, extension: str, signature: Signature) -> Iterator[Slot]:
        match type_:
            case Pointer(space):
                is_ptr32 = space in (270, 271)
                bits = 32 if is_ptr32 else self.pointer_bits
                yield Slot(owner, "integer", bits, address_space=space)
            case Integer(bits) if bits <= 64 * 64:
                for start in range(0, bits, self.register_bits):
                    yield self._integer(owner, min(self.register_bits, bits - start), extension)
            case Primitive(name) if name in FLOAT_BITS and name != "ppc_fp128":
                yield from self._float(owner, name, signature)
            case Vector(count, element, False):
                yield from self._vector(owner, count, element, signature)
            case _:
                raise Unmodelled

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        extended = 32 if bits <= 32 else 64
        return Slot(owner, "integer", bits, extension=extension, extended_bits=extended)

    def _float(self, owner: int, name: str, signature: Signature) -> Iterator[Slot]:
        yield Slot(owner, name, FLOAT_BITS[name])

    def _vector(
        self, owner: int, count: int, element: Type, signature: Signature
    ) -> Iterator[Slot]:
        raise Unmodelled

    def _frame(self, signature: Signature) -> Frame:
        raise NotImplementedError

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        raise NotImplementedError

    def _results(self, signature: Signature) -> list[Slot] | None:
        """None if the result is too large for registers, and so goes through a hidden pointer."""
        raise NotImplementedError

    def _result_pieces(self, signature: Signature) -> list[Slot]:
        pieces = self._pieces(RESULT, signature.result, signature)
        return [slot for scalar in pieces for slot in scalar]


def lane_bits(element: Type) -> int:
    match element:
        case Pointer(0):
            return 64
        case Integer(8 | 16 | 32 | 64 as bits):
            return bits
        case Primitive("half" | "float" | "double" as name):
            return FLOAT_BITS[name]
    raise Unmodelled


def split_vector(owner: int, count: int, element: Type, widest: int) -> Iterator[Slot]:
    bits = count * lane_bits(element)
    if (count & (count - 1) and (count, bits) != (3, 96)) or bits > 64 * widest:
        raise Unmodelled
    for _ in range(0, bits, widest):
        yield Slot(owner, "vector", min(bits, widest))


def by_type(signature: Signature) -> Placement:
    def slot(owner: int, value: Value) -> Slot:
        place = "result" if owner == RESULT else f"argument {owner + 1}"
        kind = f"{value.form} {value.role} {value.memory_size} {value.in_register}"
        if value.float_types:
            kind += f" {sorted(signature.lacks or ())}"
        bits = value.type.bits if isinstance(value.type, Integer) else 0
        return Slot(owner, kind, bits, place, 0, value.extension, max(bits, 64))

    results = [] if signature.result.type == VOID else [slot(RESULT, signature.result)]
    return Placement([slot(*each) for each in enumerate(signature.parameters)], results)
