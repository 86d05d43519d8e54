"""Intrinsics as the plain instructions that QIR's profiles have."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from irlink.analysis.calls import callee_name
from irlink.ir import Builder, Constant, Function, Instruction, Integer, Value, Vector

# They only tell the optimiser or a debugger something.
_HINTS = (
    "llvm.lifetime.",
    "llvm.assume",
    "llvm.donothing",
    "llvm.sideeffect",
    "llvm.prefetch",
    "llvm.fake.use",
    "llvm.experimental.noalias.scope.decl",
)
Pair = tuple[Value, Value]


def _bits(value: Value) -> int:
    assert isinstance(value.type, Integer)
    return value.type.bits


def _population(b: Builder, x: Value) -> Value:
    """Adds neighbouring fields of 1, 2, 4... bits. No sum is wider than its field."""
    bits, field = _bits(x), 1
    while field < bits:
        mask = sum(1 << bit for bit in range(bits) if not bit // field % 2)
        x = b.add(b.and_(x, mask), b.and_(b.lshr(x, field), mask))
        field *= 2
    return x


def _leading_zeros(b: Builder, x: Value, _: Value) -> Value:
    for step in range((_bits(x) - 1).bit_length()):
        x = b.or_(x, b.lshr(x, 1 << step))
    return _population(b, b.xor(x, -1))


def _trailing_zeros(b: Builder, x: Value, _: Value) -> Value:
    return _population(b, b.and_(b.xor(x, -1), b.add(x, -1)))


def _reversed(unit: int, b: Builder, x: Value) -> Value:
    last, mask = _bits(x) - unit, (1 << unit) - 1
    parts = (b.shl(b.and_(b.lshr(x, at), mask), last - at) for at in range(0, last + 1, unit))
    return reduce(b.or_, parts)


def _funnel(is_left: bool, b: Builder, high: Value, low: Value, count: Value) -> Value:
    bits = _bits(high)
    count = b.urem(count, bits)
    rest = b.urem(b.sub(bits, count), bits)
    up, down = (count, rest) if is_left else (rest, count)
    joined = b.or_(b.shl(high, up), b.lshr(low, down))
    return b.select(b.icmp("eq", count, 0), high if is_left else low, joined)


def _extreme(order: str, b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.icmp(order, x, y), x, y)


def _extreme_number(order: str, b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.or_(b.fcmp(order, x, y), b.fcmp("uno", y, y)), x, y)


def _three_way(sign: str, result: Value, b: Builder, x: Value, y: Value) -> Value:
    not_less = b.zext(b.icmp(f"{sign}gt", x, y), result.type)
    return b.select(b.icmp(f"{sign}lt", x, y), -1, not_less)


def _uadd(b: Builder, x: Value, y: Value) -> Pair:
    return b.add(x, y), b.icmp("ugt", x, b.xor(y, -1))


def _usub(b: Builder, x: Value, y: Value) -> Pair:
    return b.sub(x, y), b.icmp("ult", x, y)


def _sadd(b: Builder, x: Value, y: Value) -> Pair:
    total = b.add(x, y)
    return total, b.xor(b.icmp("slt", total, x), b.icmp("slt", y, 0))


def _ssub(b: Builder, x: Value, y: Value) -> Pair:
    rest = b.sub(x, y)
    return rest, b.xor(b.icmp("slt", rest, x), b.icmp("sgt", y, 0))


def _umul(b: Builder, x: Value, y: Value) -> Pair:
    divisor = b.select(b.icmp("eq", x, 0), 1, x)
    return b.mul(x, y), b.icmp("ugt", y, b.udiv(-1, divisor))


def _smul(b: Builder, x: Value, y: Value) -> Pair:
    product, is_minus_one = b.mul(x, y), b.icmp("eq", x, -1)
    is_special = b.or_(is_minus_one, b.icmp("eq", x, 0))
    quotient = b.sdiv(product, b.select(is_special, 1, x))
    negates_least = b.and_(is_minus_one, b.icmp("eq", y, -1 << _bits(x) - 1))
    return product, b.select(is_special, negates_least, b.icmp("ne", quotient, y))


def _saturating(name: str, b: Builder, x: Value, y: Value) -> Value:
    result, overflows = _WITH_OVERFLOW[name](b, x, y)
    if name[0] == "u":
        return b.select(overflows, -1 if name == "uadd" else 0, result)
    least = Constant.integer(-1 << _bits(x) - 1, x.type)
    return b.select(overflows, b.select(b.icmp("slt", x, 0), least, ~(-1 << _bits(x) - 1)), result)


def _magnitude(b: Builder, x: Value) -> Value:
    zero = Constant.zero(x.type)
    return b.select(b.fcmp("ole", x, zero), b.fsub(zero, x), x)


_WITH_OVERFLOW: dict[str, Callable[..., Pair]] = {
    "uadd": _uadd,
    "usub": _usub,
    "umul": _umul,
    "sadd": _sadd,
    "ssub": _ssub,
    "smul": _smul,
}
_EXPANSIONS: dict[str, Callable[..., Value]] = {
    "ctpop": _population,
    "ctlz": _leading_zeros,
    "cttz": _trailing_zeros,
    "bswap": partial(_reversed, 8),
    "bitreverse": partial(_reversed, 1),
    "fshl": partial(_funnel, True),
    "fshr": partial(_funnel, False),
    "abs": lambda b, x, _: b.select(b.icmp("slt", x, 0), b.sub(0, x), x),
    "smin": partial(_extreme, "slt"),
    "smax": partial(_extreme, "sgt"),
    "umin": partial(_extreme, "ult"),
    "umax": partial(_extreme, "ugt"),
    "fabs": _magnitude,
    "minnum": partial(_extreme_number, "olt"),
    "maxnum": partial(_extreme_number, "ogt"),
    "fmuladd": lambda b, x, y, z: b.fadd(b.fmul(x, y), z),
    "expect": lambda b, x, *_: x,
    "is.constant": lambda b, _: Constant.integer(0, 1),
    **{f"{name}.sat": partial(_saturating, name) for name in ("uadd", "usub", "sadd", "ssub")},
}


def _replace_pair(call: Instruction, b: Builder, pair: Pair) -> None:
    for user in call.users:
        if user.opcode == "extractvalue":
            user.replace_all_uses_with(pair[user.indices[0]])
            user.remove()
    if call.users:
        half = b.insertvalue(Constant.poison(call.type), pair[0], 0)
        call.replace_all_uses_with(b.insertvalue(half, pair[1], 1))


def _replace_uses(call: Instruction, name: str) -> bool:
    """Whether the intrinsic has an expansion, which has then taken the call's place."""
    arguments, b = list(call.arguments), Builder.before(call)
    if any(isinstance(argument.type, Vector) for argument in arguments):
        return False
    first, second, *_ = [*name.split(".")[1:], ""]
    if expansion := _EXPANSIONS.get(f"{first}.{second}") or _EXPANSIONS.get(first):
        call.replace_all_uses_with(expansion(b, *arguments))
    elif first in ("scmp", "ucmp"):
        call.replace_all_uses_with(_three_way(first[0], call, b, *arguments))
    elif first in _WITH_OVERFLOW and second == "with":
        _replace_pair(call, b, _WITH_OVERFLOW[first](b, *arguments))
    else:
        return False
    return True


def expand(function: Function) -> None:
    intrinsics = [name for name in function.references if name.startswith("llvm.")]
    for call in list(function.calls(*intrinsics)) if intrinsics else ():
        name = callee_name(call)
        if call.opcode == "call" and (name.startswith(_HINTS) or _replace_uses(call, name)):
            call.remove()


def replace_rare_instructions(function: Function) -> None:
    """No profile has `fneg` or `unreachable`, and the latter may do anything."""
    for negation in function.instructions("fneg"):
        if str(negation.type) in ("half", "float", "double"):
            zero = Constant.floating(-0.0, negation.type)
            negation.replace_all_uses_with(
                Builder.before(negation).fsub(zero, negation.operands[0])
            )
            negation.remove()
    for end in function.instructions("unreachable"):
        if end.previous is None:  # as for the default of a `switch` that covers all cases
            result = function.header.result
            end.text = (
                "ret void" if str(result) == "void" else f"ret {result} {Constant.zero(result)}"
            )
