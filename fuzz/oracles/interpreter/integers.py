"""Instructions and intrinsics on one integer lane."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

from .values import POISON, Action, Datum, Mark, Undefined, signed, strict

if TYPE_CHECKING:
    from .run import Run

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_EXACT = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def limits(bits: int, is_signed: bool) -> tuple[int, int]:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed else (0, (1 << bits) - 1)


def _fits(number: int, bits: int, is_signed: bool) -> bool:
    least, most = limits(bits, is_signed)
    return least <= number <= most


def _reader(bits: int, is_signed: bool) -> Callable[[int], int]:
    return (lambda number: signed(number, bits)) if is_signed else int


def _wrapping(opcode: str, bits: int, flags: frozenset[str]) -> Action:
    exact, mask = _EXACT[opcode], (1 << bits) - 1

    def compute(_: Run, a: int, b: int) -> Datum:
        result = exact(a, b)
        if "nuw" in flags and not 0 <= result <= mask:
            return POISON
        if "nsw" in flags and not _fits(exact(signed(a, bits), signed(b, bits)), bits, True):
            return POISON
        return result & mask

    return strict(compute, bool(flags))


def _shift(opcode: str, bits: int, flags: frozenset[str]) -> Action:
    mask = (1 << bits) - 1

    def shift(_: Run, a: Datum, b: Datum) -> Datum:
        if type(b) is Mark or b >= bits:
            return POISON
        if type(a) is Mark:
            return POISON if flags else a
        if opcode == "shl":
            loses_bits = "nuw" in flags and a << b > mask
            loses_sign = "nsw" in flags and not _fits(signed(a, bits) << b, bits, True)
            return POISON if loses_bits or loses_sign else a << b & mask
        if "exact" in flags and a >> b << b != a:
            return POISON
        return (signed(a, bits) if opcode == "ashr" else a) >> b & mask

    return shift


def _division(opcode: str, bits: int, flags: frozenset[str]) -> Action:
    mask, is_signed = (1 << bits) - 1, opcode[0] == "s"
    read = _reader(bits, is_signed)

    def divide(_: Run, a: Datum, b: Datum) -> Datum:
        if type(b) is Mark or b == 0:
            raise Undefined(f"it divides by {'poison' if b else 'zero'}")
        if is_signed and b == mask and (type(a) is Mark or a == 1 << bits - 1):
            raise Undefined("a signed division overflows")
        if type(a) is Mark:
            return POISON if flags else a
        a, b = read(a), read(b)
        quotient = abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)
        remainder = a - quotient * b
        if remainder and "exact" in flags:
            return POISON
        return (quotient if opcode.endswith("div") else remainder) & mask

    return divide


def binary(opcode: str, bits: int, flags: frozenset[str] = frozenset()) -> Action:
    if opcode in _EXACT:
        return _wrapping(opcode, bits, flags)
    if opcode in ("shl", "lshr", "ashr"):
        return _shift(opcode, bits, flags)
    if "disjoint" in flags:
        return strict(lambda _, a, b: POISON if a & b else a | b, may_poison=True)
    if logic := _LOGIC.get(opcode):
        return strict(lambda _, a, b: logic(a, b))
    return _division(opcode, bits, flags)


def comparison(predicate: str, bits: int, flags: frozenset[str]) -> Action:
    holds, read = RELATIONS[predicate[-2:]], _reader(bits, predicate[0] == "s")

    def compare(_: Run, a: int, b: int) -> Datum:
        if "samesign" in flags and (a ^ b) >> bits - 1:
            return POISON
        return int(holds(read(a), read(b)))

    return strict(compare, bool(flags))


def resize(opcode: str, old: int, new: int, flags: frozenset[str]) -> Action:
    def convert(_: Run, a: int) -> Datum:
        as_signed = signed(a, old)
        if (
            ("nneg" in flags and as_signed < 0)
            or ("nuw" in flags and not _fits(a, new, False))
            or ("nsw" in flags and not _fits(as_signed, new, True))
        ):
            return POISON
        return (as_signed if opcode == "sext" else a) & (1 << new) - 1

    return strict(convert, bool(flags))


def with_overflow(name: str, bits: int) -> tuple[Action, Action]:
    """The two results of an intrinsic such as `sadd.with.overflow`."""
    exact, is_signed = _EXACT[name[1:4]], name[0] == "s"
    read = _reader(bits, is_signed)
    overflows = strict(lambda _, a, b: int(not _fits(exact(read(a), read(b)), bits, is_signed)))
    return binary(name[1:4], bits), overflows


def intrinsic(name: str, bits: int, result_bits: int) -> Action | None:
    """`name` is without `llvm.` and its types."""
    mask, is_signed = (1 << result_bits) - 1, name[0] == "s"
    read, (least, most) = _reader(bits, is_signed), limits(bits, is_signed)

    def saturated(number: int) -> int:
        return max(least, min(most, number)) & mask

    def leading_zeros(_: Run, a: int, is_zero_poison: int) -> Datum:
        return POISON if is_zero_poison and not a else bits - a.bit_length()

    def trailing_zeros(run: Run, a: int, is_zero_poison: int) -> Datum:
        return (a & -a).bit_length() - 1 if a else leading_zeros(run, a, is_zero_poison)

    def absolute(_: Run, a: int, is_least_poison: int) -> Datum:
        return POISON if is_least_poison and a == 1 << bits - 1 else abs(signed(a, bits)) & mask

    match name:
        case "smax" | "umax":
            return strict(lambda _, a, b: max(a, b, key=read))
        case "smin" | "umin":
            return strict(lambda _, a, b: min(a, b, key=read))
        case "scmp" | "ucmp":
            return strict(lambda _, a, b: (read(a) > read(b)) - (read(a) < read(b)) & mask)
        case "sadd.sat" | "uadd.sat" | "ssub.sat" | "usub.sat":
            exact = _EXACT[name[1:4]]
            return strict(lambda _, a, b: saturated(exact(read(a), read(b))))
        case "sshl.sat" | "ushl.sat":
            return strict(lambda _, a, b: saturated(read(a) << b) if b < bits else POISON, True)
        case "fshl":
            return strict(lambda _, a, b, c: (a << bits | b) << c % bits >> bits & mask)
        case "fshr":
            return strict(lambda _, a, b, c: (a << bits | b) >> c % bits & mask)
        case "ctpop":
            return strict(lambda _, a: a.bit_count())
        case "bswap":
            return strict(lambda _, a: int.from_bytes(a.to_bytes(bits // 8), "little"))
        case "bitreverse":
            return strict(lambda _, a: int(f"{a:0{bits}b}"[::-1], 2))
        case "ctlz":
            return strict(leading_zeros, may_poison=True)
        case "cttz":
            return strict(trailing_zeros, may_poison=True)
        case "abs":
            return strict(absolute, may_poison=True)
    return None
