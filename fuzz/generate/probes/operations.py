"""Each instruction and intrinsic that computes a value and touches no memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from .draft import Draft, Form
from .shapes import INDEX, POINTER, Shape, shape, vector

INTEGER_PREDICATES = ("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle")
_RELATIONS = ("eq", "ne", "gt", "ge", "lt", "le")
_FLOAT_PREDICATES = (*(o + r for o in "ou" for r in _RELATIONS), "ord", "uno", "true", "false")
WRAPPING = ("", "", "", "", "nsw ", "nsw ", "nuw ", "nuw nsw ")
FAST_MATH = (
    *[""] * 20,
    *["nnan ", "ninf ", "nsz "] * 2,
    *["nnan nsz ", "nnan ninf ", "nnan ninf nsz "],
    *["reassoc nsz ", "arcp contract afn ", "fast "],
)
IN_BOUNDS = ("", "", "", "inbounds ", "inbounds ", "inbounds ", "inbounds nuw ", "nuw ", "nusw ")
_EXACT = ("", "", "exact ")
_CLASS_MASKS = (3, 516, 96, 504, 60, 960, 264, 144, 519, 32, 64, 512, 1020, 240, 927, 28)

# It gives None if it can't make a value of this shape.
Maker = Callable[[Draft, Shape], Form | None]


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    name: str
    families: Sequence[str]  # rewrites mostly match operations of one family next to each other
    make: Maker
    since: int  # the first LLVM that has it


BY_NAME: dict[str, Operation] = {}
# By the kind of the result, where "bool" is apart from "int"; then by family, where "" is all.
_MENUS: dict[tuple[str, str], list[Operation]] = {}


def menu(of: Shape, family: str = "") -> Sequence[Operation]:
    kind = "bool" if of.bits == 1 and of.kind == "int" else of.kind
    return _MENUS.get((kind, family)) or _MENUS[kind, ""]


def _add(
    names: str, families: str, make: Callable[..., Form | None], since: int = 0, **weights: int
) -> None:
    """`make` takes the name first. `weights` says how often it makes each kind of result."""
    for name in names.split():
        operation = Operation(name, families.split(), partial(make, name), since)
        BY_NAME.setdefault(name, operation)
        for kind, weight in weights.items():
            for family in ("", *operation.families):
                _MENUS.setdefault((kind, family), []).extend([operation] * weight)


def _binary(flags: Sequence[str] = ("",), role: str = "") -> Callable[..., Form]:
    return lambda name, _, of: Form(f"{name} $f{of} $0, $1", (of, of), flags, ("", role))


def _call(draft: Draft, name: str, of: Shape, given: Sequence[Shape], last: str = "") -> Form:
    """`last` is an argument that must be a constant."""
    arguments = [f"{operand} ${index}" for index, operand in enumerate(given)]
    arguments += [last] if last else []
    callee = draft.declare(of, f"llvm.{name}", *given, *last.split()[:1])
    flags = FAST_MATH if of.kind == "float" else ("",)
    return Form(f"call $f{callee}({', '.join(arguments)})", given, flags)


def _intrinsic(count: int, role: str = "") -> Callable[..., Form | None]:
    def make(name: str, draft: Draft, of: Shape) -> Form | None:
        if (name == "bswap" and of.bits % 16) or (name == "expect" and of.lanes):
            return None
        last = f"i1 {draft.pick(('false', 'true'))}" if name in ("abs", "ctlz", "cttz") else ""
        form = _call(draft, f"{name}.{of.suffix}", of, [of] * count, last)
        return form._replace(roles=[""] * (count - 1) + [role])

    return make


def _compared(draft: Draft, of: Shape) -> Shape:
    return of.like("int", draft.widths[draft.pick((1, 1, 1, 1, 1, 1, 1, 2, 0))])


def _icmp(predicate: str, draft: Draft, of: Shape) -> Form:
    given, flags = _compared(draft, of), ("",) * 7 + ("samesign ",)
    return Form(f"icmp $f{predicate} {given} $0, $1", (given, given), flags)


def _pointer_icmp(_: str, draft: Draft, of: Shape) -> Form | None:
    predicate = draft.pick(("eq", "ne") * 4 + INTEGER_PREDICATES)
    return None if of.lanes else Form(f"icmp {predicate} ptr $0, $1", (POINTER, POINTER))


def _fcmp(name: str, draft: Draft, of: Shape) -> Form:
    given = of.like("float", draft.float_bits)
    return Form(f"fcmp $f{name[1:]} {given} $0, $1", (given, given), FAST_MATH)


def _class_test(name: str, draft: Draft, of: Shape) -> Form:
    given = of.like("float", draft.float_bits)
    return _call(draft, f"{name}.{given.suffix}", of, [given], f"i32 {draft.pick(_CLASS_MASKS)}")


def _select(_: str, draft: Draft, of: Shape) -> Form:
    test = shape("int", 1, 0 if draft.chance(0.2) or of.kind == "pair" else of.lanes)
    flags = FAST_MATH if of.kind == "float" else ("",)
    return Form(f"select $f{test} $0, {of} $1, {of} $2", (test, of, of), flags)


def _unary(name: str, _: Draft, of: Shape) -> Form:
    return Form(f"{name} $f{of} $0", [of], FAST_MATH if name == "fneg" else ("",))


def _with_constant(name: str, draft: Draft, of: Shape) -> Form:
    """Two forms so common that they count as operations."""
    if name == "not":
        return Form(f"xor {of} $0, {draft.literal(of, -1).text}", [of])
    return Form(f"sub $f{of} {draft.literal(of, 0).text}, $0", [of], WRAPPING[:6])


def _neighbour(draft: Draft, of: Shape, is_wider: bool) -> Shape | None:
    known = (16, 32, 64) if of.kind == "float" else (1, *draft.widths)
    widths = [bits for bits in known if (bits > of.bits if is_wider else bits < of.bits)]
    widths = widths if is_wider else widths[::-1]
    is_nearest = draft.chance(0.75)
    return of.like(of.kind, widths[0 if is_nearest else -1]) if widths else None


def _cast(name: str, draft: Draft, of: Shape) -> Form | None:
    given: Shape | None
    if name in ("trunc", "fptrunc", "zext", "sext", "fpext"):
        given = _neighbour(draft, of, is_wider=name.endswith("trunc"))
    elif name.startswith("fpto"):
        given = of.like("float", draft.float_bits)
    elif name.endswith("tofp"):
        given = _compared(draft, of)
    elif name == "inttoptr":
        given = INDEX
    else:
        is_valid = not of.lanes and (name == "ptrtoint" or of is INDEX)
        given = POINTER if is_valid else None
    if given is None:
        return None
    if name.endswith(".sat"):
        return _call(draft, f"{name}.{of.suffix}.{given.suffix}", of, [given])
    flags: dict[str, Sequence[str]] = {
        "fpext": FAST_MATH,
        "fptrunc": FAST_MATH,
        "trunc": ("", "", *WRAPPING),
        "zext": ("", "", "", "nneg "),
        "uitofp": ("", "", "nneg "),
    }
    return Form(f"{name} $f{given} $0 to {of}", [given], flags.get(name, ("",)))


def _bitcast(_: str, draft: Draft, of: Shape) -> Form | None:
    total, options = of.bits * (of.lanes or 1), []
    if of.bits in (16, 32, 64):
        options += [of.like("int" if of.kind == "float" else "float", of.bits)] * 3
    options += [shape("int", total, 0)] if of.lanes and total <= 256 else []
    options += [shape("int", total // n, n) for n in (2, 4) if total % n == 0 and n != of.lanes]
    given = draft.pick(options) if options else None
    return Form(f"bitcast {given} $0 to {of}", [given]) if given else None


def _three_way(name: str, draft: Draft, of: Shape) -> Form:
    given = _compared(draft, of)
    return _call(draft, f"{name}.{of.suffix}.{given.suffix}", of, (given, given))


def _with_overflow(name: str, draft: Draft, of: Shape) -> Form:
    given = of.like("int", of.bits)
    return _call(draft, f"{name}.with.overflow.{given.suffix}", of, (given, given))


def _extract(name: str, draft: Draft, of: Shape) -> Form:
    pair = of.like("pair", of.bits if name == "wrapped" else draft.widths[1])
    return Form(f"extractvalue {pair} $0, {int(name != 'wrapped')}", [pair], roles=["made"])


def _insert(_: str, draft: Draft, of: Shape) -> Form:
    index = draft.pick((0, 1))
    member = of.like("int", 1 if index else of.bits)
    return Form(f"insertvalue {of} $0, {member} $1, {index}", (of, member))


def _of_lanes(name: str, draft: Draft, of: Shape) -> Form | None:
    """A scalar from a vector."""
    if of.lanes:
        return None
    whole, index = shape(of.kind, of.bits, draft.lanes or draft.pick((2, 4))), shape("int", 32, 0)
    if name == "extractelement":
        return Form(f"{name} {whole} $0, {index} $1", (whole, index), roles=("", "lane"))
    integers = ("add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin")
    how = draft.pick(integers if of.kind == "int" else ("fadd", "fmul", "fmax", "fmin"))
    given = (of, whole) if how in ("fadd", "fmul") else (whole,)
    return _call(draft, f"vector.reduce.{how}.{whole.suffix}", of, given)


def _insert_lane(name: str, _: Draft, of: Shape) -> Form | None:
    text, given = f"{name} {of} $0, {of.lane} $1, i32 $2", (of, of.lane, shape("int", 32, 0))
    return Form(text, given, roles=("", "", "lane")) if of.lanes else None


def _shuffle(name: str, draft: Draft, of: Shape) -> Form | None:
    if not of.lanes:
        return None
    given, lanes = shape(of.kind, of.bits, draft.pick((of.lanes,) * 4 + (2, 4))), range(of.lanes)
    anything = [draft.pick(range(2 * given.lanes)) for _ in lanes]
    blend = [lane + given.lanes * (index % 2) for lane, index in enumerate(anything)]
    mask = draft.pick((anything, anything, blend, [0] * of.lanes, list(lanes), list(lanes)[::-1]))
    spelled = [str(index % (2 * given.lanes)) for index in mask]
    if draft.chance(0.15):
        spelled[draft.pick(lanes)] = "poison"
    indices = of.like("int", 32)
    second = "poison" if max(mask) < given.lanes and draft.chance(0.6) else "$1"
    text = f"{name} {given} $0, {given} {second}, {indices} {vector(indices, spelled)}"
    return Form(text, [given] * (1 + (second == "$1")))


def _address(name: str, draft: Draft, _: Shape) -> Form:
    if name == "ptrmask":
        return _call(draft, "ptrmask.p0.i64", POINTER, (POINTER, INDEX))
    index = draft.pick((INDEX, INDEX, INDEX, shape("int", 32, 0)))
    element, after = draft.pick(
        [("i8", "")] * 3 + [("i32", ""), ("i64", ""), ("[4 x i16]", ", i64 1")]
        + [("{ i8, i32 }", ", i32 1")]
    )  # fmt: skip
    text = f"getelementptr $f{element}, ptr $0, {index} $1{after}"
    return Form(text, (POINTER, index), IN_BOUNDS, ("", draft.pick(("", "lane"))))


_add("add", "sum product", _binary(WRAPPING), int=22, bool=1)
_add("sub", "sum", _binary(WRAPPING), int=16, bool=1)
_add("neg", "sum product order", _with_constant, int=6)
_add("mul", "product", _binary(WRAPPING), int=13, bool=1)
_add("udiv sdiv", "product", _binary(_EXACT, "divisor"), int=7)
_add("urem srem", "product", _binary(role="divisor"), int=5)
_add("shl", "shift product", _binary(WRAPPING, "amount"), int=13)
_add("lshr ashr", "shift", _binary(_EXACT, "amount"), int=11)
_add("and", "logic shift", _binary(), int=16, bool=14)
_add("or", "logic", _binary(("", "", "", "disjoint ")), int=12, bool=14)
_add("xor", "logic", _binary(), int=10, bool=5)
_add("not", "logic sum", _with_constant, int=6, bool=10)
_add("select", "order logic", _select, int=22, bool=18, float=16, pointer=3, pair=1)
_add("freeze", "logic", _unary, int=3, bool=3, float=1, pointer=1)
_add("trunc", "cast", _cast, int=10, bool=3)
_add("zext sext", "cast", _cast, int=10)
_add("smin smax umin umax", "order", _intrinsic(2), int=3)
_add("abs", "order", _intrinsic(1), int=5)
_add("scmp ucmp", "order", _three_way, since=19, int=1)
_add("ctpop ctlz cttz", "count", _intrinsic(1), int=3)
_add("expect", "logic", _intrinsic(2), int=1, bool=1)
_add("bswap bitreverse", "count", _intrinsic(1), int=2)
_add("fshl fshr", "shift", _intrinsic(3, "amount"), int=2)
_add("uadd.sat usub.sat sadd.sat ssub.sat", "sum", _intrinsic(2), int=2)
_add("ushl.sat sshl.sat", "shift", _intrinsic(2, "amount"), int=1)
_add("sadd uadd ssub usub smul umul", "sum", _with_overflow, pair=3)
_add("insertvalue", "sum", _insert, pair=2)
_add("wrapped", "sum", _extract, int=3)
_add("overflowed", "sum", _extract, bool=5)
_add(" ".join(INTEGER_PREDICATES), "order sum", _icmp, bool=7)
_add("eq ne slt sgt ult ugt", "order logic", _icmp, bool=6)  # what the others are turned into
_add("same", "address", _pointer_icmp, bool=6)
_add(" ".join(f"f{name}" for name in _FLOAT_PREDICATES), "real", _fcmp, bool=1)
_add("foeq folt fogt fole foge fune", "real", _fcmp, bool=2)
_add("is.fpclass", "real", _class_test, since=16, bool=3)
_add("fadd fsub", "real sum", _binary(FAST_MATH), float=13)
_add("fmul fdiv", "real product", _binary(FAST_MATH), float=12)
_add("frem", "product", _binary(FAST_MATH), float=2)
_add("fneg", "real sum product", _unary, float=10)
_add("fabs", "real order", _intrinsic(1), float=6)
_add("sqrt", "product", _intrinsic(1), float=3)
_add("copysign", "real", _intrinsic(2), float=3)
_add("minnum maxnum minimum maximum", "order", _intrinsic(2), float=2)
_add("minimumnum maximumnum", "order", _intrinsic(2), since=20, float=1)
_add("pow", "product", _intrinsic(2), float=2)
_add("fma fmuladd", "product", _intrinsic(3), float=2)
_add("floor ceil round roundeven rint nearbyint", "rounding", _intrinsic(1), float=1)
_add("ftrunc", "rounding", lambda _, *given: _intrinsic(1)("trunc", *given), float=1)
_add("fptrunc fpext sitofp uitofp", "cast", _cast, float=6)
_add("fptosi fptoui", "cast", _cast, int=3)
_add("fptosi.sat fptoui.sat", "cast", _cast, int=1)
_add("bitcast", "cast", _bitcast, int=3, float=3)
_add("extractelement", "lanes", _of_lanes, int=5, float=3, bool=1)
_add("reduce", "lanes", _of_lanes, int=2, float=1, bool=1)
_add("insertelement", "lanes", _insert_lane, int=20, float=10, bool=4)
_add("shufflevector", "lanes", _shuffle, int=30, float=14, bool=8)
_add("gep", "address", _address, pointer=14)
_add("ptrmask", "address", _address, pointer=1)
_add("inttoptr", "cast", _cast, pointer=1)
_add("ptrtoint", "address", _cast, int=2)
_add("ptrtoaddr", "address", _cast, since=22, int=2)
