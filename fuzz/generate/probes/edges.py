"""The numbers at which rewrites go wrong. One that is listed twice is drawn twice as often."""

from __future__ import annotations

import math
import struct
from functools import cache

# For each width: the bits of the fraction, the greatest exponent, and the code for `struct`.
_FLOATS = {16: (10, 15, "e"), 32: (23, 127, "f"), 64: (52, 1023, "d")}


@cache
def edge_integers(bits: int) -> tuple[int, ...]:
    """As bits, from 0."""
    sign, half = 1 << bits - 1, 1 << bits // 2
    simplest = [0] * 14 + [1] * 9 + [-1] * 9 + [2] * 4
    extremes = [sign] * 6 + [sign - 1] * 5 + [sign + 1, sign - 2, sign >> 1, -2, -2]
    small = [3, 3, 4, 4, 5, 6, 7, 8, 8, 10, 12, 15, 16, -3, -4, -8, bits - 1, bits]
    halves = [half, half - 1, -half, half >> 1, (half >> 1) - 1, -(half >> 1), half + 1]
    borders = [127, 128, 255, 256, 2**24 + 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1, 2**64]
    patterns = [2**bits // 3, 2**bits // 3 * 2, 2**bits // 17, 100]
    fitting = [number for number in borders if number < sign]
    listed = simplest + extremes + small + halves + fitting + patterns
    return tuple(number % 2**bits for number in listed)


@cache
def edge_floats(bits: int) -> tuple[float, ...]:
    """Each is exact in a float of this width."""
    fraction, exponent, code = _FLOATS[bits]
    step, least_normal = 2.0**-fraction, 2.0 ** (1 - exponent)
    greatest = (2 - step) * 2.0**exponent
    special = [0.0] * 7 + [1.0] * 4 + [math.inf] * 3 + [2.0] * 2
    ordinary = [0.5, 1.5, 2.5, 3.0, 10.0, 0.1, 1 / 3, 0.5 - step / 4, 1 + step, step / 2]
    limits = [greatest, least_normal, least_normal * step, 2 / step, 1 / step + 1]
    integers = [127.0, 128.0, 255.5, 256.0, 2.0**31, 2.0**32, 2.0**63, 1e20]
    sizes = [*special, *ordinary, *limits, *(size for size in integers if size < greatest)]
    exact = [struct.unpack(code, struct.pack(code, size))[0] for size in sizes]
    common = exact[: len(special) + len(ordinary)]
    return (*exact, *common, *(-size for size in exact), *[math.nan] * 7)
