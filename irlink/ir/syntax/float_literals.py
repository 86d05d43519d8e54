"""Spells the float literals of LLVM 23 as LLVM 22 does, bit for bit.

They are `f0x` and the bits, `+inf`, `-qnan`, `+nan(0x1)` and `+snan(0x1)` with a payload, C's
`0x1.8p+1`, and decimals, which are now rounded to their type.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple


class _Format(NamedTuple):
    exponent: int  # bits
    fraction: int
    prefix: str
    leading_one: int = 0  # 1 if it is stored

    @property
    def bits(self) -> int:
        return 1 + self.exponent + self.leading_one + self.fraction

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def special(self) -> int:
        """The exponent of infinities and NaNs."""
        return (1 << self.exponent) - 1

    def packed(self, is_negative: bool, exponent: int, fraction: int) -> int:
        head = (is_negative << self.exponent | exponent) << self.leading_one
        return (head | (self.leading_one and exponent > 0)) << self.fraction | fraction

    def nearest(self, is_negative: bool, size: Fraction) -> int | None:
        """The bits, with ties to even. None if it overflows, or underflows to zero."""
        if not size:
            return self.packed(is_negative, 0, 0)
        power = size.numerator.bit_length() - size.denominator.bit_length()
        power = max(power - (size < Fraction(2) ** power), 1 - self.bias)
        digits = round(size / Fraction(2) ** (power - self.fraction))
        carry, fraction = divmod(digits, 2**self.fraction)  # 0 if subnormal, 2 if rounded up
        exponent = power + self.bias - 1 + carry
        is_in_range = digits and exponent < self.special
        return self.packed(is_negative, exponent, fraction) if is_in_range else None


_FLOAT, _DOUBLE = _Format(8, 23, "0x"), _Format(11, 52, "0x")
_FORMATS = {
    "half": _Format(5, 10, "0xH"),
    "bfloat": _Format(8, 7, "0xR"),
    "float": _FLOAT,
    "double": _DOUBLE,
    "x86_fp80": _Format(15, 63, "0xK", leading_one=1),
    "fp128": _Format(15, 112, "0xL"),
    "ppc_fp128": _DOUBLE._replace(prefix="0xM"),  # the first of its two doubles
}
_WORD = 2**64
_HEX = "[0-9a-fA-F]"
_TYPE_OR_LITERAL = re.compile(
    rf"(?<![-+\w$.@%!#^])(?:(?P<type>{'|'.join(_FORMATS)}|%[-\w$.]++)|f0x{_HEX}++"
    rf"|[-+](?:inf|qnan|s?nan\(0x{_HEX}++\))"
    rf"|[-+]?0x{_HEX}{{1,999}}+\.{_HEX}{{0,999}}+[pP][-+]?\d{{1,5}}+"
    r"|[-+]?\d{1,999}+\.\d{0,999}+(?:[eE][-+]?\d{1,4}+)?)(?![-\w$.:])",
    re.ASCII,
)
_ALIAS = re.compile(rf"(%[-\w$.]++)\s*+=\s*+type\s++({'|'.join(_FORMATS)})\b", re.ASCII)


def _size(literal: str) -> Fraction:
    if "x" not in literal:
        return abs(Fraction(literal))
    whole, fraction, power = re.split("[.pP]", literal.lstrip("+-"))
    return int(whole + fraction, 16) * Fraction(2) ** (int(power) - 4 * len(fraction))


def _bits(type_: str, literal: str) -> int | None:
    form, is_negative = _FORMATS[type_], literal[0] == "-"
    if literal[0] == "f":
        width = 128 if type_ == "ppc_fp128" else form.bits
        return int(literal[3:], 16) if 4 * len(literal[3:]) == width else None
    quiet = 2 ** (form.fraction - 1)
    word, _, digits = literal[1:].partition("(")
    payload = int(digits.removesuffix(")") or "0", 16)
    fractions = {"inf": 0, "qnan": quiet, "nan": quiet | payload, "snan": payload}
    if word not in fractions:
        return form.nearest(is_negative, _size(literal))
    is_valid = payload < quiet and (payload or word != "snan")
    return form.packed(is_negative, form.special, fractions[word]) if is_valid else None


def _widened(bits: int) -> int | None:
    """The double that a float is. No conversion of the machine's would keep a NaN signalling."""
    head, fraction = divmod(bits, 2**_FLOAT.fraction)
    sign, exponent = divmod(head, 2**_FLOAT.exponent)
    if not exponent:
        size = Fraction(fraction, 2 ** (_FLOAT.bias - 1 + _FLOAT.fraction))
        return _DOUBLE.nearest(bool(sign), size)
    is_special = exponent == _FLOAT.special
    exponent = _DOUBLE.special if is_special else exponent - _FLOAT.bias + _DOUBLE.bias
    return _DOUBLE.packed(bool(sign), exponent, fraction << _DOUBLE.fraction - _FLOAT.fraction)


def _is_old_decimal(type_: str, literal: str) -> bool:
    """LLVM 22 reads a decimal as a double, which must then fit the type exactly."""
    form = _FORMATS[type_]
    if "x" in literal or "n" in literal or form.prefix in ("0xK", "0xL", "0xM"):
        return False
    size = abs(float(literal))
    if form is _DOUBLE or size in (0, float("inf")):
        return True
    digits = f"{Fraction(size).numerator:b}".rstrip("0")
    least = Fraction(2) ** (1 - form.bias - form.fraction)
    return len(digits) <= form.fraction + 1 and Fraction(size) % least == 0


@lru_cache(maxsize=2**12)
def older_spelling(type_: str, literal: str) -> str | None:
    """None if LLVM 22 reads it as it is, or if no LLVM does."""
    bits = None if _is_old_decimal(type_, literal) else _bits(type_, literal)
    if bits is not None and type_ == "float":
        bits = _widened(bits)
    if bits is None:
        return None
    form = _FORMATS[type_]
    if type_.endswith("128"):
        return f"{form.prefix}{bits % _WORD:016X}{bits // _WORD:016X}"
    return f"{form.prefix}{bits:0{16 if type_ == 'float' else form.bits // 4}X}"


def respelled_literals(masked: str) -> Iterator[tuple[int, int, str]]:
    """The edits for a masked text. A literal has the float type that was named last before it."""
    type_, types = "double", {name: name for name in _FORMATS} | dict(_ALIAS.findall(masked))
    for found in _TYPE_OR_LITERAL.finditer(masked):
        if found["type"]:
            type_ = types.get(found["type"], type_)
        elif older := older_spelling(type_, found[0]):
            yield *found.span(), older
