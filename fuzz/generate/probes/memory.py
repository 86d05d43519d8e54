"""Loads, stores and atomics, through a few pointers that may, must or can't alias."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .draft import Draft, Value
from .expressions import condition, small
from .operations import IN_BOUNDS
from .shapes import BOOL, BYTE, INDEX, POINTER, Shape, edge_number, shape, splat

_ELEMENTS = 4  # in a variable or a stack slot
_KINDS = (
    *["global"] * 4,
    *["internal global", "constant", "internal constant"] * 2,
    "weak constant",
)
_LOAD_ORDERINGS = ("unordered", "monotonic", "acquire", "seq_cst")
_STORE_ORDERINGS = ("unordered", "monotonic", "release", "seq_cst")
_ORDERINGS = ("monotonic", "acquire", "release", "acq_rel", "seq_cst")
# With the first LLVM that has each.
_INTEGER_UPDATES = {
    **dict.fromkeys(("xchg", "add", "sub", "and", "nand", "or", "xor"), 0),
    **dict.fromkeys(("max", "min", "umax", "umin"), 0),
    **{"uinc_wrap": 16, "udec_wrap": 16, "usub_cond": 20, "usub_sat": 20},
}
_FLOAT_UPDATES = {"fadd": 0, "fsub": 0, "fmax": 15, "fmin": 15, "fmaximum": 21, "fminimum": 21}


def usual(draft: Draft) -> Shape:
    """What most accesses of this function read and write."""
    bits = draft.widths[1]
    return shape("int", bits if bits in (8, 16, 32, 64) else 32, 0)


def accessed(draft: Draft) -> Shape:
    same = usual(draft)
    others = (BYTE, shape("int", 16, 0), shape("int", 32, 0), INDEX, draft.real.lane, POINTER)
    return draft.pick((*[same] * 14, *others, shape("int", same.bits, 2)))


def variable(draft: Draft, kinds: Sequence[str] = _KINDS) -> Value:
    of, name = usual(draft), draft.probe.symbol("g")
    numbers = [f"{of} {splat(of, edge_number(draft.choices, of))}" for _ in range(_ELEMENTS)]
    contents = draft.pick((numbers[0], f"[{_ELEMENTS} x {of}] [{', '.join(numbers)}]"))
    draft.probe.items.append(f"{name} = {draft.pick(kinds)} {contents}, align 8")
    return Value(POINTER, name)


def _alias(draft: Draft, target: Value) -> Value:
    name = draft.probe.symbol("alias")
    draft.probe.items.append(f"{name} = internal alias {usual(draft)}, {target}")
    return Value(POINTER, name)


def slot(draft: Draft) -> Value:
    of, made = usual(draft), Value(POINTER, draft.fresh("%slot"))
    whole = draft.pick((f"{of}", f"[{_ELEMENTS} x {of}]", f"{{ {of}, {of}, [2 x {of}] }}"))
    draft.slots.append(f"  {made.text} = alloca {whole}, align 8")
    if draft.chance(0.2) and draft.probe.llvm >= 22:
        draft.do(f"call {draft.declare('void', 'llvm.lifetime.start.p0', 'ptr')}({made})")
    if whole == of.text:
        value = small(draft, of)
        draft.do(f"store {value}, {made}, align {of.size}", value)
    else:
        _block(draft, "memset", made, draft.constant(BYTE), draft.literal(INDEX, 4 * of.size))
    return made


def derived(draft: Draft, base: Value) -> Value:
    of, name, roll = usual(draft), draft.fresh("%p"), draft.choices.fraction()
    if roll > 0.85 and base.text.startswith("@"):
        return _alias(draft, base)
    if roll < 0.12:
        test, other = condition(draft), draft.pick(draft.places)
        draft.do(f"{name} = select {test}, {base}, {other}", test)
        return Value(POINTER, name)
    if roll < 0.35:
        element, index = of, draft.variable(draft.pick((INDEX, of)))
    else:
        element = draft.pick((of, BYTE))
        steps = (1, 1, 2, 3, -1, 0) if element is of else (1, 2, of.size, of.size, of.size - 1, -1)
        index = draft.literal(INDEX, draft.pick(steps))
    draft.do(f"{name} = getelementptr {draft.pick(IN_BOUNDS)}{element}, {base}, {index}", index)
    return Value(POINTER, name)


def place(draft: Draft) -> Value:
    """A stack slot's address is never a value of the probe, since a pass may change it."""
    roll = draft.choices.fraction()
    if draft.places and roll < 0.6:
        return draft.pick((draft.places[0], *draft.places))
    if draft.places and roll < 0.8:
        made = derived(draft, draft.pick(draft.places))
    else:
        given = [lambda draft: draft.variable(POINTER)] * 4
        made = draft.pick((*given, variable, slot))(draft)
        draft.unused.pop(made, None)
    draft.places.append(made)
    return made


def _manner(draft: Draft, of: Shape, orderings: tuple[str, ...]) -> tuple[str, str]:
    """What comes before an access's type, and what comes after its pointer."""
    roll, ordering = draft.choices.fraction(), draft.pick(orderings)
    if roll < 0.06 and not of.lanes:
        return "atomic ", f" {ordering}, align {of.size}"
    return "volatile " if roll < 0.12 else "", f", align {1 if roll > 0.7 else of.size}"


def load(draft: Draft, pointer: Value | None = None, of: Shape | None = None) -> Value:
    of, pointer = of or accessed(draft), pointer or place(draft)
    before, after = _manner(draft, of, _LOAD_ORDERINGS)
    promises = ["!noundef !{}", "!nonnull !{}"] if of is POINTER else ["!noundef !{}"]
    if of is usual(draft):
        promises.append(f"!range !{{{of} 0, {of} 100}}")
    if draft.chance(0.1):
        after += f", {draft.pick(promises)}"
    value = draft.assign(of, f"load {before}{of}, {pointer}{after}")
    if before and draft.chance(0.3):
        del draft.unused[value]
    return value


def store(draft: Draft, pointer: Value | None = None, of: Shape | None = None) -> None:
    of = of or accessed(draft)
    loaded = [value for value in draft.values if value.shape is of and not value.form]
    value = draft.pick(loaded) if draft.chance(0.25) and loaded else small(draft, of)
    before, after = _manner(draft, of, _STORE_ORDERINGS)
    draft.do(f"store {before}{value}, {pointer or place(draft)}{after}", value)


def update(draft: Draft) -> None:
    is_float = draft.chance(0.2)
    of, updates = (
        (draft.real.lane, _FLOAT_UPDATES) if is_float else (usual(draft), _INTEGER_UPDATES)
    )
    name = draft.pick([name for name, since in updates.items() if since <= draft.probe.llvm])
    value = draft.constant(of) if draft.chance(0.6) else draft.variable(of)
    text = f"atomicrmw {draft.pick(('',) * 9 + ('volatile ',))}{name} {place(draft)}, {value}"
    old = draft.assign(of, f"{text} {draft.pick(_ORDERINGS)}, align {of.size}", value)
    if draft.chance(0.25):
        del draft.unused[old]


def exchange(draft: Draft) -> None:
    of, pointer = usual(draft), place(draft)
    expected, new = small(draft, of), small(draft, of)
    manner = draft.pick(("", "", "", "weak ", "volatile "))
    orderings = f"{draft.pick(_ORDERINGS)} {draft.pick(_LOAD_ORDERINGS[1:])}"
    text = f"cmpxchg {manner}{pointer}, {expected}, {new} {orderings}, align {of.size}"
    pair = draft.assign(of.like("pair", of.bits), text, expected, new)
    if draft.chance(0.15):
        del draft.unused[pair]
        return
    draft.assign(of, f"extractvalue {pair}, 0", pair)
    draft.assign(BOOL, f"extractvalue {pair}, 1")


def _block(draft: Draft, name: str, target: Value, source: Value, size: Value) -> None:
    suffix = "p0.i64" if name == "memset" else "p0.p0.i64"
    callee = draft.declare("void", f"llvm.{name}.{suffix}", "ptr", source.shape, "i64", "i1")
    is_volatile = draft.pick(("false",) * 15 + ("true",))
    draft.do(f"call {callee}({target}, {source}, {size}, i1 {is_volatile})", source, size)


def bulk(draft: Draft) -> None:
    name, unit = draft.pick(("memset", "memcpy", "memmove")), usual(draft).size
    size = draft.literal(INDEX, draft.pick((unit, unit, 2 * unit, 4 * unit, 0, 1, 3, 8, 16)))
    size = draft.variable(INDEX) if draft.chance(0.15) else size
    _block(
        draft, name, place(draft), small(draft, BYTE) if name == "memset" else place(draft), size
    )


def clobber(draft: Draft) -> None:
    draft.do(f"call {draft.declare('void', 'clobber', 'ptr')}({place(draft)})")


def fence(draft: Draft) -> None:
    scope = draft.pick(("",) * 5 + ('syncscope("singlethread") ',))
    draft.do(f"fence {scope}{draft.pick(_ORDERINGS[1:])}")


def access(draft: Draft) -> None:
    rare = (bulk, bulk, clobber, clobber, update, update, update, exchange, fence)
    accesses: list[Callable[[Draft], object]] = [*[load] * 10, *[store] * 13, *rare]
    draft.pick(accesses)(draft)
