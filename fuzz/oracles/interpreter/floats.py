"""Instructions and intrinsics on one floating-point lane.

Which NaN an operation gives is not defined, so in the source the bits of every NaN are unknown.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING

from .integers import RELATIONS, limits
from .values import ANY, POISON, Action, Datum, Mark, Undecided, signed, strict

if TYPE_CHECKING:
    from .run import Run

# These let an optimiser compute something else, and set no bound on how far off it may be.
_INEXACT_FLAGS = frozenset({"reassoc", "arcp", "contract", "afn", "fast"})
CLASSES = ("snan", "qnan", "ninf", "nnorm", "nsub", "nzero", "pzero", "psub", "pnorm", "pinf")


class Format:
    def __init__(self, bits: int, fraction_bits: int, code: str) -> None:
        self.bits, self.fraction_bits = bits, fraction_bits
        self.sign = 1 << bits - 1
        self.infinity = self.sign - (1 << fraction_bits)
        self.quiet = 1 << fraction_bits - 1
        self._packing = struct.Struct(">" + code)

    def read(self, bits: int) -> float:
        number: float = self._packing.unpack(bits.to_bytes(self.bits // 8))[0]
        return number

    def write(self, number: float) -> int:
        try:
            return int.from_bytes(self._packing.pack(number))
        except OverflowError:
            return self.infinity | self.sign * (number < 0)

    def nearest(self, exact: Fraction) -> float:
        """Going through a double would round twice."""
        size = abs(exact)
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        step = max(Fraction(2) ** (exponent - self.fraction_bits), Fraction(self.read(1)))
        rounded = round(size / step) * step
        number = float(rounded) if rounded < 2**1024 else math.inf
        return -number if exact < 0 else number

    def is_nan(self, bits: int) -> bool:
        return bits & ~self.sign > self.infinity

    def class_of(self, bits: int) -> str:
        size = bits & ~self.sign
        if size > self.infinity:
            return "qnan" if size & self.quiet else "snan"
        finite = "norm" if size >> self.fraction_bits else "sub" if size else "zero"
        return ("n" if bits & self.sign else "p") + ("inf" if size == self.infinity else finite)

    def exposed(self, run: Run, value: Datum) -> Datum:
        """A value whose bits are about to be looked at."""
        return ANY if run.is_source and type(value) is int and self.is_nan(value) else value


FORMATS = {16: Format(16, 10, "e"), 32: Format(32, 23, "f"), 64: Format(64, 52, "d")}


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _remainder(a: float, b: float) -> float:
    return math.fmod(a, b) if b and not math.isinf(a) else math.nan


def _whole(rounding: Callable[[Fraction], int]) -> Callable[[float], float]:
    return lambda a: math.copysign(rounding(Fraction(a)), a) if math.isfinite(a) else a


_ARITHMETIC: dict[str, Callable[..., float]] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": _divide,
    "frem": _remainder,
    "sqrt": lambda a: math.sqrt(a) if a >= 0 else math.nan,
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "round": _whole(lambda a: math.floor(abs(a) + Fraction(1, 2))),
    "roundeven": _whole(round),
    "rint": _whole(round),
    "nearbyint": _whole(round),
}
_EXTREMES = ("minnum", "maxnum", "minimum", "maximum", "minimumnum", "maximumnum")


def _extreme(name: str, form: Format) -> Action:
    pick = min if name.startswith("min") else max

    def extreme(run: Run, a: int, b: int) -> Datum:
        if form.is_nan(a) or form.is_nan(b):
            nan, other = (a, b) if form.is_nan(a) else (b, a)
            is_signalling = name[3:] == "num" and not nan & form.quiet
            return nan if name[3:] == "imum" or (is_signalling and run.choose(2)) else other
        if name[3:] == "num" and a != b and form.read(a) == form.read(b):
            return (a, b)[run.choose(2)]
        return pick(a, b, key=lambda bits: (form.read(bits), -(bits & form.sign)))

    return extreme


def _power(form: Format) -> Action:
    """Libraries round it in different ways, so only the special cases are known."""

    def power(run: Run, *values: int) -> Datum:
        base, exponent = map(form.read, values)
        if any(form.is_nan(value) and not value & form.quiet for value in values):
            raise Undecided("a power of a signalling NaN")
        is_ordinary = all(math.isfinite(each) and each for each in (base, exponent))
        if is_ordinary and base < 0 and not exponent.is_integer():
            return form.write(math.nan)
        if is_ordinary and run.is_source:
            return POISON
        if is_ordinary:
            raise Undecided("a power")
        if base == 0 and exponent < 0:
            return form.write(_divide(1, math.pow(base, -exponent)))
        return form.write(math.pow(base, exponent))

    return power


def _multiply_add(form: Format, may_round_twice: bool) -> Action:
    def multiply_add(run: Run, *values: int) -> int:
        a, b, c = map(form.read, values)
        if not (math.isfinite(a) and math.isfinite(b)):
            return form.write(a * b + c)
        if may_round_twice and run.choose(2):
            return form.write(form.read(form.write(a * b)) + c)
        if not math.isfinite(c):
            return form.write(c)
        exact = Fraction(a) * Fraction(b) + Fraction(c)
        return form.write(form.nearest(exact) if exact else a * b + c)

    return multiply_add


def operation(name: str, form: Format, flags: frozenset[str] = frozenset()) -> Action | None:
    """An instruction or an intrinsic whose operands and result are all of this format."""

    def copy_sign(run: Run, a: int, b: int) -> int:
        is_negative = run.choose(2) if run.is_source and form.is_nan(b) else b >= form.sign
        return a & ~form.sign | form.sign * is_negative

    def arithmetic(run: Run, *values: int) -> int:
        result = form.write(_ARITHMETIC[name](*map(form.read, values)))
        is_ordinary = 1 < result & ~form.sign < form.infinity
        return result ^ 1 if is_ordinary and flags & _INEXACT_FLAGS else result

    action: Action
    if name in _ARITHMETIC:
        action = arithmetic
    elif name in _EXTREMES:
        action = _extreme(name, form)
    elif name in ("fma", "fmuladd"):
        action = _multiply_add(form, name == "fmuladd")
    elif name == "pow":
        action = _power(form)
    elif name == "copysign":
        action = copy_sign
    elif name in ("fneg", "fabs"):
        action = lambda _, a: a ^ form.sign if name == "fneg" else a & ~form.sign  # noqa: E731
    else:
        return None
    return with_flags(strict(action), flags, form, form)


def with_flags(
    action: Action, flags: frozenset[str], given: Format | None, made: Format | None
) -> Action:
    """Apply fast-math flags to the operands, of the format `given`, and to the result."""
    if not flags:
        return action
    no_nans, no_infinities, no_signed_zeros = (
        bool(flags & {flag, "fast"}) for flag in ("nnan", "ninf", "nsz")
    )

    def passed(run: Run, value: Datum, form: Format | None) -> Datum:
        if form is None or type(value) is Mark:
            return POISON if form and (no_nans or no_infinities) else value
        size = value & ~form.sign
        if (no_nans and size > form.infinity) or (no_infinities and size == form.infinity):
            return POISON
        return form.sign * run.choose(2) if no_signed_zeros and not size else value

    def flagged(run: Run, *values: Datum) -> Datum:
        if run.is_source and flags & _INEXACT_FLAGS:
            return POISON
        return passed(run, action(run, *(passed(run, value, given) for value in values)), made)

    return flagged


def comparison(predicate: str, form: Format, flags: frozenset[str]) -> Action:
    def compare(_: Run, a: int, b: int) -> int:
        if predicate in ("true", "false"):
            return int(predicate == "true")
        if form.is_nan(a) or form.is_nan(b):
            return int(predicate[0] == "u")
        if predicate in ("ord", "uno"):
            return int(predicate == "ord")
        return int(RELATIONS[predicate[1:]](form.read(a), form.read(b)))

    return with_flags(strict(compare), flags, form, None)


def class_test(form: Format) -> Action:
    def test(run: Run, a: int, mask: int) -> int:
        place = run.choose(2) if run.is_source and form.is_nan(a) else None
        return mask >> (CLASSES.index(form.class_of(a)) if place is None else place) & 1

    return strict(test)


def conversion(name: str, old: int, new: int, flags: frozenset[str]) -> Action:
    """A cast from or to a float, or an intrinsic such as `fptosi.sat`."""
    least, most = limits(new, name.startswith("fptosi"))

    def from_integer(_: Run, a: int) -> Datum:
        if "nneg" in flags and signed(a, old) < 0:
            return POISON
        exact = signed(a, old) if name == "sitofp" else a
        form = FORMATS[new]
        return form.write(float(exact) if abs(exact) < 2**53 else form.nearest(Fraction(exact)))

    def to_integer(_: Run, a: int) -> Datum:
        number = FORMATS[old].read(a)
        if math.isfinite(number) and least <= int(number) <= most:
            return int(number) & (1 << new) - 1
        if not name.endswith(".sat"):
            return POISON
        return 0 if math.isnan(number) else (most if number > 0 else least) & (1 << new) - 1

    if name in ("sitofp", "uitofp"):
        return strict(from_integer, bool(flags))
    if name.startswith("fpto"):
        return strict(to_integer, not name.endswith(".sat"))
    given, made = FORMATS[old], FORMATS[new]
    return with_flags(strict(lambda _, a: made.write(given.read(a))), flags, given, made)
