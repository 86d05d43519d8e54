"""The types of a probe's values, and their constants."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from functools import cache

from .choices import Choices
from .edges import edge_floats, edge_integers

_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    """Made only by `shape`, so that equal ones are the same object."""

    kind: str  # "int", "float", "pointer", or "pair" for an integer and whether it overflowed
    bits: int
    lanes: int  # 0 for a scalar
    text: str
    suffix: str  # in the name of an intrinsic

    def __str__(self) -> str:
        return self.text

    @property
    def lane(self) -> Shape:
        return shape(self.kind, self.bits, 0)

    @property
    def size(self) -> int:
        return (self.bits * (self.lanes or 1) + 7) // 8

    def like(self, kind: str, bits: int) -> Shape:
        return shape(kind, bits, self.lanes)


@cache
def shape(kind: str, bits: int, lanes: int, /) -> Shape:
    text = suffix = f"i{bits}"
    if kind == "float":
        text, suffix = _FLOAT_NAMES[bits], f"f{bits}"
    elif kind == "pointer":
        text, suffix = "ptr", "p0"
    if lanes:
        text, suffix = f"<{lanes} x {text}>", f"v{lanes}{suffix}"
    if kind == "pair":
        text, suffix = f"{{ {text}, {shape('int', 1, lanes)} }}", f"pair.{suffix}"
    return Shape(kind, bits, lanes, text, suffix)


BOOL, BYTE, INDEX = shape("int", 1, 0), shape("int", 8, 0), shape("int", 64, 0)
POINTER = shape("pointer", 64, 0)


def spelled(of: Shape, number: float) -> str:
    """One lane. An integer wraps around."""
    if of.kind == "pointer":
        return "null"
    if of.kind == "float":
        is_short = math.isfinite(number) and float(f"{number:e}") == number
        return f"{number:e}" if is_short else f"0x{struct.pack('>d', number).hex().upper()}"
    if of.bits == 1:
        return "true" if int(number) & 1 else "false"
    sign = 1 << of.bits - 1
    return str((int(number) + sign) % (2 * sign) - sign)


def vector(of: Shape, lanes: list[str]) -> str:
    return f"<{', '.join(f'{of.lane} {lane}' for lane in lanes)}>"


def splat(of: Shape, number: float) -> str:
    if of.kind == "pair":
        return "zeroinitializer"
    return vector(of, [spelled(of, number)] * of.lanes) if of.lanes else spelled(of, number)


def edge_number(choices: Choices, of: Shape, role: str = "") -> float:
    """It always takes two decisions, so that a change to one leaves the later ones in place."""
    manner = choices.fraction()
    if of.kind == "float":
        return choices.pick(edge_floats(of.bits))
    if role == "amount" and manner < 0.96:
        common = (1, 1, 1, 2, 3, 4, of.bits - 1, of.bits - 1, of.bits // 2, 0)
        return choices.pick(common if manner < 0.7 else range(of.bits)) % of.bits
    if role == "lane":
        return choices.pick((0, 0, 0, 1, 1, 1, 2, 3))
    if manner < 0.2:
        power = 1 << choices.pick(range(of.bits))
        return power if manner < 0.1 else power - 1 if manner < 0.15 else -power
    if manner < 0.25:
        return int(choices.fraction() * 2**53) ** 3 >> 8
    return choices.pick(edge_integers(of.bits)) or (2 if role == "divisor" else 0)
