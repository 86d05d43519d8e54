"""The arguments that a function is tried on. They lean to the edges, and to its own constants."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from irlink.fuzz.generate.probes.edges import edge_floats, edge_integers
from irlink.ir import Constant, Function, Pointer, Type, Value, Variable, Vector

from .interpreter.floats import FORMATS
from .interpreter.run import SPACING
from .interpreter.values import POISON, Allocation, Datum, is_float, lane_bits, members

_BUFFER_BYTES = 64
BUFFERS = {
    name: Allocation(
        name,
        start=(index + 1) * SPACING,
        size=_BUFFER_BYTES,
        align=SPACING,
        is_shared=True,
        initial=list(Random(index).randbytes(_BUFFER_BYTES - 24)) + [0] * 16 + [0xFF] * 8,
    )
    for index, name in enumerate(("buffer_a", "buffer_b"))
}
_OFFSETS = (0, 0, 0, 0, 0, 16, 16, 16, 16, 16, 32, 8, 4, 24, 20, 17, 18, 40, 48, 56, 60, 64)


class Place(NamedTuple):
    """A pointer that means the same in two modules: into a buffer or a global, or else null."""

    name: str = ""
    offset: int = 0


def _rounds_twice(random: Random, wide: int, narrow: int) -> int:
    """Just past halfway between two narrow floats, and exactly halfway once it is a wide one."""
    top = FORMATS[wide].fraction_bits + random.randrange(2, 11)
    return (1 << top) + (1 << top - FORMATS[narrow].fraction_bits - 1) + 1


class Arguments:
    def __init__(self, function: Function, seed: int) -> None:
        self._random = Random(seed)
        self._integers: list[int] = []
        self._floats: list[float] = []
        self._variables: list[str] = []
        for instruction in function.instructions():
            for operand in instruction.operands:
                self._note(operand)

    def _note(self, value: Value) -> None:
        if isinstance(value, Variable) and value.linkage not in ("internal", "private"):
            self._variables.append(value.name)
        elif isinstance(value, Constant):
            if isinstance(number := value.value, int):
                self._integers.append(number)
            elif number is not None:
                self._floats.append(number)
            elif isinstance(value.type, Vector):
                for lane in value.operands:
                    self._note(lane)

    def row(self, types: Sequence[Type]) -> list[Datum]:
        earlier: dict[Type, list[Datum]] = {}
        # All small at once, so that loops end and indices stay in bounds.
        is_tame = self._random.random() < 0.2
        return [self._value(type_, earlier, is_tame) for type_ in types]

    def _value(self, type_: Type, earlier: dict[Type, list[Datum]], is_tame: bool) -> Datum:
        if (parts := members(type_)) is not None:
            return tuple(self._value(part, earlier, is_tame) for part in parts)
        if not is_tame and self._random.random() < 0.05:
            return POISON
        alike = earlier.setdefault(type_, [])
        if isinstance(type_, Pointer):
            alike.append(self._pointer(alike, is_tame))
        elif is_float(type_):
            alike.append(self._float(lane_bits(type_), alike))
        else:
            bits = lane_bits(type_)
            number = self._random.randrange(7) if is_tame else self._integer(bits, alike)
            alike.append(number % 2**bits)
        return alike[-1]

    def _integer(self, bits: int, alike: Sequence[int]) -> int:
        random, roll = self._random, self._random.random()
        if roll < 0.25 and alike:
            other = random.choice(alike)
            return random.choice((other, other, other, other + 1, other - 1, -other, ~other))
        if roll < 0.5 and self._integers:
            near, other = random.choice(self._integers), random.choice(self._integers)
            top = 1 << bits - 1
            related = (
                near,
                near,
                near,
                -near,
                near - other,
                near + other,
                near ^ other,
                top - near,
            )
            return random.choice(related) + random.choice((0, 0, 0, 1, -1))
        if roll > 0.96 and bits == 64:
            return _rounds_twice(random, wide=64, narrow=32) * random.choice((1, 1, -1))
        return random.getrandbits(bits) if roll > 0.88 else random.choice(edge_integers(bits))

    def _float(self, bits: int, alike: Sequence[int]) -> int:
        random, roll, form = self._random, self._random.random(), FORMATS[bits]
        if roll < 0.25 and alike:
            return random.choice(alike) ^ random.choice((0, form.sign))
        if roll < 0.35 and self._floats:
            return form.write(random.choice(self._floats)) ^ random.choice((0, 0, form.sign))
        if roll > 0.96 and bits == 64:
            return form.write(_rounds_twice(random, wide=32, narrow=16) / 2**30)
        if roll > 0.85:
            return form.write(random.uniform(-9, 9))
        return form.write(random.choice(edge_floats(bits)))

    def _pointer(self, alike: Sequence[Place], is_tame: bool) -> Place:
        random, roll = self._random, self._random.random()
        if roll < 0.4 and alike and (other := random.choice(alike)).name:
            return Place(other.name, other.offset + random.choice((0, 0, 0, 0, 1, 2, 4, -4, 8)))
        if 0.4 < roll < 0.55 and self._variables:
            return Place(random.choice(self._variables))
        if roll > 0.88 and not is_tame:
            return Place()
        return Place(random.choice(list(BUFFERS)), random.choice(_OFFSETS))
