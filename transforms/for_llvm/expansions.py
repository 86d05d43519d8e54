"""What newer intrinsics compute, in terms of older instructions and the C library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.types import FLOAT_BITS, PRIMITIVES, VOID, Integer, Struct, Type, Vector

from .draft import Inexpressible
from .intrinsics import Builder
from .overloads import mangled

_I1, _I32, _FLOAT = Integer(1), Integer(32), PRIMITIVES["float"]
_FRACTION_BITS = {"half": 10, "bfloat": 7, "float": 23, "double": 52, "x86_fp80": 63, "fp128": 112}
_X86_CONDITIONS = {"4": "eq", "5": "ne", "8": "slt", "9": "sge"}
# The intrinsics promise to leave `errno` alone. This is how clang says so of a library call.
_PURE = "nounwind willreturn readnone"


def _element(type_: Type) -> Type:
    return type_.element if isinstance(type_, Vector) else type_


def _shaped_like(type_: Type, element: Type) -> Type:
    return Vector(type_.count, element, type_.scalable) if isinstance(type_, Vector) else element


def _typed(value: Parameter) -> str:
    return f"{value.type} {value.value}"


def _constant(type_: Type, value: object) -> Parameter:
    return Parameter(type_, value=str(value))


def _compare(b: Builder, test: str, left: Parameter, right: str) -> Parameter:
    return b.emit(_shaped_like(left.type, _I1), f"{test} {_typed(left)}, {right}")


def _select(b: Builder, condition: Parameter, yes: Parameter, no: Parameter) -> Parameter:
    return b.emit(yes.type, f"select {_typed(condition)}, {_typed(yes)}, {_typed(no)}")


def _cast(b: Builder, opcode: str, value: Parameter, type_: Type) -> Parameter:
    return b.emit(type_, f"{opcode} {_typed(value)} to {type_}")


def _intrinsic(b: Builder, name: str, *arguments: Parameter) -> Parameter:
    type_ = arguments[0].type
    return b.call(f"llvm.{name}.{mangled(type_)}", type_, *arguments)


def _pack(b: Builder, *fields: Parameter) -> None:
    packed = _constant(b.type, "poison")
    for index, field in enumerate(fields):
        packed = b.emit(b.type, f"insertvalue {_typed(packed)}, {_typed(field)}, {index}")


def _lanes(b: Builder, value: Parameter) -> list[Parameter]:
    """A vector's elements. A scalar is its own one lane."""
    type_ = value.type
    if not isinstance(type_, Vector):
        return [value]
    if type_.scalable:
        raise Inexpressible
    extractions = (f"extractelement {_typed(value)}, i32 {lane}" for lane in range(type_.count))
    return [b.emit(type_.element, extraction) for extraction in extractions]


def _from_lanes(b: Builder, type_: Type, lanes: Sequence[Parameter]) -> Parameter:
    if not isinstance(type_, Vector):
        return lanes[0]
    vector = _constant(type_, "poison")
    for index, lane in enumerate(lanes):
        vector = b.emit(type_, f"insertelement {_typed(vector)}, {_typed(lane)}, i32 {index}")
    return vector


def _lane_by_lane(b: Builder, scalar: Callable[..., Parameter]) -> None:
    rows = zip(*(_lanes(b, argument) for argument in b.arguments), strict=True)
    _from_lanes(b, b.type, [scalar(*row) for row in rows])


def _libm(b: Builder, name: str, *arguments: Parameter, attributes: str = _PURE) -> Parameter:
    """Call the library's function for the first argument's type, as the code generator would."""
    type_ = arguments[0].type
    if str(type_) in ("half", "bfloat"):
        wide = [_cast(b, "fpext", a, _FLOAT) if a.type == type_ else a for a in arguments]
        return _cast(b, "fptrunc", _libm(b, name, *wide, attributes=attributes), type_)
    # A GPU has no such library, and in a funclet a call that does not name its pad is deleted.
    if b.target.is_gpu or b.may_be_in_funclet:
        raise Inexpressible
    has_own_long_double = b.target.architecture.startswith(("x86", "ppc"))
    is_long_double = str(type_) != "fp128" or (b.target.architecture and not has_own_long_double)
    suffix = {"float": "f", "double": ""}.get(str(type_), "l" if is_long_double else "f128")
    return b.call(name + suffix, type_, *arguments, attributes=attributes)


def library_call(b: Builder) -> None:
    if any(_element(a.type) not in (_element(b.type), _I32) for a in b.arguments):
        raise Inexpressible  # `ldexp` takes an `int`
    _lane_by_lane(b, lambda *lanes: _libm(b, b.name.split(".")[1], *lanes))


def scalar_calls(b: Builder) -> None:
    """For a conversion that an older LLVM has, but not for vectors."""
    result = _element(b.type)
    name = f"llvm.{b.name.split('.')[1]}.{result}"
    _lane_by_lane(b, lambda x: b.call(f"{name}.{mangled(x.type)}", result, x))


def frexp(b: Builder) -> None:
    if not isinstance(b.type, Struct) or _element(b.type.fields[1]) != _I32:
        raise Inexpressible
    slot, fractions, exponents = b.alloca(_I32), [], []
    for lane in _lanes(b, b.arguments[0]):
        fractions.append(_libm(b, "frexp", lane, slot, attributes="nounwind willreturn"))
        exponents.append(b.emit(_I32, f"load i32, {_typed(slot)}"))
    _pack(
        b, _from_lanes(b, b.type.fields[0], fractions), _from_lanes(b, b.type.fields[1], exponents)
    )


def sincos(b: Builder) -> None:
    _pack(b, _intrinsic(b, "sin", *b.arguments), _intrinsic(b, "cos", *b.arguments))


def modf(b: Builder) -> None:
    (x,) = b.arguments
    whole = _intrinsic(b, "trunc", x)
    is_whole = _compare(b, "fcmp oeq", x, whole.value)  # as an infinity is
    difference = b.emit(x.type, f"fsub {_typed(x)}, {whole.value}")
    fraction = _select(b, is_whole, _constant(x.type, "zeroinitializer"), difference)
    _pack(b, _intrinsic(b, "copysign", fraction, x), whole)


def _ordered_extreme(b: Builder, x: Parameter, y: Parameter) -> Parameter:
    """The lesser or greater, as the intrinsic's name says, with -0 below +0. `y` if one is NaN."""
    float_order, sign = ("olt", "slt") if "minimum" in b.name else ("ogt", "sge")
    bits = _shaped_like(x.type, Integer(FLOAT_BITS[str(_element(x.type))]))
    has_sign = _compare(b, f"icmp {sign}", _cast(b, "bitcast", x, bits), "zeroinitializer")
    is_tie = _compare(b, "fcmp oeq", x, y.value)
    x_wins = _select(b, is_tie, has_sign, _compare(b, f"fcmp {float_order}", x, y.value))
    return _select(b, x_wins, x, y)


def extreme_number(b: Builder) -> None:
    """`minimumnum` and `maximumnum` pass over any NaN."""
    x, y = b.arguments
    _select(b, _compare(b, "fcmp uno", y, y.value), x, _ordered_extreme(b, x, y))


def _extreme_or_nan(b: Builder, x: Parameter, y: Parameter) -> Parameter:
    return _select(b, _compare(b, "fcmp uno", x, x.value), x, _ordered_extreme(b, x, y))


def extreme(b: Builder) -> None:
    """`minimum` and `maximum` give a NaN if they get one."""
    _extreme_or_nan(b, *b.arguments)


def extreme_element(b: Builder) -> None:
    reduce(partial(_extreme_or_nan, b), _lanes(b, b.arguments[0]))


def canonical(b: Builder) -> None:
    """A product with 1, which is volatile so that the back end does multiply."""
    element = _element(b.type)
    slot = b.alloca(element)
    one = _cast(b, "uitofp", _constant(_I32, 1), element)
    b.emit(VOID, f"store volatile {_typed(one)}, {_typed(slot)}")
    one = b.emit(element, f"load volatile {element}, {_typed(slot)}")
    _lane_by_lane(b, lambda x: b.emit(element, f"fmul {_typed(x)}, {one.value}"))


def rounded_as_float(b: Builder) -> None:
    (x,) = b.arguments
    wide = _cast(b, "fpext", x, _shaped_like(x.type, _FLOAT))
    b.call(f"llvm.{b.name.split('.')[1]}.{mangled(b.type)}.{mangled(wide.type)}", b.type, wide)


def checked_product(b: Builder) -> None:
    """Older back ends call `__muloti4`, which libgcc lacks."""
    narrow, wide = b.arguments[0].type, Integer(256)
    x, y = (_cast(b, "sext", argument, wide) for argument in b.arguments)
    exact = b.emit(wide, f"mul {_typed(x)}, {y.value}")
    product = _cast(b, "trunc", exact, narrow)
    _pack(b, product, _compare(b, "icmp ne", _cast(b, "sext", product, wide), exact.value))


def float_class(b: Builder) -> None:
    """Without its sign, each class is a range of bit patterns."""
    x, mask = b.arguments
    name = str(_element(x.type))
    if name not in _FRACTION_BITS:
        raise Inexpressible
    width, fraction = FLOAT_BITS[name], _FRACTION_BITS[name]
    leading = 1 << fraction if name == "x86_fp80" else 0  # only there is that bit stored
    integer, sign = Integer(width), 1 << width - 1
    infinity, normal = sign - (1 << fraction), (1 << fraction) + 2 * leading
    quiet = infinity + (1 << fraction - 1)
    # Zero, subnormal, normal and infinite. The mask's bits 2 to 9 go from -inf to +inf.
    finite = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    classes = [
        [(start + half, end + half) for half in (0, sign)]
        for start, end in ((infinity + 1, quiet), (quiet, sign))
    ]
    classes += [[(start + sign, end + sign)] for start, end in reversed(finite)]
    classes += [[each] for each in finite]
    wanted = [each for bit, own in enumerate(classes) if int(mask.value) >> bit & 1 for each in own]

    def test(lane: Parameter) -> Parameter:
        bits = _cast(b, "bitcast", lane, integer)
        result = _cast(b, "bitcast", _constant(_I1, "false"), _I1)
        for start, end in wanted:
            offset = b.emit(integer, f"sub {_typed(bits)}, {start}")
            is_inside = _compare(b, "icmp ult", offset, str(end - start))
            result = b.emit(_I1, f"or {_typed(result)}, {is_inside.value}")
        return result

    _from_lanes(b, b.type, [test(lane) for lane in _lanes(b, x)])


def three_way_comparison(b: Builder) -> None:
    left, right = b.arguments
    sign = b.name.removeprefix("llvm.")[0]
    above, below = (
        _cast(b, "zext", _compare(b, f"icmp {sign}{order}", left, right.value), b.type)
        for order in ("gt", "lt")
    )
    b.emit(b.type, f"sub {_typed(above)}, {below.value}")


def first_active_index(b: Builder) -> None:
    vector = b.arguments[0]
    active = _lanes(b, _compare(b, "icmp ne", vector, "zeroinitializer"))
    result = _constant(b.type, len(active))
    for index, lane in reversed(list(enumerate(active))):
        result = _select(b, lane, _constant(b.type, index), result)


def last_active_element(b: Builder) -> None:
    vector, mask, result = b.arguments
    for lane, is_active in zip(_lanes(b, vector), _lanes(b, mask), strict=True):
        result = _select(b, is_active, lane, result)


def with_alignment_operand(b: Builder) -> None:
    """A masked access had its alignment after its pointer, not in an attribute of it."""
    after = 2 if b.name.split(".")[2] in ("store", "scatter") else 1
    alignment = _constant(_I32, b.arguments[after - 1].attributes.value("align") or 1)
    b.call(b.name, b.type, *b.arguments[:after], alignment, *b.arguments[after:])


def with_packed_operands(b: Builder) -> None:
    """x86's dot products took their bytes and words as vectors of `i32`."""
    b.call(b.name, b.type, *[_cast(b, "bitcast", argument, b.type) for argument in b.arguments])


def atomic_then_test(b: Builder) -> None:
    """x86's code generator makes these, and numba prints its modules after that has run."""
    pointer, operand, condition = b.arguments
    if condition.value not in _X86_CONDITIONS:
        raise Inexpressible
    opcode = b.name.split(".")[3]
    old = b.emit(operand.type, f"atomicrmw {opcode} {_typed(pointer)}, {_typed(operand)} seq_cst")
    new = b.emit(operand.type, f"{opcode} {_typed(old)}, {operand.value}")
    _cast(b, "zext", _compare(b, f"icmp {_X86_CONDITIONS[condition.value]}", new, "0"), b.type)


def block_barrier(b: Builder) -> None:
    if b.arguments[0].value == "0":
        b.call("llvm.nvvm.barrier0", b.type)
    else:
        b.call("llvm.nvvm.bar.sync", b.type, *b.arguments)


def unaligned_barrier(b: Builder) -> None:
    name = "barrier.sync.cnt" if b.name.endswith(".count") else "barrier.sync"
    b.call(f"llvm.nvvm.{name}", b.type, *b.arguments)


def counted_barrier(b: Builder) -> None:
    b.call("llvm.nvvm.barrier", b.type, *b.arguments)


def voting_barrier(b: Builder) -> None:
    """As in `__syncthreads_count`. Only barrier 0 had these, with an `i32` for each truth value."""
    barrier, vote = b.arguments
    if barrier.value != "0":
        raise Inexpressible
    operation = b.name.split(".")[5]
    result = b.call(f"llvm.nvvm.barrier0.{operation}", _I32, _cast(b, "zext", vote, _I32))
    if b.type == _I1:
        _compare(b, "icmp ne", result, "0")


def amdgpu_ldexp(b: Builder) -> None:
    def scaled(x: Parameter, exponent: Parameter) -> Parameter:
        if exponent.type != _I32 or str(x.type) not in ("float", "double"):
            raise Inexpressible
        return b.call(f"llvm.amdgcn.ldexp.{mangled(x.type)}", x.type, x, exponent)

    _lane_by_lane(b, scaled)


def identity(b: Builder) -> None:
    _cast(b, "bitcast", b.arguments[0], b.type)


def always_true(b: Builder) -> None:
    _cast(b, "bitcast", _constant(b.type, "true"), b.type)


def nothing(_: Builder) -> None:
    """For a hint: its calls go."""
